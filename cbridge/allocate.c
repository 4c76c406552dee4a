#include "_cgo_export.h"

/* Makes the block that Go is to bind. */
static inline ndb_status begin(const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                               ndb_device device, ndb_array **out) {
  NDB_TRY(ndb_check_runtime());
  NDB_TRY(ndb_check_dims(shape, ndim));
  *out = ndb_block_request(shape, ndim, dtype, device);
  return *out ? NDB_OK : ndb_no_block();
}

ndb_status ndb_array_empty(const int64_t *shape, int32_t ndim, ndb_dtype dtype, ndb_device device,
                           ndb_array **out) {
  NDB_REQUIRE_OUT(out);
  NDB_TRY(begin(shape, ndim, dtype, device, out));
  return ndb_end_request(ndbGoEmpty(*out), out);
}

ndb_status ndb_array_zeros(const int64_t *shape, int32_t ndim, ndb_dtype dtype, ndb_device device,
                           ndb_array **out) {
  NDB_REQUIRE_OUT(out);
  NDB_TRY(begin(shape, ndim, dtype, device, out));
  return ndb_end_request(ndbGoZeros(*out), out);
}

ndb_status ndb_array_astype(ndb_array *array, ndb_dtype dtype, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  NDB_TRY(begin(array->tensor.shape, array->tensor.ndim, dtype, array->tensor.device, out));
  return ndb_end_request(ndbGoAsType(*out, array), out);
}

ndb_status ndb_array_clone(ndb_array *array, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  return ndb_array_astype(array, array->tensor.dtype, out);
}

ndb_status ndb_array_from_ndalloc(const ndb_ndalloc *alloc, const int64_t *shape, int32_t ndim,
                                  ndb_dtype dtype, ndb_device device, ndb_array **out) {
  NDB_REQUIRE_OUT(out);
  NDB_REQUIRE(alloc);
  NDB_REQUIRE(alloc->alloc_data);
  NDB_TRY(begin(shape, ndim, dtype, device, out));
  ndb_alloc_request *request = calloc(1, sizeof *request);
  if (!request) return ndb_end_request(ndb_no_block(), out);
  request->alloc = *alloc;
  return ndb_end_request(ndbGoFromNDAlloc(*out, request), out);
}
