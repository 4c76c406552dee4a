/* Keeps torch from freeing memory that we have imported.
 *
 * Holding a tensor is not enough: set_ and `.data =` replace its storage, and resize_ and
 * share_memory_ replace the storage's allocation. Where we can, we count a reference to the
 * allocation itself, and torch goes on as usual. Otherwise we hold the storage and guard it, so
 * that it refuses to move. _frameworks/_torch_storage.py has the guards. */
#include "exchange/exchange.h"
#include "exchange/torch_private.h"

struct guarded {
  PyObject *storage;
  PyObject *guards; /* A dict of attributes that hide the storage's methods. */
  void *frozen;     /* From freeze_torch_storage, or NULL. */
  size_t holds;
};

static PyObject *all_guarded; /* The address of each, by its storage. */

static void unguard(guarded *entry) {
  PyObject *name;
  if (entry->frozen) thaw_torch_storage(entry->frozen);
  if (PyDict_DelItem(all_guarded, entry->storage) < 0) PyErr_Clear();
  for (Py_ssize_t at = 0; PyDict_Next(entry->guards, &at, &name, NULL);)
    if (PyObject_DelAttr(entry->storage, name) < 0) PyErr_Clear();
  Py_DECREF(entry->guards);
  Py_DECREF(entry->storage);
  free(entry);
}

static guarded *guard(PyObject *storage, PyObject *guards) {
  guarded *entry = malloc(sizeof *entry);
  if (!entry) return (void *)PyErr_NoMemory();
  *entry = (guarded){Py_NewRef(storage), Py_NewRef(guards), NULL, 0};
  PyObject *address = PyLong_FromVoidPtr(entry), *name, *value;
  int status = address ? PyDict_SetItem(all_guarded, storage, address) : -1;
  Py_XDECREF(address);
  for (Py_ssize_t at = 0; status == 0 && PyDict_Next(guards, &at, &name, &value);)
    status = PyObject_SetAttr(storage, name, value);
  if (status == 0) return entry;
  KEEPING_EXCEPTION(unguard(entry));
  return NULL;
}

int hold_storage(PyObject *tensor, ndb_device device, storage_hold *out) {
  bool is_private = torch_private.is_usable;
  *out = (storage_hold){is_private ? retain_torch_allocation(tensor) : NULL, NULL};
  if (out->allocation) return 0;
  if (!all_guarded && !(all_guarded = PyDict_New())) return -1;
  PyObject *found = CALL_PYTHON("ndbridge._frameworks._torch_storage", "prepare", tensor);
  if (!found || found == Py_None) return discard_result(found);
  PyObject *storage = PyTuple_GetItem(found, 0), *address = PyDict_GetItem(all_guarded, storage);
  guarded *entry = address ? PyLong_AsVoidPtr(address) : guard(storage, PyTuple_GetItem(found, 1));
  if (entry && entry->holds++ == 0 && is_private && !ndb_device_is_host(device))
    entry->frozen = freeze_torch_storage(tensor);
  Py_DECREF(found);
  return (out->guarded = entry) ? 0 : -1;
}

void release_storage(storage_hold *hold) {
  if (hold->allocation) torch_private.release_allocation(hold->allocation);
  if (hold->guarded && --hold->guarded->holds == 0) KEEPING_EXCEPTION(unguard(hold->guarded));
}
