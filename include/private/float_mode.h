/* Go's ABI wants floats rounded to nearest, with subnormals kept. XLA's threads, and those on which
 * torch.set_flush_denormal was called, have another mode, and new threads inherit it. */
#ifndef NDB_FLOAT_MODE_H
#define NDB_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t ndb_float_mode;

#if defined(__x86_64__)
enum { NDB_STANDARD_FLOATS = 0x1F80, NDB_FLOAT_EXCEPTION_FLAGS = 0x3F };

static inline ndb_float_mode ndb_get_float_mode(void) {
  uint32_t mode;
  __asm__ volatile("stmxcsr %0" : "=m"(mode));
  return mode & ~NDB_FLOAT_EXCEPTION_FLAGS;
}

static inline void ndb_set_float_mode(ndb_float_mode mode) {
  uint32_t word = (uint32_t)mode;
  __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
}
#elif defined(__aarch64__)
enum { NDB_STANDARD_FLOATS = 0 };

static inline ndb_float_mode ndb_get_float_mode(void) {
  ndb_float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void ndb_set_float_mode(ndb_float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { NDB_STANDARD_FLOATS = 0 };

static inline ndb_float_mode ndb_get_float_mode(void) { return NDB_STANDARD_FLOATS; }
static inline void ndb_set_float_mode(ndb_float_mode mode) { (void)mode; }
#endif

/* Returns the thread's mode, for ndb_end_standard_floats. */
static inline ndb_float_mode ndb_begin_standard_floats(void) {
  ndb_float_mode mode = ndb_get_float_mode();
  if (mode != NDB_STANDARD_FLOATS) ndb_set_float_mode(NDB_STANDARD_FLOATS);
  return mode;
}

static inline void ndb_end_standard_floats(ndb_float_mode mode) {
  if (mode != NDB_STANDARD_FLOATS) ndb_set_float_mode(mode);
}

#endif
