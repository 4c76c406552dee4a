/* Finds what torch_private.h lists, and checks the layouts of torch's objects against samples. */
#include "exchange/torch_private.h"

/* Python.h comes first. */
#include <dlfcn.h>

struct torch_private torch_private;

/* ---- The leading fields of torch's objects ---- */

typedef struct counted { /* c10::intrusive_ptr_target */
  const struct {
    void (*destroy)(void *), (*destroy_and_free)(void *);
  } *methods;
  uint32_t references, weak_references;
} counted;

struct torch_counter { /* c10::VariableVersion::VersionCounter */
  counted base;
  uint32_t version;
};

typedef struct storage_impl {
  counted base;
  void *data;
  void (*deleter)(void *);
  void *context;
  int64_t device, size;
  bool size_is_symbolic, is_resizable;
} storage_impl;

typedef struct tensor_impl {
  counted base;
  storage_impl *storage; /* NULL if it has none. */
} tensor_impl;

typedef struct counted_allocation { /* c10::RefcountedDeleterContext */
  void *inner[2];
  int references;
} counted_allocation;

static struct {
  void *own, *foreign;      /* Of torch's CPU allocator, and of memory that it was given. */
  void *legacy, *versioned; /* Of its DLPack exports, if their context starts with an at::Tensor. */
} deleters;

static const void *plain_methods; /* Of c10::TensorImpl itself, and not of a subclass. */

static inline tensor_impl *impl_of(PyObject *tensor) { return *unwrap_torch(tensor); }

/* ---- Finding and checking ---- */

void *torch_symbol(const char *name) {
  static void *library; /* The search goes on in the libraries that it needs. */
  if (!library) library = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
  return library ? dlsym(library, name) : NULL;
}

static bool find_functions(void) {
#define X(result, name, parameters, symbol) *(void **)&torch_private.name = torch_symbol(symbol);
  TORCH_PRIVATE_FUNCTIONS(X)
  TORCH_OPTIONAL_FUNCTIONS(X)
#undef X
#define X(result, name, parameters, symbol) &&torch_private.name
  return true TORCH_PRIVATE_FUNCTIONS(X);
#undef X
}

/* Up to torch 2.9 the object holds a MaybeOwned<Tensor>, in which a flag comes first. */
static bool find_offset(PyObject *sample, void *implementation) {
  for (size_t word = 0; word < 2; word++) {
    torch_private.tensor_offset = sizeof(PyObject) + word * sizeof(void *);
    if (*unwrap_torch(sample) == implementation) return true;
  }
  return false;
}

static bool check_storages(const storage_impl *foreign, const storage_impl *own, void *own_data) {
  if (own->data != own_data || own->context != own_data || own->size != 1 || !own->is_resizable ||
      foreign->size != 1 || foreign->is_resizable)
    return false;
  deleters.own = own->deleter;
  deleters.foreign = foreign->deleter;
  return true;
}

static bool check_counter(PyObject *sample) {
  torch_counter *counter = torch_counter_of(sample);
  if (!counter || counter->base.references == 0) return false;
  uint32_t before = counter->version;
  torch_private.bump_version(unwrap_torch(sample));
  return counter->version == before + 1;
}

static void learn_deleter(PyObject *capsule, const storage_impl *storage) {
  const char *name = PyCapsule_GetName(capsule);
  ndb_legacy *legacy = PyCapsule_GetPointer(capsule, name);
  ndb_versioned *versioned = (void *)legacy;
  bool is_legacy = strcmp(name, "dltensor") == 0;
  tensor_impl **tensor = is_legacy ? legacy->manager_ctx : versioned->manager_ctx;
  if (!tensor || (*tensor)->storage != storage) return;
  if (is_legacy) deleters.legacy = legacy->deleter;
  if (!is_legacy) deleters.versioned = versioned->deleter;
}

static bool check_facts(PyObject *facts) {
  PyObject *sample, *owner, *capsules, *forward_ad;
  unsigned long long tensor, foreign, own, own_data;
  if (!PyArg_ParseTuple(facts, "(OKK)(OKK)O!O", &sample, &tensor, &foreign, &owner, &own, &own_data,
                        &PyTuple_Type, &capsules, &forward_ad) ||
      !find_functions() || !find_offset(sample, (void *)tensor) ||
      impl_of(sample)->storage != (void *)foreign ||
      !check_storages((void *)foreign, (void *)own, (void *)own_data) || !check_counter(sample))
    return false;
  for (Py_ssize_t i = 0; i < PyTuple_Size(capsules); i++)
    learn_deleter(PyTuple_GetItem(capsules, i), (void *)foreign);
  plain_methods = impl_of(sample)->base.methods;
  torch_private.forward_ad = Py_NewRef(forward_ad);
  return true;
}

bool find_torch_private(void) {
  static bool is_settled;
  if (is_settled || !peek_module(names.torch)) return torch_private.is_usable;
  PyObject *facts = CALL_PYTHON("ndbridge._frameworks.torch_private", "facts", NULL);
  if (!facts) { /* For lack of memory, or because torch is still being imported. */
    clear_error();
    return torch_private.is_usable;
  }
  if (!is_settled) torch_private.is_usable = facts != Py_None && check_facts(facts);
  is_settled = true;
  PyErr_Clear();
  Py_DECREF(facts);
  return torch_private.is_usable;
}

/* ---- Using them ---- */

bool torch_is_in_dual_level(void) {
  PyObject *level = PyDict_GetItem(torch_private.forward_ad, names._current_level);
  int overflow;
  return !level || !PyLong_Check(level) || PyLong_AsLongAndOverflow(level, &overflow) >= 0;
}

bool torch_has_data(torch_tensor tensor) {
  const tensor_impl *impl = *tensor;
  return impl->base.methods == plain_methods && impl->storage && impl->storage->data;
}

PyObject *torch_tensor_behind(ndb_managed managed) {
  ndb_legacy *legacy = managed.pointer;
  ndb_versioned *versioned = managed.pointer;
  void *known = managed.versioned ? deleters.versioned : deleters.legacy;
  if (!known || !managed.pointer ||
      known != (managed.versioned ? (void *)versioned->deleter : (void *)legacy->deleter))
    return NULL;
  PyObject *tensor =
      torch_private.wrap(managed.versioned ? versioned->manager_ctx : legacy->manager_ctx);
  if (!tensor) PyErr_Clear();
  return tensor;
}

torch_counter *torch_counter_of(PyObject *tensor) {
  return *torch_private.version_counter(unwrap_torch(tensor));
}

uint32_t torch_version(const torch_counter *counter) {
  return counter ? __atomic_load_n(&counter->version, __ATOMIC_RELAXED) : 0;
}

void bump_torch_counter(torch_counter *counter) {
  if (counter) __atomic_fetch_add(&counter->version, 1, __ATOMIC_RELAXED);
}

void retain_torch_counter(torch_counter *counter) {
  __atomic_fetch_add(&counter->base.references, 1, __ATOMIC_RELAXED);
}

/* torch takes no weak reference to a counter. */
void release_torch_counter(torch_counter *counter) {
  if (__atomic_sub_fetch(&counter->base.references, 1, __ATOMIC_ACQ_REL) == 0)
    counter->base.methods->destroy_and_free(counter);
}

void *retain_torch_allocation(PyObject *tensor) {
  storage_impl **storage = &impl_of(tensor)->storage;
  if (!*storage || !(*storage)->data) return NULL;
  void *deleter = (*storage)->deleter;
  if (deleter == deleters.own || deleter == deleters.foreign)
    torch_private.count_allocation(storage);
  if ((*storage)->deleter != torch_private.release_allocation) return NULL;
  counted_allocation *allocation = (*storage)->context;
  __atomic_fetch_add(&allocation->references, 1, __ATOMIC_RELAXED);
  return allocation;
}

void *freeze_torch_storage(PyObject *tensor) {
  storage_impl *storage = impl_of(tensor)->storage;
  if (!storage || !storage->is_resizable) return NULL;
  storage->is_resizable = false;
  return storage;
}

void thaw_torch_storage(void *frozen) { ((storage_impl *)frozen)->is_resizable = true; }
