/* Blocks are immutable, so other flags, or another dtype or device, take a second block, which
 * holds the first. */
#include "exchange/exchange.h"

ndb_array *make_alias(ndb_array *block, const ndb_tensor *tensor, uint64_t flags) {
  ndb_array *base = ndb_block_root(block), *alias;
  ndb_cuda_fence *fence;
  if (find_fence(base, &fence) < 0) return NULL;
  ndb_status status = ndb_block_borrow(base, tensor, flags, &alias);
  if (status) return raise_status(status, ndb_error_message());
  alias->fence = (ndb_fence *)fence;
  return alias;
}

ndb_array *relabel_block(ndb_array *block, ndb_dtype dtype, uint64_t flags) {
  if (!block || (block->flags == flags && memcmp(&dtype, &block->tensor.dtype, sizeof dtype) == 0))
    return block;
  ndb_tensor tensor = block->tensor;
  tensor.dtype = dtype;
  ndb_array *alias = make_alias(block, &tensor, flags);
  release_block(block);
  return alias;
}

ndb_array *relabel_device(ndb_array *block, ndb_device device) {
  if (device.type == NDB_CPU && order_for_host(block) < 0) return NULL;
  ndb_tensor tensor = block->tensor;
  tensor.device = device;
  return make_alias(block, &tensor, block->flags);
}
