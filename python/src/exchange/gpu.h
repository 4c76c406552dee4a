/* What the CUDA files of this layer need of one another. */
#ifndef NDB_GPU_H
#define NDB_GPU_H

#include "exchange/exchange.h"

/* Orders the consumers of __cuda_array_interface__, on the extension's stream. */
int order_for_interface(ndb_cuda_fence *fence, int device);

#endif
