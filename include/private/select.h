/* What the Python extension needs of the stock library, beyond ndbridge.h, to index an array. */
#ifndef NDB_SELECT_H
#define NDB_SELECT_H

#include "ndbridge.h"

/* The arguments of one ndb_array_slice. */
typedef struct ndb_slice {
  int64_t axis, start, stop, step;
} ndb_slice;

/* Takes each slice in turn and then, unless ndim is -1, reshapes the result. It enters Go once. */
ndb_status ndb_array_select(ndb_array *array, const ndb_slice *slices, int32_t count,
                            const int64_t *shape, int32_t ndim, ndb_array **out);

#endif
