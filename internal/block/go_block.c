/* The only C in this folder that knows of Go; the Python extension builds the rest. */
#include <pthread.h>
#include <stdlib.h>

#include "_cgo_export.h"

ndb_array *ndb_block_request(const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                             ndb_device device) {
  ndb_array *block = ndb_block_new(ndim);
  if (!block) return NULL;
  block->tensor.dtype = dtype;
  block->tensor.device = device;
  for (int axis = 0; axis < ndim; axis++) block->tensor.shape[axis] = shape[axis];
  return block;
}

void ndb_block_drop_request(ndb_array *request) { free(request); }

void ndb_release_go_block(ndb_array *block) {
  uintptr_t handle = block->context;
  free(block);
  ndbGoRelease(handle);
}

void ndb_release_exported(ndb_array *block) { ndb_block_release(block); }

#ifndef _WIN32
static void count_fork(void) { ndb_self.generation++; }

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, count_fork);
}
#endif
