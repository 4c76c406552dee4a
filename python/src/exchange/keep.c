/* What an import holds once it outlives a call, and where an array's memory first came from.
 *
 * If each import held its tensor, and each export its array, `x = f(x)` would hold every earlier x.
 * So an import of a NumPy array that we made holds what that array holds. For the other
 * frameworks, an array that goes back to the one that it came from becomes a view of its source. */
#include "exchange/exchange.h"
#include "exchange/torch_private.h"

struct keeper {
  ndb_versioned managed; /* Only for its deleter. While reserved, manager_ctx is the next. */
  ndb_managed export;    /* The producer's own, if the block was not made by a quick path. */
  PyObject *source;
  bool is_torch; /* The rest is only for torch. */
  storage_hold storage;
  watch watch;
};

/* One for each quick block. Once Go has kept a block, it is too late to run out of memory. */
static keeper *reserved;

bool reserve_keeper(void) {
  keeper *spare = malloc(sizeof *spare);
  if (!spare) return false;
  spare->managed.manager_ctx = reserved;
  reserved = spare;
  return true;
}

static keeper *take_reserved(void) {
  keeper *spare = reserved;
  reserved = spare->managed.manager_ctx;
  return spare;
}

void drop_reserved_keeper(void) { free(take_reserved()); }

static void let_go(keeper *kept) {
  TAKE_TURN();
  if (kept->is_torch) {
    unwatch_import(&kept->watch);
    release_storage(&kept->storage);
  }
  Py_DECREF(kept->source);
}

/* It runs on a Python thread, which may not hold the GIL. */
static void delete_keeper(ndb_versioned *managed) {
  keeper *kept = (keeper *)managed;
  PyGILState_STATE gil = PyGILState_Ensure();
  let_go(kept);
  PyGILState_Release(gil);
  if (kept->export.pointer) ndb_managed_delete(kept->export);
  free(kept);
}

static keeper *keeper_of(ndb_array *block) {
  ndb_array *root = ndb_block_root(block);
  if (root->release != release_python_import) return NULL;
  ndb_managed managed = ndb_block_managed(root);
  bool is_ours = managed.versioned && ((ndb_versioned *)managed.pointer)->deleter == delete_keeper;
  return is_ours ? managed.pointer : NULL;
}

/* The source of the block that a NumPy array of our making lies over, or NULL. */
static PyObject *source_under(PyObject *array) {
  ndb_array *block = block_under_numpy(array);
  keeper *kept = block ? keeper_of(block) : NULL;
  return kept ? kept->source : NULL;
}

PyObject *source_of(ndb_array *block) {
  keeper *kept = keeper_of(block);
  if (!kept) return NULL;
  PyObject *earlier = is_numpy_array(kept->source) ? source_under(kept->source) : NULL;
  return earlier ? earlier : kept->source;
}

/* Returns a new reference to what an import should hold, or NULL if its export is enough. */
static PyObject *choose_source(PyObject *object, const ndb_array *root) {
  if (is_numpy_array(object)) {
    if (numpy_data(object) != root->tensor.data) return NULL; /* It shares something else. */
    PyObject *earlier = source_under(object);
    return Py_NewRef(earlier && is_numpy_array(earlier) ? earlier : object);
  }
  if (is_torch_tensor(object)) return Py_NewRef(object);
  if (producer_of(object).has_views) return Py_NewRef(object);
  return find_torch() ? torch_tensor_behind(ndb_block_managed(root)) : NULL;
}

int keep_import(PyObject *object, ndb_array *block) {
  ndb_array *root = ndb_block_root(block);
  if (Py_TYPE(object) == array_type || root->release != release_python_import || keeper_of(root))
    return 0;
  ndb_managed export = ndb_block_managed(root);
  PyObject *source = choose_source(object, root);
  if (!source && !export.pointer) source = Py_NewRef(object); /* An empty one, say. */
  if (!source || keeper_of(root)) { /* Python code may have run, and another thread with it. */
    Py_XDECREF(source);
    return 0;
  }
  if (export.pointer && !reserve_keeper()) {
    Py_DECREF(source);
    return discard_result(PyErr_NoMemory());
  }
  keeper *kept = take_reserved();
  bool is_numpy = is_numpy_array(source);
  kept->managed.deleter = delete_keeper;
  kept->export = is_numpy ? (ndb_managed){0} : export;
  kept->source = source;
  kept->is_torch = is_torch_tensor(source);
  ndb_block_set_managed(root, (ndb_managed){kept, true});
  if (export.pointer) __atomic_fetch_sub(&ndb_self.live_imports, 1, __ATOMIC_RELAXED); /* Twice. */
  if (is_numpy && export.pointer) discard_export(export); /* It would hold the object. */
  if (!kept->is_torch) return 0;
  watch_import(&kept->watch, source, root);
  return hold_storage(source, root->tensor.device, &kept->storage);
}

PyObject *view_of_source(PyObject *framework, ndb_array *block, PyObject *source) {
  if (!source || is_numpy_array(source) || Py_TYPE(source) == array_type) Py_RETURN_NONE;
  Py_INCREF(source);
  bool wants_torch = PyUnicode_Compare(framework, names.torch) == 0;
  PyObject *view = wants_torch ? detach_if_same(source, block) : NULL;
  if (!view) {
    ndb_block_retain(block);
    PyObject *array = wrap_block(block);
    view = array ? CALL_PYTHON("ndbridge._frameworks", "view_of", framework, source, array) : NULL;
    Py_XDECREF(array);
  }
  /* The framework has not waited for our work on a GPU, as it would for an export. */
  if (view && view != Py_None && order_hand_back(source, block) < 0)
    KEEPING_EXCEPTION(Py_CLEAR(view));
  Py_DECREF(source);
  return view;
}

/* ---- A reference to a block, as an object that no scope closes ---- */

static const char capsule_name[] = "ndbridge.block";

static void destroy_capsule(PyObject *capsule) {
  TAKE_TURN();
  release_block(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *block_capsule(ndb_array *block) {
  PyObject *capsule = PyCapsule_New(block, capsule_name, destroy_capsule);
  if (capsule) ndb_block_retain(block);
  return capsule;
}

ndb_array *block_in_capsule(PyObject *object) {
  bool is_ours = PyCapsule_CheckExact(object) && PyCapsule_GetName(object) == capsule_name;
  return is_ours ? PyCapsule_GetPointer(object, capsule_name) : NULL;
}
