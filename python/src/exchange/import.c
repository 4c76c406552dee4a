/* The consumer's side of DLPack. */
#include "exchange/exchange.h"

static PyObject *max_version, *no_arguments;

int init_import(void) {
  max_version = Py_BuildValue("ii", NDB_DLPACK_MAJOR, NDB_DLPACK_MINOR);
  no_arguments = PyTuple_New(0);
  return max_version && no_arguments ? 0 : -1;
}

ndb_array *import_managed(ndb_managed managed) {
  static const uint64_t legacy_flags = NDB_FLAG_READ_ONLY | NDB_FLAG_FROM_LEGACY;
  ndb_array *block;
  ndb_status status = ndb_block_import(managed, legacy_flags, release_python_import, &block);
  if (status) return raise_status(status, ndb_error_message());
  if (managed.versioned || block->flags & NDB_FLAG_READ_ONLY) return block;
  return relabel_block(block, block->tensor.dtype, block->flags | legacy_flags); /* Our own. */
}

/* A block, and what its producer has already done. */
typedef struct imported {
  ndb_array *block;
  bool copied;
} imported;

static imported from_versioned(ndb_versioned *managed) {
  bool copied = managed->major == NDB_DLPACK_MAJOR && managed->flags & NDB_FLAG_IS_COPIED;
  return (imported){import_managed((ndb_managed){managed, true}), copied};
}

static imported from_capsule(PyObject *capsule) {
  if (!PyCapsule_CheckExact(capsule))
    return (imported){raise_wrong_type("want a capsule from __dlpack__", capsule), false};
  const char *name = PyCapsule_GetName(capsule);
  bool versioned = name && strcmp(name, versioned_capsule_name) == 0;
  if (!versioned && (!name || strcmp(name, legacy_capsule_name) != 0)) {
    bool used = name && strncmp(name, "used_dltensor", 13) == 0;
    PyErr_Format(PyExc_BufferError, "the capsule named '%s' %s", name ? name : "",
                 used ? "has already been consumed" : "is not a DLPack tensor");
    return (imported){0};
  }
  void *managed = PyCapsule_GetPointer(capsule, name);
  /* Ownership moves here: from now on each path calls the deleter, or keeps the block. */
  PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
  ndb_tensor *tensor =
      versioned ? &((ndb_versioned *)managed)->tensor : &((ndb_legacy *)managed)->tensor;
  bool is_readable = !versioned || ((ndb_versioned *)managed)->major == NDB_DLPACK_MAJOR;
  if (is_readable && tensor->device.type != NDB_CPU) restore_negative_strides(tensor);
  if (versioned) return from_versioned(managed);
  return (imported){import_managed((ndb_managed){managed, false}), false};
}

/* Takes the result of __dlpack__, which may be NULL. */
static imported from_result(PyObject *capsule) {
  if (!capsule) return (imported){0};
  imported result = from_capsule(capsule);
  if (result.block)
    Py_DECREF(capsule);
  else
    KEEPING_EXCEPTION(Py_DECREF(capsule)); /* Not every capsule's destructor keeps it. */
  return result;
}

static inline imported ordered(imported result, const exchange_table *table,
                               const import_request *request) {
  int32_t device = result.block ? result.block->tensor.device.type : NDB_CPU;
  if (device != NDB_CPU && !(device == NDB_CUDA && request->is_unordered))
    result.block = order_import(result.block, table);
  return result;
}

static inline imported with_storage(imported result, PyObject *tensor, const producer *producer) {
  if (!result.block || producer->kind != PRODUCER_TORCH ||
      check_has_storage(tensor, &result.block->tensor) == 0)
    return result;
  release_block(result.block);
  return (imported){0};
}

/* An object that does not say is taken to be on the CPU. */
static int device_of(PyObject *tensor, ndb_device *out) {
  *out = (ndb_device){NDB_CPU, 0};
  if (!PyObject_HasAttr(tensor, names.__dlpack_device__)) return 0;
  PyObject *pair = PyObject_CallMethodObjArgs(tensor, names.__dlpack_device__, NULL);
  int parsed = pair && PyArg_Parse(pair, "(ii)", &out->type, &out->id);
  Py_XDECREF(pair);
  return parsed ? 0 : -1;
}

/* Adds the keywords that came with DLPack 1.0. */
static int add_new_keywords(PyObject *keywords, const import_request *request, bool we_copy) {
  if (PyDict_SetItem(keywords, names.max_version, max_version) < 0) return -1;
  if (we_copy) return 0;
  if (request->copy != CHOICE_NONE &&
      PyDict_SetItem(keywords, names.copy, request->copy == CHOICE_YES ? Py_True : Py_False) < 0)
    return -1;
  /* Any producer can copy to the CPU, even from a device that we cannot read. */
  if (!request->device || !same_device(*request->device, (ndb_device){NDB_CPU, 0})) return 0;
  PyObject *cpu = Py_BuildValue("ii", NDB_CPU, 0);
  int status = cpu ? PyDict_SetItem(keywords, names.dl_device, cpu) : -1;
  Py_XDECREF(cpu);
  if (status == 0 && PyDict_Contains(keywords, names.stream))
    status = PyDict_DelItem(keywords, names.stream);
  return status;
}

static imported from_method(PyObject *tensor, PyObject *method, const import_request *request) {
  ndb_device device;
  import_order order = {0};
  if (device_of(tensor, &device) < 0 ||
      (device.type != NDB_CPU && begin_import(tensor, device, request->is_unordered, &order) < 0))
    return (imported){0};
  /* We copy what we can: CuPy 14.2 refuses to, and torch 2.16 queues its copy after the point
   * that the stream waits for. */
  bool we_copy = order.can_copy && (request->copy == CHOICE_YES ||
                                    (request->copy == CHOICE_NONE && device.type == NDB_CUDA));
  PyObject *old =
      order.stream ? Py_BuildValue("{OL}", names.stream, (long long)order.stream) : PyDict_New();
  PyObject *new = old ? PyDict_Copy(old) : NULL, *capsule = NULL;
  if (new && add_new_keywords(new, request, we_copy) == 0) {
    capsule = OUTSIDE_TURN(PyObject_Call(method, no_arguments, new));
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
      PyErr_Clear();
      capsule = OUTSIDE_TURN(PyObject_Call(method, no_arguments, old));
    }
  }
  end_import(&order);
  Py_XDECREF(new);
  Py_XDECREF(old);
  return from_result(capsule);
}

static inline imported from_table(PyObject *tensor, const producer *producer,
                                  const import_request *request) {
  const exchange_table *table = producer->table;
  ndb_versioned *managed = NULL;
  if (table->managed_from_object(tensor, &managed) < 0 || !managed) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return (imported){0};
  }
  imported result = from_versioned(managed);
  /* A table orders nothing, and on ROCm only the producer can. */
  if (result.block && result.block->tensor.device.type == NDB_ROCM) {
    release_block(result.block);
    return (imported){0};
  }
  return ordered(with_storage(result, tensor, producer), table, request);
}

/* The quick routes. They return no block and no exception to ask for the general one,
 * in which the producer words its own refusals. */
static inline imported from_known_type(PyObject *tensor, const producer *producer,
                                       const import_request *request) {
  if (producer->table) return from_table(tensor, producer, request);
  if (!producer->host_dlpack) return (imported){0};
  imported result =
      from_result(producer->host_dlpack(tensor, &max_version, 0, max_version_keyword));
  if (!result.block && PyErr_ExceptionMatches(PyExc_TypeError)) PyErr_Clear();
  if (!result.block || ndb_device_is_host(result.block->tensor.device)) return result;
  producer_leaves_host(tensor); /* It needed a stream. */
  release_block(result.block);
  return (imported){0};
}

/* Such a block needs no copy by its producer, which torch 2.16 makes only on its current GPU. */
static bool is_on_our_gpu(const ndb_array *block) {
  return block && block->tensor.device.type == NDB_CUDA && block->fence;
}

/* Returns no block and no exception if the object has nothing to do with DLPack. */
static imported from_protocol(PyObject *object, producer producer, const import_request *request) {
  bool as_it_is = request->copy != CHOICE_YES && !request->device;
  if (as_it_is || producer.table) {
    imported result = from_known_type(object, &producer, request);
    if (as_it_is ? result.block != NULL : is_on_our_gpu(result.block)) return result;
    if (PyErr_Occurred()) return result;
    release_block(result.block);
  }
  PyObject *method = PyObject_GetAttr(object, names.__dlpack__);
  if (!method) {
    if (PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
    return (imported){0};
  }
  imported result = from_method(object, method, request);
  Py_DECREF(method);
  return ordered(with_storage(result, object, &producer), NULL, request);
}

/* access is some of READ_ONLY and FROM_LEGACY. */
static imported with_access(imported result, uint64_t access) {
  ndb_array *block = result.block;
  if (!block || result.copied) return result;
  uint64_t others = block->flags & ~(NDB_FLAG_READ_ONLY | NDB_FLAG_FROM_LEGACY);
  return (imported){relabel_block(block, block->tensor.dtype, others | access), false};
}

/* NumPy before 2.1 refuses to export a read-only array, but has a buffer for it. */
static imported from_read_only_numpy(PyObject *array) {
  PyObject *refusal = take_exception(), *text = PyObject_Str(refusal);
  const char *words = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  imported result = {words && strstr(words, "readonly") ? import_buffer(array) : NULL, false};
  Py_XDECREF(text);
  if (result.block || PyErr_ExceptionMatches(PyExc_BufferError))
    Py_DECREF(refusal);
  else
    restore_exception(refusal);
  return result;
}

/* Whether a tensor may be written is a fact about its library, which a capsule may not tell. */
static imported from_producer(PyObject *object, producer producer, const import_request *request) {
  imported result = from_protocol(object, producer, request);
  if (is_numpy_array(object) && numpy_is_read_only(object)) {
    if (!result.block && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_BufferError))
      result = from_read_only_numpy(object);
    return with_access(result, NDB_FLAG_READ_ONLY);
  }
  if (!result.block) return result;
  if (producer.mutability == IMMUTABLE)
    return with_access(result, NDB_FLAG_READ_ONLY | NDB_FLAG_FROM_LEGACY);
  bool is_untold = result.block->flags & NDB_FLAG_FROM_LEGACY;
  return is_untold && producer.mutability == MUTABLE ? with_access(result, 0) : result;
}

/* Takes an answer from _frameworks, and raises it if it is a string. NULL passes through. */
static PyObject *unless_refused(PyObject *answer) {
  if (!answer || !PyUnicode_Check(answer)) return answer;
  PyErr_SetObject(PyExc_BufferError, answer);
  Py_DECREF(answer);
  return NULL;
}

/* For an object that may mean more than its bytes say. Its framework's module refuses it, passes
 * it, or gives a stand-in that may only be read. */
static imported from_prepared(PyObject *object, const import_request *request) {
  PyObject *is_input = request->is_input ? Py_True : Py_False;
  PyObject *tensor =
      unless_refused(CALL_PYTHON("ndbridge._frameworks", "prepare", object, is_input));
  if (!tensor) return (imported){0};
  imported result = from_producer(tensor, producer_of(tensor), request);
  if (tensor != object) result = with_access(result, NDB_FLAG_READ_ONLY);
  KEEPING_EXCEPTION(Py_DECREF(tensor));
  return result;
}

/* torch's error may describe only a symptom, as under vmap. Ours then replaces it. */
static void name_the_cause(PyObject *tensor) {
  if (!PyErr_Occurred() || !PyErr_ExceptionMatches(PyExc_Exception) ||
      PyErr_ExceptionMatches(PyExc_MemoryError))
    return;
  PyObject *symptom = take_exception();
  PyObject *cause = CALL_PYTHON("ndbridge._frameworks.torch", "cause_of", tensor, symptom);
  if (discard_result(unless_refused(cause)) == 0)
    restore_exception(symptom);
  else
    Py_XDECREF(symptom);
}

static inline imported from_dlpack_object(PyObject *object, const import_request *request) {
  if (Py_TYPE(object) == array_type) return (imported){hold_block(object), false};
  if (PyCapsule_CheckExact(object)) {
    imported result = from_capsule(object);
    return (imported){order_capsule(result.block), result.copied};
  }
  producer producer = producer_of(object);
  bool may_mean_more = producer.kind == PRODUCER_MASKED ||
                       (producer.kind == PRODUCER_TIME && request->any_protocol) ||
                       (producer.kind == PRODUCER_TORCH && !is_plain_torch_tensor(object));
  imported result =
      may_mean_more ? from_prepared(object, request) : from_producer(object, producer, request);
  if (!result.block && producer.kind == PRODUCER_TORCH) name_the_cause(object);
  return result;
}

/* What asarray tries when DLPack is missing, or has refused with the pending exception. */
static ndb_array *from_other_protocols(PyObject *object) {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_BufferError)) return NULL;
  PyObject *refusal = take_exception();
  if (!refusal && PyObject_CheckBuffer(object)) {
    ndb_array *block = import_buffer(object);
    /* A scalar of ml_dtypes has a buffer, but no format. */
    if (block || !PyErr_ExceptionMatches(PyExc_TypeError)) return block;
    refusal = take_exception();
  }
  /* torch 2.16's __cuda_array_interface__ would hand over the very tensors that were refused. */
  PyObject *array = refusal && producer_of(object).kind == PRODUCER_TORCH
                        ? Py_NewRef(Py_None)
                        : CALL_PYTHON("ndbridge._frameworks", "adopt", object);
  ndb_array *block = array && array != Py_None ? hold_block(array) : NULL;
  if (array == Py_None)
    restore_exception(refusal);
  else
    Py_XDECREF(refusal);
  Py_XDECREF(array);
  return block;
}

static ndb_array *refuse(ndb_array *block, const char *message) {
  release_block(block);
  PyErr_SetString(PyExc_BufferError, message);
  return NULL;
}

/* Enforces the request, whatever the producer made of it. */
static ndb_array *enforce_request(PyObject *object, imported result,
                                  const import_request *request) {
  ndb_array *block = result.block;
  bool moves = request->device && !same_device(*request->device, block->tensor.device);
  if (request->copy == CHOICE_NO && (moves || result.copied))
    return refuse(block, moves ? "copy=False, but the tensor is on another device"
                               : "copy=False, but the producer made a copy");
  if (moves ||
      (request->copy == CHOICE_YES && (!result.copied || block->flags & NDB_FLAG_READ_ONLY))) {
    block = copy_block(block, moves ? *request->device : block->tensor.device);
    if (block && order_hand_back(object, result.block) < 0) {
      release_block(block);
      block = NULL;
    }
    release_block(result.block);
  }
  if (!block || request->writable == CHOICE_NONE) return block;
  uint64_t flags = block->flags & NDB_FLAG_SUB_BYTE_PADDED;
  if (request->writable == CHOICE_NO)
    flags |= NDB_FLAG_READ_ONLY;
  else if (block->flags & NDB_FLAG_READ_ONLY && !(block->flags & NDB_FLAG_FROM_LEGACY))
    return refuse(block, "writable=True, but the tensor is read-only: add copy=True");
  return relabel_block(block, block->tensor.dtype, flags);
}

/* Takes the block. NULL passes through. */
static inline ndb_array *kept(PyObject *object, ndb_array *block) {
  if (!block || keep_import(object, block) == 0) return block;
  release_block(block);
  return NULL;
}

ndb_array *import_object(PyObject *object, const import_request *request) {
  bool may_be_quick = !request->is_loan && request->copy != CHOICE_YES && !request->device;
  ndb_array *block = may_be_quick ? borrow_quickly(object, false) : NULL;
  if (block) {
    block = kept(object, block);
    return block ? enforce_request(object, (imported){block, false}, request) : NULL;
  }
  /* Finding that an object has no __dlpack__ would take longer than importing its buffer. */
  bool is_plain_buffer =
      PyMemoryView_Check(object) || PyBytes_CheckExact(object) || PyByteArray_CheckExact(object);
  imported result = is_plain_buffer ? (imported){NULL, false} : from_dlpack_object(object, request);
  if (!result.block && request->any_protocol) result.block = from_other_protocols(object);
  if (result.block) {
    block = enforce_request(object, result, request);
    return request->is_loan || result.copied ? block : kept(object, block);
  }
  if (PyErr_Occurred()) return NULL;
  if (request->any_protocol) return raise_wrong_type("want a tensor or a buffer", object);
  return raise_wrong_type_as(
      PyExc_AttributeError,
      "want an object with __dlpack__ or a capsule (asarray also takes buffers)", object);
}
