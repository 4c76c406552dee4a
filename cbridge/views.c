/* Views. C makes the block, and Go works out its layout. */
#include "_cgo_export.h"

static inline ndb_status request(ndb_array *array, const int64_t *shape, int32_t ndim,
                                 ndb_array **out) {
  NDB_TRY(ndb_check_dims(shape, ndim));
  *out = ndb_block_request(shape, ndim, array->tensor.dtype, array->tensor.device);
  if (!*out) return ndb_no_block();
  (*out)->tensor.data = array->tensor.data;
  (*out)->tensor.byte_offset = array->tensor.byte_offset;
  (*out)->flags = array->flags & (NDB_FLAG_READ_ONLY | NDB_FLAG_SUB_BYTE_PADDED);
  return NDB_OK;
}

/* Unless Go has bound the view to a buffer, it borrows the array's memory. */
static inline ndb_status end(ndb_status status, ndb_array *array, ndb_array **out) {
  if (status == NDB_OK && !(*out)->release) ndb_block_lend(array, *out);
  return ndb_end_request(status, out);
}

ndb_status ndb_array_view(ndb_array *array, const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                          int64_t byte_offset, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  NDB_TRY(request(array, shape, ndim, out));
  return end(ndbGoView(*out, array, dtype, byte_offset), array, out);
}

ndb_status ndb_array_reshape(ndb_array *array, const int64_t *shape, int32_t ndim,
                             ndb_array **out) {
  BEGIN_DERIVED(array, out);
  NDB_TRY(request(array, shape, ndim, out));
  return end(ndbGoReshape(*out, array), array, out);
}

ndb_status ndb_array_transpose(ndb_array *array, const int64_t *axes, int32_t count,
                               ndb_array **out) {
  BEGIN_DERIVED(array, out);
  NDB_TRY(ndb_check_dims(axes, count));
  NDB_TRY(request(array, array->tensor.shape, array->tensor.ndim, out));
  return end(ndbGoTranspose(*out, array, (int64_t *)axes, count), array, out);
}

ndb_status ndb_array_select(ndb_array *array, const ndb_slice *slices, int32_t count,
                            const int64_t *shape, int32_t ndim, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  int64_t room[2 * NDB_MAX_DIMS];
  bool reshapes = ndim != -1;
  NDB_TRY(request(array, reshapes ? shape : array->tensor.shape,
                  reshapes ? ndim : array->tensor.ndim, out));
  return end(ndbGoSelect(*out, array, (ndb_slice *)slices, count, reshapes ? room : NULL), array,
             out);
}

ndb_status ndb_array_slice(ndb_array *array, int32_t axis, int64_t start, int64_t stop,
                           int64_t step, ndb_array **out) {
  BEGIN_DERIVED(array, out); /* So that an error names this function. */
  return ndb_array_select(array, &(ndb_slice){axis, start, stop, step}, 1, NULL, -1, out);
}

ndb_status ndb_array_as_read_only(ndb_array *array, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  NDB_TRY(ndb_array_select(array, NULL, 0, NULL, -1, out));
  (*out)->flags |= NDB_FLAG_READ_ONLY;
  return NDB_OK;
}
