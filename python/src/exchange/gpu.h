/* What the CUDA files of the extension need of one another. */
#ifndef NDB_GPU_H
#define NDB_GPU_H

#include "exchange/exchange.h"

/* Whether current_stream_of knows the stream on which a tensor is ready. Returns 0, 1 or -1. */
int names_its_stream(PyObject *tensor);
int current_stream_of(PyObject *tensor, int device, CUstream *out);
/* Takes from a new, unordered import the empty fence that relabelling it has made. */
void drop_idle_fence(ndb_array *block);

/* Orders the consumers of __cuda_array_interface__, on the extension's stream. */
int order_for_interface(ndb_cuda_fence *fence, int device);
/* Waits for a fence without the GIL. Unlike order_for_host, it does not count as an export. */
int wait_on_host(ndb_cuda_fence *fence, ndb_device memory);

/* A torch tensor for a borrowed block that lies in torch's own pinned memory; otherwise None. */
PyObject *view_of_pinned(ndb_array *block);

#endif
