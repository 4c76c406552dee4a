/* What the entry points share. */
#ifndef NDB_ENTRY_H
#define NDB_ENTRY_H

#include <stdlib.h>

#include "private/go_block.h"

#define NDB_TRY(call)            \
  do {                           \
    ndb_status status_ = (call); \
    if (status_) return status_; \
  } while (0)

#define NDB_REQUIRE(pointer) \
  NDB_TRY((pointer) ? NDB_OK : ndb_fail(NDB_ERR_ARGUMENT, "%s: %s is NULL", __func__, #pointer))

/* Clears *out first, so that every later failure leaves it NULL. */
#define NDB_REQUIRE_OUT(out) \
  do {                       \
    NDB_REQUIRE(out);        \
    *(out) = NULL;           \
  } while (0)

#define BEGIN(array)  \
  NDB_REQUIRE(array); \
  NDB_TRY(ndb_check_runtime())

#define BEGIN_DERIVED(array, out) \
  NDB_REQUIRE_OUT(out);           \
  BEGIN(array)

static inline ndb_status ndb_check_dims(const int64_t *dims, int32_t count) {
  if (count < 0 || count > NDB_MAX_DIMS)
    return ndb_fail(NDB_ERR_SHAPE, "ndim is %d, want 0 to %d", count, NDB_MAX_DIMS);
  if (count > 0 && !dims) return ndb_fail(NDB_ERR_ARGUMENT, "got NULL for %d axes", count);
  return NDB_OK;
}

static inline ndb_status ndb_no_block(void) {
  return ndb_fail(NDB_ERR_OUT_OF_MEMORY, "cannot allocate a tensor descriptor");
}

/* Disposes of a request that has failed. */
static inline ndb_status ndb_end_request(ndb_status status, ndb_array **out) {
  if (status) {
    ndb_block_drop_request(*out);
    *out = NULL;
  }
  return status;
}

/* A C allocator and its tensor, from alloc_data until free_data. */
typedef struct ndb_alloc_request {
  ndb_ndalloc alloc;
  ndb_tensor tensor;
  int64_t dims[2 * NDB_MAX_DIMS];
} ndb_alloc_request;

#endif
