/* How Python and generated C call a user's Go function.
 *
 * A wheel is used with every later Python extension, so nothing here may change:
 * ndb_call only grows. A library that needs more of the extension, such as a new
 * type code, has a higher NDB_CALL_VERSION, and the extension serves them all.
 *
 * A function is found by its key: a name, then the types of its arguments and of
 * its results, as in "vision.nms(AAf)(A)". Arguments and results are each one C
 * struct, naturally aligned, whose members have these types:
 *
 *   ?        bool
 *   b h i q  int8_t to int64_t
 *   B H I Q  uint8_t to uint64_t
 *   f d F D  float, double, and complex numbers of them
 *   s y      ndb_span of UTF-8 text, and of bytes
 *   [x]      ndb_span of x
 *   (xy)     a struct of x and y
 *   A        ndb_array *
 *   W        ndb_array * that Go will write, and so not a copy
 *   o        uint64_t, the handle of a Go object or iterator
 *
 * Arguments are borrowed. Results belong to the caller, who frees the data of each
 * span and releases each array and handle; these may be null. Text in a result is
 * followed by a NUL. A failed call has no results.
 *
 * Every library has "release(o)()", which gives up a handle and closes the object
 * if no other is left, and "close(o)()", which closes it at once. A function f that
 * returns an iterator of x comes with "f.next(o)(qx)", whose q is 0 at the end.
 *
 * Generated headers define ndb_string, ndb_complex64, ndb_complex128, ndb_*_list,
 * NDB_HAS_* and NDB_LIBRARY_*, so ndbridge.h must never take those names. */
#ifndef NDB_CALL_H
#define NDB_CALL_H

#ifndef NDBRIDGE_H
#include "../ndbridge.h"
#endif

enum { NDB_CALL_VERSION = 1 };

typedef struct ndb_span {
  void *data;
  size_t count;
} ndb_span;

/* What ndb_call.poll answers. */
enum {
  NDB_CALL_GO_ON = 0,
  NDB_CALL_CANCEL = 1, /* Cancel the context, and return soon even if Go does not stop. */
  NDB_CALL_LEAVE = 2   /* Return without touching Go's state: the process has forked. */
};

typedef struct ndb_call {
  uint64_t size; /* The caller's sizeof(ndb_call). */
  uintptr_t function;
  const void *arguments;
  void *results;
  /* If not NULL, called now and then on this thread while Go can be cancelled. */
  int (*poll)(struct ndb_call *);
  /* Set on failure only. The caller frees both strings, which may be NULL. */
  char *message;
  char *path; /* With NDB_ERR_OS: the file, and errno or 0. */
  int32_t os_error;
} ndb_call;

/* The function with that key, or 0. */
uintptr_t ndb_call_find(const char *key);

/* Runs call->function, which ndb_call_find gave. Any thread. It leaves ndb_last_error alone. */
ndb_status ndb_call_run(ndb_call *call);

/* ndb_call_find and ndb_call_run for generated C, which reports through
 * ndb_last_error. *function starts as 0, and remembers what was found. */
__attribute__((visibility("hidden"))) ndb_status ndb_call_from_c(const char *key,
                                                                 uintptr_t *function,
                                                                 const void *arguments,
                                                                 void *results);

/* Reports a failure of generated C, and returns status. */
__attribute__((visibility("hidden"))) ndb_status ndb_call_fail(ndb_status status,
                                                               const char *message);

/* This thread's message, in this library even if a program has several. */
__attribute__((visibility("hidden"))) const char *ndb_call_last_error(void);

/* Sets what this library's ndb_last_error returns. Other libraries call it. */
void ndb_call_set_error(const char *message);

#endif
