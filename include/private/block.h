/* The block behind ndb_array, and the plain C that reads, imports and exports it.
 *
 * Each Go library and the Python extension has its own copy of this code, and
 * they pass blocks to one another. A C program may link libraries of several
 * releases, and nothing can check that. So moving a member here needs a new NDB_ABI_VERSION. */
#ifndef NDB_BLOCK_H
#define NDB_BLOCK_H

#include <stdbool.h>

#include "ndbridge.h"

#pragma GCC visibility push(hidden)

/* The layouts of DLManagedTensor and DLManagedTensorVersioned. */
typedef struct ndb_legacy {
  ndb_tensor tensor;
  void *manager_ctx;
  void (*deleter)(struct ndb_legacy *);
} ndb_legacy;

typedef struct ndb_versioned {
  uint32_t major, minor;
  void *manager_ctx;
  void (*deleter)(struct ndb_versioned *);
  uint64_t flags;
  ndb_tensor tensor;
} ndb_versioned;

enum { NDB_DLPACK_MAJOR = 1, NDB_DLPACK_MINOR = 3 };

/* The structs are those of NDB_DLPACK_MINOR, and the dtypes those of this version. */
#define NDB_LAST_KNOWN_MINOR 4

/* Whether only a later version could define a dtype. It passes through, but cannot be read. */
static inline bool ndb_dtype_is_later(ndb_dtype dtype) { return dtype.code > NDB_BCOMPLEX; }

/* A block's own flag, beside DLPack's: it is read-only only because it came in a
 * legacy capsule, so it may leave in one. */
#define NDB_FLAG_FROM_LEGACY ((uint64_t)1 << 32)

/* Another: the memory goes when the call that it is lent to returns, whoever holds the block. */
#define NDB_FLAG_TRANSIENT ((uint64_t)1 << 33)

/* One per library. The counts are atomic. */
typedef struct ndb_owner {
  uint64_t generation; /* Forks since a Go library was loaded. Go is dead unless it is 0. */
  int64_t live_imports;
  int64_t live_exports;
} ndb_owner;

extern ndb_owner ndb_self;

/* The start of what orders a device's work on one piece of memory. */
typedef struct ndb_fence {
  void (*release)(struct ndb_fence *); /* Called once, by the owner of the memory. */
  int32_t exported;                    /* Atomic. A consumer has had the memory. */
} ndb_fence;

struct ndb_array {
  uint64_t unused;
  ndb_tensor tensor; /* Validated. Shape and strides follow the struct. */
  uint64_t flags;
  int64_t refs; /* Atomic. */
  ndb_owner *owner;
  uint64_t generation; /* The owner's, when the block was made. */
  uintptr_t context;   /* For release. */
  /* Gives the memory back and frees the block. Skipped in a later generation. */
  void (*release)(ndb_array *);
  /* Atomic, set at most once; NULL off CUDA. An import owns it, a Go buffer lends it. */
  ndb_fence *fence;
  /* The block that owns the memory, if this one only borrows it. It lives as long as this one. */
  ndb_array *lender;
};

/* Records this thread's error message, and returns status. */
ndb_status ndb_fail(ndb_status status, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));
const char *ndb_error_message(void);

/* A block with one reference, room for ndim axes, and no release function yet;
 * NULL if memory has run out. Until it has that function, free() disposes of it. */
ndb_array *ndb_block_new(int32_t ndim);

static inline void ndb_block_retain(ndb_array *block) {
  __atomic_fetch_add(&block->refs, 1, __ATOMIC_RELAXED);
}

void ndb_block_release(ndb_array *block);

/* What to retain in order to borrow a block's memory. Holding a mere borrower instead
 * would let loans nest without bound, and their release overflow the stack. */
static inline ndb_array *ndb_block_root(ndb_array *block) {
  return block->lender ? block->lender : block;
}

void ndb_block_release_borrower(ndb_array *borrower);

/* Gives a new block, which lies within another's memory, that block's root to hold. */
static inline void ndb_block_lend(ndb_array *block, ndb_array *borrower) {
  ndb_block_retain(borrower->lender = ndb_block_root(block));
  borrower->release = ndb_block_release_borrower;
}

/* How an export's deleter drops its reference. Each library defines it. */
void ndb_release_exported(ndb_array *block);

/* Checks a foreign tensor by the same rules as Go does. */
ndb_status ndb_validate(const ndb_tensor *tensor, uint64_t flags);

/* A block like ndb_block_new's, for a foreign tensor, which it validates. */
ndb_status ndb_block_describe(const ndb_tensor *tensor, uint64_t flags, ndb_array **out);

/* The same for a tensor within another block's memory. The new block holds that block's
 * root, and has its release function. It has no fence. */
ndb_status ndb_block_borrow(ndb_array *block, const ndb_tensor *tensor, uint64_t flags,
                            ndb_array **out);

/* Like ndb_block_describe, but into a block that nobody else holds and that was made with
 * room for the tensor's axes. A failure leaves the block as it was. */
ndb_status ndb_block_reuse(ndb_array *block, const ndb_tensor *tensor, uint64_t flags);

/* A managed tensor of either kind. */
typedef struct ndb_managed {
  void *pointer;
  bool versioned;
} ndb_managed;

void ndb_managed_delete(ndb_managed managed);

/* The block behind one of this library's own exports, borrowed; otherwise NULL. */
ndb_array *ndb_managed_block(ndb_managed managed);

/* Takes `managed`, even on failure. A new block gets legacy_flags if `managed`
 * has no flags of its own, and `release`, which must in the end call
 * ndb_block_release_import. One of this library's own exports is unwrapped. */
ndb_status ndb_block_import(ndb_managed managed, uint64_t legacy_flags,
                            void (*release)(ndb_array *), ndb_array **out);
void ndb_block_release_import(ndb_array *block);
/* Makes a block an import after the fact: ndb_block_release_import will delete `managed`. */
void ndb_block_set_managed(ndb_array *block, ndb_managed managed);
/* What one of this library's imports will delete. Its pointer is NULL until it has been set. */
ndb_managed ndb_block_managed(const ndb_array *block);

/* A managed tensor with its own reference, or NULL if memory has run out. */
void *ndb_block_export(ndb_array *block, bool versioned);

static inline bool ndb_device_is_host(ndb_device device) {
  return device.type == NDB_CPU || device.type == NDB_CUDA_HOST || device.type == NDB_CUDA_MANAGED;
}

/* DLPack wants id 0 for pinned and managed memory. Within ndbridge, the id says in which GPU's
 * context it was allocated. */
static inline ndb_device ndb_exported_device(ndb_device device) {
  if (device.type == NDB_CUDA_HOST || device.type == NDB_CUDA_MANAGED) device.id = 0;
  return device;
}

/* No host memory lies in the first page. Rust gives empty vectors such addresses, and Go
 * ends the process if it finds one in a pointer, so they count as NULL. */
static inline bool ndb_has_no_data(const ndb_tensor *tensor) {
  return (uintptr_t)tensor->data < (ndb_device_is_host(tensor->device) ? 4096 : 1);
}

static inline int64_t ndb_element_bits(ndb_dtype dtype, uint64_t flags) {
  int64_t bits = (int64_t)dtype.bits * dtype.lanes;
  return flags & NDB_FLAG_SUB_BYTE_PADDED ? (bits + 7) & ~7 : bits;
}

int64_t ndb_num_elements(const ndb_tensor *tensor);
int64_t ndb_block_num_bytes(const ndb_array *block);

/* The bytes that a block's elements lie in, counted from its first element. */
typedef struct {
  int64_t start, end;
} ndb_extent;
ndb_extent ndb_block_extent(const ndb_array *block);

/* Row-major, or with `reversed` column-major, by the rules of Go's IsContiguous. */
bool ndb_is_contiguous(const ndb_tensor *tensor, bool reversed);

#pragma GCC visibility pop

#endif
