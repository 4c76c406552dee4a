/* What a Go library adds to block.h. */
#ifndef NDB_GO_BLOCK_H
#define NDB_GO_BLOCK_H

#include "block.h"

#pragma GCC visibility push(hidden)

/* A request: a block that has only a shape, a dtype and a device, for Go to allocate and bind.
 * NULL if memory has run out. If Go does not bind it, ndb_block_drop_request disposes of it. */
ndb_array *ndb_block_request(const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                             ndb_device device);
void ndb_block_drop_request(ndb_array *request);

/* The release function of blocks that hold a Go buffer. Their context is a handle for Go. */
void ndb_release_go_block(ndb_array *block);

/* Every path into Go checks this first: after a fork, Go would hang. */
static inline ndb_status ndb_check_runtime(void) {
  if (ndb_self.generation == 0) return NDB_OK;
  return ndb_fail(NDB_ERR_FORKED, "Go cannot run in a forked child: exec or spawn a new process");
}

#pragma GCC visibility pop

#endif
