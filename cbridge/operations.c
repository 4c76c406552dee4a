/* Entry points that hand their work to Go. */
#include <inttypes.h>
#include <string.h>

#include "_cgo_export.h"

ndb_status ndb_array_contiguous(ndb_array *array, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  if (!ndb_is_contiguous(&array->tensor, false)) return ndb_array_clone(array, out);
  return ndb_array_reshape(array, array->tensor.shape, array->tensor.ndim, out);
}

ndb_status ndb_array_to(ndb_array *array, ndb_device device, ndb_array **out) {
  BEGIN_DERIVED(array, out);
  return ndbGoTo(array, device, out);
}

ndb_status ndb_copy(ndb_array *dst, ndb_array *src) {
  NDB_REQUIRE(dst);
  BEGIN(src);
  return ndbGoCopy(dst, src);
}

ndb_status ndb_array_fill(ndb_array *array, const void *value, ndb_dtype value_dtype) {
  NDB_REQUIRE(value);
  BEGIN(array);
  return ndbGoFill(array, (void *)value, value_dtype);
}

static ndb_status check_bytes(const ndb_array *array, const void *data, size_t size) {
  int64_t want = ndb_block_num_bytes(array);
  if (size != (uint64_t)want)
    return ndb_fail(NDB_ERR_SHAPE, "want %" PRId64 " bytes, got %zu", want, size);
  return data || size == 0 ? NDB_OK : ndb_fail(NDB_ERR_ARGUMENT, "data is NULL");
}

ndb_status ndb_array_copy_from_bytes(ndb_array *array, const void *data, size_t size) {
  BEGIN(array);
  NDB_TRY(check_bytes(array, data, size));
  return ndbGoCopyFromBytes(array, (GoUint8 *)data, size);
}

ndb_status ndb_array_copy_to_bytes(ndb_array *array, void *data, size_t size) {
  BEGIN(array);
  NDB_TRY(check_bytes(array, data, size));
  return ndbGoCopyToBytes(array, data, size);
}

ndb_status ndb_array_string(ndb_array *array, char **out) {
  BEGIN_DERIVED(array, out);
  return ndbGoString(array, out);
}

ndb_status ndb_set_num_threads(int32_t count, int32_t *previous) {
  if (count < 0) return ndb_fail(NDB_ERR_ARGUMENT, "want 0 or more threads, got %d", count);
  NDB_TRY(ndb_check_runtime());
  int32_t before = (int32_t)ndbGoSetNumThreads(count);
  if (previous) *previous = before;
  return NDB_OK;
}

ndb_status ndb_read_stats(ndb_stats *out, size_t size) {
  BEGIN(out);
  ndb_stats stats = {0};
  ndbGoReadStats(&stats);
  memset(out, 0, size);
  memcpy(out, &stats, size < sizeof stats ? size : sizeof stats);
  return NDB_OK;
}
