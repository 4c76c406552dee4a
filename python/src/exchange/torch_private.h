/* Every private symbol and offset of torch's that the extension uses. They only add speed, and
 * only with the releases that _frameworks/releases.py lists. */
#ifndef NDB_TORCH_PRIVATE_H
#define NDB_TORCH_PRIVATE_H

#include "runtime/runtime.h"

/* An at::Tensor, which is one pointer to a c10::TensorImpl. Its stable C functions take this. */
typedef void *const *torch_tensor;

/* A symbol's name gives its signature. Every tested release has these. */
// clang-format off
#define TORCH_PRIVATE_FUNCTIONS(X) \
  X(bool, is_neg, (torch_tensor), "_ZN2at6native6is_negERKNS_6TensorE") \
  X(bool, is_conj, (torch_tensor), "_ZN2at6native7is_conjERKNS_6TensorE") \
  X(void *, autograd_meta, (const void *), "_ZNK3c1010TensorImpl13autograd_metaEv") \
  X(bool, requires_grad, (const void *), "_ZNK3c1010TensorImpl13requires_gradEv") \
  X(bool, is_grad_enabled, (void), "_ZN3c108GradMode10is_enabledEv") \
  X(void *const *, version_counter, (torch_tensor), \
    "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE") \
  X(void, bump_version, (torch_tensor), "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") \
  X(void, count_allocation, (void *), "_ZN3c1027maybeApplyRefcountedDeleterERKNS_7StorageE") \
  X(void, release_allocation, (void *), "_ZN3c1018refcounted_deleterEPv") \
  X(bool, is_profiled, (void), "_ZN2at12hasCallbacksEv") \
  X(bool, is_included, (uint16_t), "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE") \
  X(bool, is_excluded, (uint16_t), "_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE") \
  X(PyObject *, wrap, (torch_tensor), "_Z16THPVariable_WrapRKN2at10TensorBaseE")

/* Only some have these, so each may be NULL. */
#define TORCH_OPTIONAL_FUNCTIONS(X)
// clang-format on

extern struct torch_private {
  bool is_usable;       /* Nothing else here may be used without it. */
  size_t tensor_offset; /* Of the at::Tensor in its Python object. */
  PyObject *forward_ad; /* The globals of torch.autograd.forward_ad. */
#define X(result, name, parameters, symbol) result(*name) parameters;
  TORCH_PRIVATE_FUNCTIONS(X)
  TORCH_OPTIONAL_FUNCTIONS(X)
#undef X
} torch_private;

/* Fills in torch_private if torch has been imported, and returns is_usable. Never raises. */
bool find_torch_private(void);
/* Any symbol of libtorch, such as one of its stable C functions, or NULL. */
void *torch_symbol(const char *name);

/* For a torch.Tensor of any class. */
static inline torch_tensor unwrap_torch(PyObject *object) {
  return (torch_tensor)((char *)object + torch_private.tensor_offset);
}

/* Whether any tensor could have a forward-mode tangent. */
bool torch_is_in_dual_level(void);
/* False for a tensor that is sparse, nested, a transform's wrapper, empty, or without memory. */
bool torch_has_data(torch_tensor);
/* A new reference to the tensor behind one of torch's own exports, or NULL. Never raises, and needs
 * no is_usable. */
PyObject *torch_tensor_behind(ndb_managed);

/* A tensor's version counter, borrowed. An inference tensor has none, and the next two take NULL.
 */
typedef struct torch_counter torch_counter;
torch_counter *torch_counter_of(PyObject *tensor);
uint32_t torch_version(const torch_counter *);
void bump_torch_counter(torch_counter *);
void retain_torch_counter(torch_counter *);
void release_torch_counter(torch_counter *);

/* A reference to a tensor's memory itself, for release_allocation. It gives the storage another
 * deleter, so it returns NULL for shared, pinned and GPU memory, which torch knows by theirs. */
void *retain_torch_allocation(PyObject *tensor);
/* Makes a tensor's storage refuse to be resized, until what this returns is thawed. The caller
 * keeps the storage alive. NULL means that it refuses already. */
void *freeze_torch_storage(PyObject *tensor);
void thaw_torch_storage(void *frozen);

#endif
