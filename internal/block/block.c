/* The life of a block: making, importing, exporting and releasing it. */
#include "private/block.h"

#include <stdlib.h>
#include <string.h>

ndb_owner ndb_self;

static const uint64_t lasting_flags = NDB_FLAG_READ_ONLY | NDB_FLAG_SUB_BYTE_PADDED;

ndb_array *ndb_block_new(int32_t ndim) {
  ndb_array *block = malloc(sizeof *block + 2 * (size_t)ndim * sizeof(int64_t));
  if (!block) return NULL;
  int64_t *dims = (int64_t *)(block + 1);
  block->tensor = (ndb_tensor){.ndim = ndim, .shape = dims, .strides = dims + ndim};
  block->flags = 0;
  block->refs = 1;
  block->owner = &ndb_self;
  block->generation = ndb_self.generation;
  block->context = 0;
  block->release = NULL;
  block->fence = NULL;
  block->lender = NULL;
  return block;
}

void ndb_block_release(ndb_array *block) {
  /* Nobody can race with the only holder, who so saves a locked instruction. */
  if (__atomic_load_n(&block->refs, __ATOMIC_ACQUIRE) != 1 &&
      __atomic_sub_fetch(&block->refs, 1, __ATOMIC_ACQ_REL) != 0)
    return;
  if (block->generation == block->owner->generation)
    block->release(block);
  else
    free(block); /* The memory is the parent process's to give back. */
}

/* The tensor has been validated, and the block has room for its axes. */
static inline void set_tensor(ndb_array *block, const ndb_tensor *tensor, uint64_t flags) {
  ndb_tensor *own = &block->tensor;
  own->data = ndb_has_no_data(tensor) ? NULL : tensor->data;
  own->device = tensor->device;
  own->ndim = tensor->ndim;
  own->dtype = tensor->dtype;
  own->byte_offset = 0;
  if (!ndb_device_is_host(own->device) && own->device.type != NDB_CUDA)
    own->byte_offset = tensor->byte_offset;
  else if (own->data)
    own->data = (void *)((uintptr_t)own->data + tensor->byte_offset);
  int64_t row_major = 1;
  for (int axis = own->ndim - 1; axis >= 0; axis--) {
    own->shape[axis] = tensor->shape[axis];
    own->strides[axis] = tensor->strides ? tensor->strides[axis] : row_major;
    if (own->shape[axis] > 0) row_major *= own->shape[axis];
  }
  bool whole_bytes = ndb_element_bits(own->dtype, 0) % 8 == 0;
  block->flags = whole_bytes ? flags & ~(uint64_t)NDB_FLAG_SUB_BYTE_PADDED : flags;
}

ndb_status ndb_block_describe(const ndb_tensor *tensor, uint64_t flags, ndb_array **out) {
  ndb_status status = ndb_validate(tensor, flags);
  if (status) return status;
  ndb_array *block = ndb_block_new(tensor->ndim);
  if (!block) return ndb_fail(NDB_ERR_OUT_OF_MEMORY, "cannot allocate a tensor descriptor");
  set_tensor(*out = block, tensor, flags);
  return NDB_OK;
}

ndb_status ndb_block_reuse(ndb_array *block, const ndb_tensor *tensor, uint64_t flags) {
  ndb_status status = ndb_validate(tensor, flags);
  if (status == NDB_OK) set_tensor(block, tensor, flags);
  return status;
}

void ndb_block_release_borrower(ndb_array *borrower) {
  ndb_array *lender = borrower->lender;
  free(borrower);
  ndb_block_release(lender);
}

ndb_status ndb_block_borrow(ndb_array *block, const ndb_tensor *tensor, uint64_t flags,
                            ndb_array **out) {
  ndb_status status = ndb_block_describe(tensor, flags, out);
  if (status == NDB_OK) ndb_block_lend(block, *out);
  return status;
}

static void end_export(void *managed, ndb_array *block) {
  free(managed);
  __atomic_fetch_sub(&ndb_self.live_exports, 1, __ATOMIC_RELAXED);
  ndb_release_exported(block);
}

static void delete_legacy(ndb_legacy *managed) { end_export(managed, managed->manager_ctx); }
static void delete_versioned(ndb_versioned *managed) { end_export(managed, managed->manager_ctx); }

/* The earliest version that could have the tensor's types. */
static uint32_t minor_for(const ndb_tensor *tensor) {
  if (ndb_dtype_is_later(tensor->dtype)) return NDB_LAST_KNOWN_MINOR + 1;
  bool is_newer = tensor->dtype.code == NDB_BCOMPLEX || tensor->device.type >= NDB_TPU;
  return is_newer ? NDB_LAST_KNOWN_MINOR : NDB_DLPACK_MINOR;
}

void *ndb_block_export(ndb_array *block, bool versioned) {
  /* The consumer gets its own shape and strides, since nothing stops it writing them. */
  size_t header = versioned ? sizeof(ndb_versioned) : sizeof(ndb_legacy);
  char *managed = malloc(header + 2 * (size_t)block->tensor.ndim * sizeof(int64_t));
  if (!managed) return NULL;
  ndb_tensor tensor = block->tensor;
  tensor.device = ndb_exported_device(tensor.device);
  tensor.shape = (int64_t *)(managed + header);
  tensor.strides = tensor.shape + tensor.ndim;
  for (int axis = 0; axis < tensor.ndim; axis++) {
    tensor.shape[axis] = block->tensor.shape[axis];
    tensor.strides[axis] = block->tensor.strides[axis];
  }
  if (versioned)
    *(ndb_versioned *)managed =
        (ndb_versioned){NDB_DLPACK_MAJOR, minor_for(&tensor),           block,
                        delete_versioned, block->flags & lasting_flags, tensor};
  else
    *(ndb_legacy *)managed = (ndb_legacy){tensor, block, delete_legacy};
  if (block->fence) __atomic_store_n(&block->fence->exported, 1, __ATOMIC_RELAXED);
  ndb_block_retain(block);
  __atomic_fetch_add(&ndb_self.live_exports, 1, __ATOMIC_RELAXED);
  return managed;
}

void ndb_managed_delete(ndb_managed managed) {
  ndb_versioned *versioned = managed.pointer;
  ndb_legacy *legacy = managed.pointer;
  if (managed.versioned && versioned->deleter) versioned->deleter(versioned);
  if (!managed.versioned && legacy->deleter) legacy->deleter(legacy);
}

/* Whether an export still describes its block's tensor b. */
static bool same_tensor(const ndb_tensor *a, const ndb_tensor *b) {
  ndb_tensor exported = *b;
  exported.device = ndb_exported_device(b->device);
  size_t dims = (size_t)b->ndim * sizeof(int64_t);
  return memcmp(a, &exported, offsetof(ndb_tensor, shape)) == 0 &&
         a->byte_offset == b->byte_offset && a->shape && a->strides &&
         memcmp(a->shape, b->shape, dims) == 0 && memcmp(a->strides, b->strides, dims) == 0;
}

ndb_array *ndb_managed_block(ndb_managed managed) {
  /* An export that was edited on its way describes something other than its block. */
  if (managed.versioned) {
    ndb_versioned *m = managed.pointer;
    if (m->deleter != delete_versioned) return NULL;
    ndb_array *block = m->manager_ctx;
    bool same_flags = ((m->flags ^ block->flags) & lasting_flags) == 0;
    return same_flags && same_tensor(&m->tensor, &block->tensor) ? block : NULL;
  }
  ndb_legacy *m = managed.pointer;
  if (m->deleter != delete_legacy) return NULL;
  ndb_array *block = m->manager_ctx;
  return same_tensor(&m->tensor, &block->tensor) ? block : NULL;
}

/* An import's context is its managed tensor, with the kind in the lowest bit. */
enum { VERSIONED_BIT = 1 };

void ndb_block_set_managed(ndb_array *block, ndb_managed managed) {
  block->context = (uintptr_t)managed.pointer | (managed.versioned ? VERSIONED_BIT : 0);
  __atomic_fetch_add(&ndb_self.live_imports, 1, __ATOMIC_RELAXED);
}

ndb_managed ndb_block_managed(const ndb_array *block) {
  uintptr_t context = block->context;
  return (ndb_managed){(void *)(context & ~(uintptr_t)VERSIONED_BIT), context & VERSIONED_BIT};
}

static ndb_status check_dtype_version(ndb_dtype dtype, uint32_t minor) {
  if (!ndb_dtype_is_later(dtype) || minor > NDB_LAST_KNOWN_MINOR) return NDB_OK;
  return ndb_fail(NDB_ERR_MALFORMED,
                  "malformed tensor: dtype(code=%d, bits=%d, lanes=%d) is not a DLPack dtype up to "
                  "version 1.%d",
                  dtype.code, dtype.bits, dtype.lanes, NDB_LAST_KNOWN_MINOR);
}

ndb_status ndb_block_import(ndb_managed managed, uint64_t legacy_flags,
                            void (*release)(ndb_array *), ndb_array **out) {
  ndb_versioned *versioned = managed.versioned ? managed.pointer : NULL;
  ndb_status status = NDB_OK;
  if (versioned && versioned->major != NDB_DLPACK_MAJOR) {
    status = ndb_fail(NDB_ERR_MALFORMED, "malformed tensor: version.major is %u, want %d",
                      versioned->major, NDB_DLPACK_MAJOR);
  } else if ((*out = ndb_managed_block(managed))) {
    ndb_block_retain(*out);
  } else {
    ndb_tensor *tensor = versioned ? &versioned->tensor : &((ndb_legacy *)managed.pointer)->tensor;
    uint64_t flags = versioned ? versioned->flags & lasting_flags : legacy_flags;
    status = check_dtype_version(tensor->dtype, versioned ? versioned->minor : 0);
    if (status == NDB_OK) status = ndb_block_describe(tensor, flags, out);
    if (status == NDB_OK) {
      ndb_block_set_managed(*out, managed);
      (*out)->release = release;
      return NDB_OK;
    }
  }
  ndb_managed_delete(managed);
  return status;
}

void ndb_block_release_import(ndb_array *block) {
  if (block->fence) block->fence->release(block->fence);
  ndb_managed managed = ndb_block_managed(block);
  free(block);
  __atomic_fetch_sub(&ndb_self.live_imports, 1, __ATOMIC_RELAXED);
  ndb_managed_delete(managed);
}
