/* The road of every operator's call from Python, whoever makes it: read the arguments, ask Go for
 * the shapes of the results, have the caller's framework allocate those, and let Go fill them. */
#include "call/operator.h"

/* The state of one call. */
typedef struct operator_call {
  const operator_plan *plan;
  const manner *how;
  PyObject *const *values;
  loans held;
  /* For each type parameter: the dtype for the caller, and that in which Go computes. */
  ndb_dtype *given, *computed;
  const ndb_array **blocks; /* Of each argument that is a tensor. */
  const ndb_array *first;   /* Of the first tensor, even within another argument. */
  PyObject *first_object;
  ndb_operation operation;
} operator_call;

static const ndb_dtype float32 = {NDB_FLOAT, 32, 1};

static bool same_dtype(ndb_dtype a, ndb_dtype b) { return memcmp(&a, &b, sizeof a) == 0; }

static bool is_half(ndb_dtype dtype) {
  return same_dtype(dtype, (ndb_dtype){NDB_FLOAT, 16, 1}) ||
         same_dtype(dtype, (ndb_dtype){NDB_BFLOAT, 16, 1});
}

/* ---- Arguments ---- */

static int refuse_dtype(ndb_dtype want, ndb_dtype got) {
  PyObject *wanted = dtype_name(want), *name = wanted ? dtype_name(got) : NULL;
  if (name) PyErr_Format(PyExc_TypeError, "want %U, got %U", wanted, name);
  Py_XDECREF(wanted);
  Py_XDECREF(name);
  return -1;
}

/* The first tensor decides a type parameter. Where float32 is allowed, 16-bit floats are too, and
 * a mixture of the three counts as float32. */
static int decide(operator_call *call, int index, ndb_dtype dtype) {
  ndb_dtype *given = &call->given[index];
  if (same_dtype(*given, dtype)) return 0;
  const type_parameter *parameter = &call->plan->function->type_parameters[index];
  bool is_narrow =
      (is_half(dtype) || same_dtype(dtype, float32)) && index_of_dtype(parameter, float32) >= 0;
  if (given->lanes) {
    if (!is_narrow || !(is_half(*given) || same_dtype(*given, float32)))
      return refuse_dtype(*given, dtype);
    *given = call->computed[index] = float32;
    return 0;
  }
  *given = dtype;
  call->computed[index] = is_narrow && index_of_dtype(parameter, dtype) < 0 ? float32 : dtype;
  return require_dtype(parameter, call->computed[index]) < 0 ? -1 : 0;
}

static const value_type *type_at(const instance *chosen, int place) {
  const value_type *type = chosen->arguments->inner;
  while (place--) type = type->next;
  return type;
}

/* Takes note of the tensors that an argument has added to the loans. */
static int note_tensors(operator_call *call, int argument, size_t from, int decided) {
  for (const loan *entry = call->held.all + from; entry < call->held.all + call->held.count;
       entry++) {
    if (!entry->block || entry->is_list) continue;
    if (!call->first) call->first = entry->block, call->first_object = entry->object;
    call->blocks[argument] = entry->block;
    if (decided >= 0 && decide(call, decided, entry->block->tensor.dtype) < 0) return -1;
  }
  return 0;
}

static int put_operand(operator_call *call, const value_type *type, PyObject *value, void *place) {
  ndb_array *block = call->how->is_resolved && type->code == 'A' ? lend_resolved(value) : NULL;
  if (!block) return put_argument(type, value, place, &call->held);
  if (!keep_object(&call->held, Py_NewRef(value))) {
    return_tensor(value, block);
    return -1;
  }
  *(ndb_array **)place = call->held.all[call->held.count - 1].block = block;
  return 0;
}

/* Writes the arguments that are alike in every instance, as the first lays them out. `passed`
 * gets the value of each parameter that is an argument. */
static int read_arguments(operator_call *call, char *early, PyObject **passed) {
  const operator_plan *plan = call->plan;
  const function *f = plan->function;
  for (int i = 0; i < plan->argument_count; i++) {
    const argument_plan *argument = &plan->arguments[i];
    const value_type *type = &argument->as_tensor;
    void *ignored, *place = &ignored;
    int decided = -1;
    call->blocks[i] = NULL;
    if (argument->place >= 0) {
      passed[argument->place] = call->values[i];
      if (f->parameters[argument->place].varies) continue;
      type = type_at(f->instances, argument->place);
      place = early + type->offset;
      decided = f->parameters[argument->place].decides;
    }
    size_t before = call->held.count;
    if (put_operand(call, type, call->values[i], place) < 0 ||
        note_tensors(call, i, before, decided) < 0)
      return blame(f->title, type, &call->held);
  }
  for (const result_plan *result = plan->results; result < plan->results + plan->result_count;
       result++) {
    const ndb_array *like = result->like < 0 ? NULL : call->blocks[result->like];
    if (like && result->type_parameter >= 0 &&
        decide(call, result->type_parameter, like->tensor.dtype) < 0)
      return blame(f->title, type_at(f->instances, result->place), &call->held);
  }
  return 0;
}

static instance *choose(operator_call *call) {
  const function *f = call->plan->function;
  int index = 0;
  for (int i = 0; i < f->type_parameter_count; i++) {
    const type_parameter *parameter = &f->type_parameters[i];
    if (!call->given[i].lanes) call->given[i] = call->computed[i] = parameter->dtypes[0];
    index = index * parameter->count + index_of_dtype(parameter, call->computed[i]);
  }
  instance *chosen = &f->instances[index];
  return chosen->arguments || read_types(f, chosen) == 0 ? chosen : NULL;
}

/* ---- Results ---- */

static ndb_dtype dtype_of(const operator_call *call, const result_plan *result) {
  ndb_dtype dtype = result->dtype;
  bool is_unrounded = result->is_hidden || (result->is_saved && call->how->is_whole);
  if (result->like >= 0)
    dtype = call->blocks[result->like]->tensor.dtype;
  else if (result->type_parameter >= 0)
    dtype = (is_unrounded ? call->computed : call->given)[result->type_parameter];
  else if (!dtype.lanes)
    dtype = call->first ? call->first->tensor.dtype : float32;
  if (call->how->only_32_bits && dtype.bits == (dtype.code == NDB_COMPLEX ? 128 : 64))
    dtype.bits /= 2;
  return dtype;
}

/* beside is a tensor on the result's device, or NULL for the host. */
static PyObject *allocate_in_python(PyObject *framework, const ndb_tensor *tensor,
                                    PyObject *beside) {
  PyObject *shape = PyTuple_New(tensor->ndim), *dtype = shape ? dtype_name(tensor->dtype) : NULL;
  for (int i = 0; dtype && i < tensor->ndim; i++) {
    PyObject *length = PyLong_FromLongLong(tensor->shape[i]);
    if (!length || PyTuple_SetItem(shape, i, length) < 0) Py_CLEAR(dtype);
  }
  bool is_numpys = framework == names.numpy && !beside && tensor->dtype.code <= NDB_FLOAT;
  PyObject *result = !dtype      ? NULL
                     : is_numpys ? CALL_PYTHON("numpy", "empty", shape, dtype)
                                 : CALL_PYTHON("ndbridge._operators.results", "allocate", framework,
                                               shape, dtype, beside ? beside : Py_None);
  Py_XDECREF(shape);
  Py_XDECREF(dtype);
  return result;
}

/* Returns a result, which the loans keep, and sets the block through which Go writes it. */
static PyObject *allocate(operator_call *call, const result_plan *result, const ndb_result *item,
                          ndb_array **block) {
  const ndb_array *model = result->like < 0 ? call->first : call->blocks[result->like];
  PyObject *beside = result->like < 0 ? call->first_object : call->values[result->like];
  if (result->is_on_host || !model || model->tensor.device.type == NDB_CPU) beside = NULL;
  if (!result->is_on_host && result->like < 0 && call->held.gpu.tensor)
    beside = call->held.gpu.tensor;
  int64_t shape[NDB_MAX_DIMS];
  description described;
  described.tensor = (ndb_tensor){.device = {NDB_CPU, 0}, .dtype = item->dtype, .shape = shape};
  described.flags = 0;
  ndb_tensor *tensor = &described.tensor;
  if (result->like >= 0) {
    tensor->ndim = model->tensor.ndim, tensor->shape = model->tensor.shape;
  } else {
    for (int i = 0; i < call->how->batch_rank; i++)
      shape[tensor->ndim++] = call->operation.batch_shape[i];
    for (int i = 0; i < item->ndim; i++) shape[tensor->ndim++] = item->shape[i];
  }
  PyObject *framework = call->how->framework, *object = NULL;
  bool is_beside_gpu = beside && beside == call->held.gpu.tensor && is_torch_tensor(beside);
  if (is_beside_gpu) tensor->device = (ndb_device){NDB_CUDA, call->held.gpu.place.device};
  if (framework == names.torch && (!beside || is_beside_gpu)) object = new_torch_tensor(tensor);
  bool is_described = object && !beside && tensor->ndim <= QUICK_DIMS;
  if (!object && !PyErr_Occurred()) object = allocate_in_python(framework, tensor, beside);
  if (!keep_object(&call->held, object)) return NULL;
  *block = is_described ? lend_described(&described) : NULL;
  if (!*block) *block = borrow_for(&call->held, object, true);
  return (call->held.all[call->held.count - 1].block = *block) ? object : NULL;
}

static int learn_shapes(operator_call *call, instance *chosen, const char *arguments) {
  const operator_plan *plan = call->plan;
  shape_key key;
  key.count = 0, key.hash = 0;
  add_to_key(&key, call->how->batch_rank);
  for (int i = 0; i < plan->argument_count; i++) {
    const argument_plan *argument = &plan->arguments[i];
    const ndb_array *block = argument->kind == 't' ? call->blocks[i] : NULL;
    int64_t word = block ? block->tensor.ndim : -1;
    if (argument->kind == 'i') {
      const value_type *type = type_at(chosen, argument->place);
      memcpy(&word, arguments + type->offset, type->size);
    }
    add_to_key(&key, word);

    for (int axis = 0; block && axis < block->tensor.ndim; axis++)
      add_to_key(&key, block->tensor.shape[axis]);
  }
  ndb_result *results = call->operation.results;
  if (recall_shapes(plan->memo, &key, results, plan->result_count)) return 0;
  if (link_instance(chosen) < 0 ||
      find_shapes(&chosen->link, chosen->id, arguments, call->operation) != CALL_RETURNED)
    return -1;
  remember_shapes(plan->memo, &key, results, plan->result_count);
  return 0;
}

/* Borrows each result into `made`, but leaves NULL for those that Go will hand over. */
static int allocate_results(operator_call *call, instance *chosen, char *arguments,
                            PyObject **made) {
  const operator_plan *plan = call->plan;
  bool needs_shapes = plan->result_count > 0 && plan->results->like < 0;
  if (needs_shapes && learn_shapes(call, chosen, arguments) < 0) return -1;
  call->operation.flags |= NDB_HAS_SHAPES;
  for (int i = 0; i < plan->result_count; i++) {
    const result_plan *result = &plan->results[i];
    ndb_result *item = &call->operation.results[i];
    ndb_array **block = result->place < 0
                            ? &item->into
                            : (ndb_array **)(arguments + type_at(chosen, result->place)->offset);
    *block = NULL;
    if (result->like >= 0 && !call->blocks[result->like]) {
      made[i] = Py_None;
      continue;
    }
    item->dtype = dtype_of(call, result);
    made[i] = NULL;
    if ((result->place >= 0 || call->how->batch_rank > 0) &&
        !(made[i] = allocate(call, result, item, block)))
      return -1;
  }
  return 0;
}

static PyObject *deliver(const operator_call *call, PyObject *tensor, bool is_gos) {
  PyObject *framework = call->how->framework;
  if (Py_TYPE(tensor) != array_type || framework == Py_None) return Py_NewRef(tensor);
  if (!is_gos) return PyObject_CallMethodObjArgs(tensor, framework, NULL);
  return CALL_PYTHON("ndbridge._operators.results", "adopt", framework, tensor,
                     call->first ? call->first_object : Py_None);
}

/* `returned` is what Go's function did: None, one array, or a tuple of them. */
static PyObject *pack_results(const operator_call *call, PyObject *const *made,
                              PyObject *returned) {
  const operator_plan *plan = call->plan;
  int count = 0, packed = 0, taken = 0;
  for (int i = 0; i < plan->result_count; i++)
    count += call->how->is_whole || !plan->results[i].is_hidden;
  PyObject *tuple = count > 1 ? PyTuple_New(count) : Py_NewRef(Py_None);
  for (int i = 0; tuple && i < plan->result_count; i++) {
    PyObject *tensor = made[i]                   ? made[i]
                       : PyTuple_Check(returned) ? PyTuple_GetItem(returned, taken)
                                                 : returned;
    taken += plan->results[i].place < 0;
    if (plan->results[i].is_hidden && !call->how->is_whole) continue;
    PyObject *result = deliver(call, tensor, !made[i]);
    if (!result || count == 1) {
      Py_DECREF(tuple);
      return result;
    }
    PyTuple_SetItem(tuple, packed++, result);
  }
  return tuple;
}

/* ---- The call ---- */

/* What a call that runs later needs of the stack. */
typedef struct deferred_call {
  operator_call call;
  manner how;
  PyObject *made[];
} deferred_call;

static PyObject *pack_deferred(void *state, PyObject *returned) {
  const deferred_call *later = state;
  return pack_results(&later->call, later->made, returned);
}

static PyObject *defer(operator_call *call, instance *chosen, const void *arguments,
                       PyObject *const *made) {
  size_t count = call->plan->result_count;
  deferred_call *later = keep_memory(&call->held, 1, sizeof *later + count * sizeof *made);
  ndb_result *items = later ? keep_memory(&call->held, count, sizeof *items) : NULL;
  if (!items) return NULL;
  later->call = *call;
  later->how = *call->how;
  later->call.how = &later->how;
  later->call.operation.results = memcpy(items, call->operation.results, count * sizeof *items);
  memcpy(later->made, made, count * sizeof *made);
  call->held.is_deferred = true;
  PyObject *returned =
      run_operation(call->plan->go_self, chosen, arguments, &later->call.operation, &call->held);
  if (!returned || add_sequel(returned, pack_deferred, later)) return returned;
  PyObject *results = pack_results(call, made, returned); /* It was on a GPU, and so has run. */
  Py_DECREF(returned);
  return results;
}

static PyObject *run_chosen(operator_call *call, instance *chosen, const char *early,
                            PyObject *const *passed, bool *is_unread) {
  const operator_plan *plan = call->plan;
  uint64_t arguments[chosen->arguments->size / 8 + 1];
  if (put_other_arguments(plan->function, chosen, passed, early, (char *)arguments, &call->held) <
      0)
    return NULL;
  *is_unread = false;
  int batch_rank = call->how->batch_rank;
  if (batch_rank > 0 && (!call->first || call->first->tensor.ndim < batch_rank))
    return PyErr_Format(PyExc_ValueError, "%s: no argument has the axes of the batch",
                        plan->function->title);
  ndb_result items[plan->result_count + 1];
  call->operation = (ndb_operation){call->how->only_32_bits ? NDB_ONLY_32_BITS : 0, batch_rank,
                                    batch_rank ? call->first->tensor.shape : NULL, items};
  PyObject *made[plan->result_count + 1];
  if (allocate_results(call, chosen, (char *)arguments, made) < 0) return NULL;
  if (call->how->is_deferred) return defer(call, chosen, arguments, made);
  PyObject *returned =
      run_operation(plan->go_self, chosen, arguments, &call->operation, &call->held);
  PyObject *results = returned ? pack_results(call, made, returned) : NULL;
  Py_XDECREF(returned);
  return results;
}

PyObject *run_operator(const operator_plan *plan, PyObject *const *values, const manner *how,
                       bool *is_unread) {
  const function *f = plan->function;
  *is_unread = true;
  if (!f->instances->arguments && read_types(f, f->instances) < 0) return NULL;
  ndb_dtype given[f->type_parameter_count + 1], computed[f->type_parameter_count + 1];
  for (int i = 0; i < f->type_parameter_count; i++) given[i] = (ndb_dtype){0};
  const ndb_array *blocks[plan->argument_count + 1];
  operator_call call; /* One initializer would clear it all first, with a slow instruction. */
  call.plan = plan, call.how = how, call.values = values;
  call.given = given, call.computed = computed, call.blocks = blocks, call.first = NULL;
  begin_loans(&call.held);
  call.held.gpu.use = f->gpu_use;
  uint64_t early[f->instances->arguments->size / 8 + 1];
  PyObject *passed[f->parameter_count + 1];
  instance *chosen = read_arguments(&call, (char *)early, passed) < 0 ? NULL : choose(&call);
  PyObject *results = chosen ? run_chosen(&call, chosen, (char *)early, passed, is_unread) : NULL;
  end_loans(&call.held);
  return results;
}
