/* Allocators, limits and shared memory. */
#include "private/memory.h"

#include <string.h>

#include "_cgo_export.h"

static ndb_status check_size(const char *name, int64_t bytes) {
  if (bytes >= 0) return ndb_check_runtime();
  return ndb_fail(NDB_ERR_ARGUMENT, "%s is negative: %lld", name, (long long)bytes);
}

ndb_status ndb_set_allocator(ndb_device device, ndb_allocator kind, int64_t max_cached_bytes) {
  NDB_TRY(check_size("max_cached_bytes", max_cached_bytes));
  return ndbGoSetAllocator(device, kind, max_cached_bytes);
}

ndb_status ndb_set_joint_memory_limit(ndb_device device, int64_t max_bytes, int64_t *used) {
  NDB_TRY(check_size("max_bytes", max_bytes));
  return ndbGoSetLimit(device, max_bytes, used);
}

ndb_status ndb_set_memory_limit(ndb_device device, int64_t max_bytes) {
  return ndb_set_joint_memory_limit(device, max_bytes, NULL);
}

ndb_status ndb_read_pool_stats(ndb_device device, ndb_pool_stats *out, size_t size) {
  NDB_REQUIRE(out);
  NDB_TRY(ndb_check_runtime());
  ndb_pool_stats stats;
  ndbGoReadPoolStats(device, &stats);
  memset(out, 0, size);
  memcpy(out, &stats, size < sizeof stats ? size : sizeof stats);
  return NDB_OK;
}

ndb_status ndb_clear_pool(ndb_device device) {
  NDB_TRY(ndb_check_runtime());
  return ndbGoClearPool(device);
}

ndb_status ndb_array_empty_shared(const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                                  ndb_array **out) {
  NDB_REQUIRE_OUT(out);
  NDB_TRY(ndb_check_runtime());
  NDB_TRY(ndb_check_dims(shape, ndim));
  return ndbGoEmptyShared((int64_t *)shape, ndim, dtype, out);
}

ndb_status ndb_array_shared_file(ndb_array *array, int *fd, int64_t *byte_offset) {
  NDB_REQUIRE(fd);
  *fd = -1;
  NDB_REQUIRE(array);
  NDB_REQUIRE(byte_offset);
  NDB_TRY(ndb_check_runtime());
  return ndbGoSharedFile(array, fd, byte_offset);
}
