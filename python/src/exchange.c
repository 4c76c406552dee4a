/* DLPack's C exchange table: the one that Array offers, and the use of others'. */
#include "shim.h"

static const char capsule_name[] = "dlpack_exchange_api";

/* ---- Ours ---- */

static const exchange_table own_table;

static void pass_on_exception(error_setter set_error, void *context) {
  PyObject *exception = take_exception();
  PyObject *kind = PyType_GetName(Py_TYPE(exception));
  PyObject *text = kind ? PyObject_Str(exception) : NULL;
  const char *kind_utf8 = kind ? PyUnicode_AsUTF8AndSize(kind, NULL) : NULL;
  const char *text_utf8 = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  PyErr_Clear();
  set_error(context, kind_utf8 ? kind_utf8 : "MemoryError", text_utf8 ? text_utf8 : "");
  Py_XDECREF(text);
  Py_XDECREF(kind);
  Py_DECREF(exception);
}

static int allocate(ndb_tensor *prototype, ndb_versioned **out, void *error_context,
                    error_setter set_error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  ndb_array *block = NULL;
  CALL_GO(ndb_array_empty, prototype->shape, prototype->ndim, prototype->dtype, prototype->device,
          &block);
  *out = block ? ndb_block_export(block, true) : NULL;
  if (block && !*out) PyErr_NoMemory();
  release_block(block);
  if (!*out) pass_on_exception(set_error, error_context);
  PyGILState_Release(gil);
  return *out ? 0 : -1;
}

/* A caller of the table may be about to write, so it never gets a copy. */
static void *share(PyObject *object, bool versioned) {
  if (Py_TYPE(object) != array_type) return raise_wrong_type("want an ndbridge.Array", object);
  ndb_array *block = hold_block(object);
  if (!block) return NULL;
  export_request request = {
      .versioned = versioned, .unordered = true, .copy = CHOICE_NO, .device = block->tensor.device};
  bool ready = request.device.type == NDB_CPU || order_for_table(block, &own_table) == 0;
  void *managed = ready ? export_block(block, &request) : NULL;
  release_block(block);
  return managed;
}

static int managed_from_object(void *object, ndb_versioned **out) {
  return (*out = share(object, true)) ? 0 : -1;
}

static int tensor_from_object(void *object, ndb_tensor *out) {
  /* A bare tensor has no flags, so it can say no more than a legacy one. */
  void *managed = share(object, false);
  if (!managed) return -1;
  discard_export((ndb_managed){managed, false});
  ndb_array *block = peek_block(object); /* Off the CPU, another thread may have closed it. */
  if (block) *out = block->tensor;
  return block ? 0 : -1;
}

static int managed_to_object(ndb_versioned *managed, void **out) {
  ndb_array *block = import_managed((ndb_managed){managed, true});
  if (block && block->tensor.device.type != NDB_CPU) block = order_import(block, &own_table);
  return (*out = wrap_block(block)) ? 0 : -1;
}

static const exchange_table own_table = {{NDB_DLPACK_MAJOR, NDB_DLPACK_MINOR, NULL},
                                         allocate,
                                         managed_from_object,
                                         managed_to_object,
                                         tensor_from_object,
                                         current_work_stream};

int init_exchange(void) {
  PyObject *capsule = PyCapsule_New((void *)&own_table, capsule_name, NULL);
  if (!capsule) return -1;
  int status = PyObject_SetAttr((PyObject *)array_type, names.__dlpack_c_exchange_api__, capsule);
  Py_DECREF(capsule);
  return status;
}

/* ---- Others' ---- */

const exchange_table *exchange_table_of(PyObject *type) {
  /* An inherited table would bypass whatever the subclass overrides. */
  PyObject *own = PyObject_GetAttrString(type, "__dict__");
  PyObject *capsule = own ? PyObject_GetItem(own, names.__dlpack_c_exchange_api__) : NULL;
  const exchange_header *header = capsule ? PyCapsule_GetPointer(capsule, capsule_name) : NULL;
  Py_XDECREF(capsule);
  Py_XDECREF(own);
  PyErr_Clear();
  for (int hops = 0; header && header->major != NDB_DLPACK_MAJOR; hops++)
    header = hops < 16 ? header->previous : NULL;
  const exchange_table *table = (const exchange_table *)header;
  bool complete =
      table && table->managed_from_object && table->managed_to_object && table->current_work_stream;
  return complete ? table : NULL;
}

/* Whether a table that fails has called the deleter differs between versions of
 * torch. So during the call, the deleter is one that only takes note. */
static void note_deletion(ndb_versioned *managed) { managed->deleter = NULL; }

static PyObject *hand_to_table(ndb_versioned *managed, const exchange_table *table) {
  void (*deleter)(ndb_versioned *) = managed->deleter;
  managed->deleter = note_deletion;
  void *object = NULL;
  if (table->managed_to_object(managed, &object) < 0) object = NULL;
  bool kept = object && managed->deleter;
  managed->deleter = deleter;
  if (!kept) discard_export((ndb_managed){managed, true});
  return object;
}

static PyObject *through_torch_table(ndb_array *block, const exchange_table *table) {
  export_request request = {.versioned = true,
                            .ignores_read_only = true,
                            .unordered = true,
                            .device = block->tensor.device};
  ndb_versioned *managed = export_block(block, &request);
  if (!managed) return NULL;
  if (request.device.type != NDB_CPU && order_for_table(managed->manager_ctx, table) < 0) {
    discard_export((ndb_managed){managed, true});
    return NULL;
  }
  return hand_to_table(managed, table);
}

PyObject *block_to_torch(ndb_array *block) {
  static const exchange_table *table;
  static bool looked;
  if (!looked) {
    PyObject *torch = PyImport_ImportModule("torch");
    PyObject *type = torch ? PyObject_GetAttrString(torch, "Tensor") : NULL;
    Py_XDECREF(torch);
    if (!type) return NULL;
    table = exchange_table_of(type);
    looked = true;
    Py_DECREF(type);
  }
  int32_t device = block->tensor.device.type;
  if (table && (device == NDB_CPU || device == NDB_CUDA)) {
    PyObject *tensor = through_torch_table(block, table);
    if (tensor) return tensor;
    /* On a GPU, a BufferError may be the driver's. */
    bool refused = PyErr_ExceptionMatches(PyExc_RuntimeError) ||
                   (device == NDB_CPU && PyErr_ExceptionMatches(PyExc_BufferError));
    if (!refused) return NULL;
    PyErr_Clear(); /* The slow path words the refusal. */
  }
  ndb_block_retain(block);
  PyObject *array = wrap_block(block);
  PyObject *tensor = array ? call_python("ndbridge._frameworks", "to_torch", array) : NULL;
  Py_XDECREF(array);
  return tensor;
}

PyObject *array_torch(PyObject *self, PyObject *unused) {
  (void)unused;
  ndb_array *block = hold_block(self);
  PyObject *tensor = block ? block_to_torch(block) : NULL;
  release_block(block);
  return tensor;
}
