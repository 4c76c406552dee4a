/* Pinned memory from torch's allocator.
 *
 * That allocator learns of each copy that torch queues from one of its own tensors, and reuses the
 * memory only afterwards. So if torch gets a view of such a tensor, nobody has to wait for the
 * whole GPU. It learns nothing from a capsule over the same memory, so every other export keeps
 * that wait. */
#ifndef NDB_CUDA_PINNED_H
#define NDB_CUDA_PINNED_H

#include "block.h"
#include "cuda_driver.h"

/* One of `tensor` and `import` holds the memory. Freeing a tensor that Python has seen may take the
 * GIL, so the extension replaces it with an import, which any thread may release. */
typedef struct ndb_pinned {
  void *data;
  void *tensor; /* An AtenTensorHandle of bytes. */
  ndb_array *import;
} ndb_pinned;

#pragma GCC visibility push(hidden)

/* Whether Python has loaded a torch with CUDA, from 2.9 on. */
bool ndb_pinned_is_offered(void);
/* Only if it has. NULL if torch cannot give the memory. */
ndb_pinned *ndb_pinned_new(int device, int64_t bytes);
/* Returns the import, if there is one, for the caller to release. */
ndb_array *ndb_pinned_free(ndb_pinned *pinned);

#pragma GCC visibility pop

#endif
