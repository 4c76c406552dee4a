/* What the Python extension needs of each Go library, beyond ndbridge.h, to steer memory. */
#ifndef NDB_MEMORY_H
#define NDB_MEMORY_H

#include "ndbridge.h"

/* Like ndb_set_memory_limit, but counts in *used, which is atomic and lasts for
 * good. Libraries that are given the same counter keep one limit between them. */
ndb_status ndb_set_joint_memory_limit(ndb_device device, int64_t max_bytes, int64_t *used);

/* Whether an address lies in shared memory that this library mapped. If so, it gives the
 * library's own descriptor, or -1 if that has been closed, and the offset in the file.
 * It never enters Go, so it works in a forked child. */
int ndb_find_shared(const void *address, int *descriptor, int64_t *offset);

#endif
