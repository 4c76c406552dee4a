/* What the CUDA files of this layer need of one another. */
#ifndef NDB_GPU_H
#define NDB_GPU_H

#include "exchange/exchange.h"

/* Orders the consumers of __cuda_array_interface__, on the extension's stream. */
int order_for_interface(ndb_cuda_fence *fence, int device);
/* Waits for a fence without the GIL. Unlike order_for_host, it does not count as an export. */
int wait_on_host(ndb_cuda_fence *fence, ndb_device memory);

/* A torch tensor for a borrowed block that lies in torch's own pinned memory; otherwise None. */
PyObject *view_of_pinned(ndb_array *block);

#endif
