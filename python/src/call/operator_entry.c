/* An operator as a built-in function. It only decides who gets a call first: Go, if nobody else
 * has to see it; autograd, if that is all who must; and otherwise a function in Python. */
#include "call/operator.h"

/* Who calls an entry. _operators/operator.py has the same numbers. */
enum {
  WATCHES = 1,       /* Not the lowest of torch's kernels, so others may have to see the call. */
  IS_DISPATCHED = 2, /* torch's dispatcher, for which None stands for a default. */
  IS_WHOLE = 4,      /* One who wants what the backward function is given. */
  IS_SPREAD = 8,     /* The whole overload: after the values come tensors for floats, and a rank. */
};

/* The state of the module that is the built-in's self, as for a `function`. */
typedef struct entry {
  PyMethodDef definition;
  PyObject *description; /* What _go_operator got. It keeps the borrowed fields alive. */
  PyObject *general;
  int flags;
  signature *signature;
  operator_plan plan;
  /* What _serve_torch got, and its parts. Until then, torch's tensors are for `general`. */
  PyObject *torch_side, *record, *kernels, *cpu_kernel;
  PyObject *cuda_kernel;            /* A reference. */
  PyObject *dispatch, *exact_types; /* NULL if it got none. */
} entry;

/* ---- Who gets a call ---- */

typedef struct survey {
  PyObject *framework; /* Of the first tensor, or NULL. */
  torch_survey torch;
  bool has_others; /* A list or a tensor that is not torch's, which autograd would have to copy. */
  bool has_odd;    /* A value that only Python can prepare for torch. */
} survey;

static bool is_simple(PyObject *value) {
  return value == Py_None || PyFloat_CheckExact(value) || PyLong_CheckExact(value) ||
         PyBool_Check(value) || PyUnicode_CheckExact(value) || PyComplex_CheckExact(value);
}

/* Returns false for what only Python knows. */
static bool survey_item(PyObject *value, bool is_tensor, survey *s) {
  if (!is_tensor) {
    s->has_odd |= !is_simple(value);
    return true;
  }
  PyObject *framework = Py_TYPE(value) == numpy_type ? names.numpy : Py_None;
  if (Py_TYPE(value) == numpy_type || Py_TYPE(value) == array_type)
    s->has_others = true;
  else if (survey_torch(value, &s->torch))
    framework = names.torch;
  else
    return false;
  if (!s->framework) s->framework = framework;
  return true;
}

static bool survey_argument(const argument_plan *argument, PyObject *value, survey *s) {
  if (value == Py_None) return true;
  if (argument->kind == 't' || !(PyList_CheckExact(value) || PyTuple_CheckExact(value)))
    return argument->kind != 'c' && survey_item(value, argument->kind == 't', s);
  s->has_others = true;
  PyObject *items = PySequence_Tuple(value);
  bool is_known = items != NULL;
  if (!items) clear_error();
  for (Py_ssize_t i = 0; is_known && i < Py_SIZE(items); i++)
    is_known = survey_item(PyTuple_GetItem(items, i), argument->kind == 'c', s);
  Py_XDECREF(items);
  return is_known;
}

static PyObject *call_python(PyObject *callable, PyObject *const *values, Py_ssize_t count,
                             PyObject *wanted) {
  PyObject *keywords = wanted ? Py_BuildValue("{OO}", names.framework, wanted) : NULL;
  PyObject *args = wanted && !keywords ? NULL : PyTuple_New(count);
  for (int i = 0; args && i < count; i++) PyTuple_SetItem(args, i, Py_NewRef(values[i]));
  PyObject *result = args ? OUTSIDE_TURN(PyObject_Call(callable, args, keywords)) : NULL;
  Py_XDECREF(args);
  Py_XDECREF(keywords);
  return result;
}

/* Whether torch's dispatcher takes the values as they are, and means by them what Go would. */
static bool fits_schema(const entry *e, PyObject *const *values) {
  for (int i = 0; i < e->plan.argument_count; i++) {
    const argument_plan *argument = &e->plan.arguments[i];
    if (values[i] == Py_None ? !argument->is_optional || argument->kind == 'c'
                             : argument->kind != 't' && (PyObject *)Py_TYPE(values[i]) !=
                                                            PyTuple_GetItem(e->exact_types, i))
      return false;
  }
  return true;
}

/* Returns the function that must get a call on torch's tensors, or NULL if that is Go's. */
static PyObject *first_in_torch(const entry *e, const survey *s, PyObject *const *values) {
  if (!e->torch_side || s->has_odd) return e->general;
  /* The set holds only strings, so the test cannot fail. */
  if (e->flags & WATCHES &&
      (torch_is_watching(&s->torch) || PySet_Contains(e->kernels, e->cpu_kernel) ||
       (s->torch.is_on_gpu && PySet_Contains(e->kernels, e->cuda_kernel))))
    return e->dispatch && !s->torch.needs_gradient && !s->has_others && fits_schema(e, values)
               ? e->dispatch
               : e->general;
  if (!s->torch.needs_gradient) return NULL;
  return s->has_others || e->record == Py_None ? e->general : e->record;
}

/* Python cannot stop halfway through a call, so one that needs it cannot be deferred. */
static PyObject *hand_over(PyObject *callable, PyObject *const *values, Py_ssize_t count,
                           bool is_deferred) {
  return is_deferred ? Py_NewRef(Py_NotImplemented) : call_python(callable, values, count, NULL);
}

static PyObject *route(const entry *e, PyObject *const *values, Py_ssize_t count, int batch_rank,
                       bool is_deferred) {
  survey s = {.framework = e->flags & (IS_DISPATCHED | IS_SPREAD) ? names.torch : NULL};
  for (int i = 0; i < e->plan.argument_count; i++)
    if (!survey_argument(&e->plan.arguments[i], values[i], &s))
      return hand_over(e->general, values, count, is_deferred);
  bool is_torch = s.framework == names.torch, is_unread;
  PyObject *first = is_torch ? first_in_torch(e, &s, values) : NULL;
  if (first) return hand_over(first, values, count, is_deferred);
  manner how = {.framework = s.framework ? s.framework : Py_None,
                .batch_rank = batch_rank,
                .is_deferred = is_deferred,
                .is_whole = e->flags & IS_WHOLE,
                .is_resolved = !(e->flags & WATCHES)};
  PyObject *results = run_operator(&e->plan, values, &how, &is_unread);
  if (results || !is_torch || !is_unread || !PyErr_ExceptionMatches(PyExc_Exception))
    return results;
  PyErr_Clear(); /* A tensor is more than its memory, as a dual one is. torch knows what to do. */
  return hand_over(e->general, values, count, is_deferred);
}

static PyObject *route_spread(const entry *e, PyObject *const *args, Py_ssize_t nargs) {
  int count = e->plan.argument_count, overflow;
  bool is_plain = nargs > count && PyLong_CheckExact(args[nargs - 1]);
  long rank = is_plain ? PyLong_AsLongAndOverflow(args[nargs - 1], &overflow) : -1;
  for (int i = count; is_plain && i < nargs - 1; i++) is_plain = args[i] == Py_None;
  /* The dispatcher wants a tensor even for the gradient of an absent argument. */
  for (int i = 0; is_plain && i < e->plan.result_count; i++)
    is_plain = e->plan.results[i].like < 0 || args[e->plan.results[i].like] != Py_None;
  return is_plain && rank >= 0 && rank <= NDB_MAX_DIMS ? route(e, args, nargs, (int)rank, false)
                                                       : call_python(e->general, args, nargs, NULL);
}

static inline PyObject *match_and_route(const entry *e, PyObject *const *args, Py_ssize_t nargs,
                                        PyObject *kwnames, bool is_deferred) {
  int count = e->plan.argument_count;
  PyObject *values[count + 1];
  for (int i = 0; i <= count; i++) values[i] = !kwnames && i < nargs ? args[i] : NULL;
  if ((kwnames || nargs > count) && parse_arguments(e->signature, args, nargs, kwnames, values) < 0)
    return NULL;
  for (int i = 0; i < count; i++) {
    const argument_plan *argument = &e->plan.arguments[i];
    bool is_left_out =
        !values[i] || (values[i] == Py_None && e->flags & IS_DISPATCHED && !argument->is_optional);
    if (is_left_out && argument->fallback) values[i] = argument->fallback;
    if (!values[i])
      return PyErr_Format(PyExc_TypeError, "%s() is missing the argument %R",
                          e->signature->function, argument->name);
  }
  if (!given(values[count])) return route(e, values, count, 0, is_deferred);
  return is_deferred ? Py_NewRef(Py_NotImplemented)
                     : call_python(e->general, values, count, values[count]);
}

static PyObject *call(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  const entry *e = PyModule_GetState(self);
  return e->flags & IS_SPREAD ? route_spread(e, args, nargs)
                              : match_and_route(e, args, nargs, kwnames, false);
}

/* ---- Making one ---- */

static void free_entry(void *self) {
  entry *e = PyModule_GetState(self);
  PyMem_Free(e->signature);
  PyMem_Free(e->plan.arguments);
  PyMem_Free(e->plan.results);
  PyMem_Free(e->plan.memo);
  Py_XDECREF(e->description);
  Py_XDECREF(e->torch_side);
  Py_XDECREF(e->cuda_kernel);
}

static PyModuleDef holder = {PyModuleDef_HEAD_INIT, .m_name = "ndbridge._operator",
                             .m_size = sizeof(entry), .m_free = free_entry};

static int read_arguments(entry *e, const char *title, PyObject *plans) {
  int count = e->plan.argument_count = (int)PyTuple_Size(plans);
  e->plan.arguments = PyMem_Calloc(count + 1, sizeof *e->plan.arguments);
  e->signature = PyMem_Calloc(1, sizeof *e->signature + (count + 1) * sizeof(void *));
  if (!e->plan.arguments || !e->signature) return discard_result(PyErr_NoMemory());
  *e->signature = (signature){title, 0, count, count + 1};
  e->signature->keywords[count] = &names.framework;
  for (int i = 0; i < count; i++) {
    argument_plan *plan = &e->plan.arguments[i];
    e->signature->keywords[i] = &plan->name;
    if (!PyArg_ParseTuple(PyTuple_GetItem(plans, i), "UCip|O", &plan->name, &plan->kind,
                          &plan->place, &plan->is_optional, &plan->fallback))
      return -1;
    plan->as_tensor = (value_type){.code = 'A',
                                   .optional = plan->is_optional,
                                   .size = sizeof(void *),
                                   .parameter = plan->name};
  }
  return 0;
}

static int read_results(operator_plan *op, PyObject *plans) {
  op->result_count = (int)PyTuple_Size(plans);
  if (!(op->results = PyMem_Calloc(op->result_count + 1, sizeof *op->results)) ||
      !(op->memo = new_shape_memo()))
    return discard_result(PyErr_NoMemory());
  for (int i = 0; i < op->result_count; i++) {
    result_plan *plan = &op->results[i];
    PyObject *dtype;
    if (!PyArg_ParseTuple(PyTuple_GetItem(plans, i), "iiiOppp", &plan->place, &plan->like,
                          &plan->type_parameter, &dtype, &plan->is_on_host, &plan->is_hidden,
                          &plan->is_saved) ||
        parse_dtype(dtype, &plan->dtype) < 0)
      return -1;
  }
  return 0;
}

static PyObject *go_operator(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  PyObject *self = PyModule_Create(&holder);
  if (!self) return NULL;
  entry *e = PyModule_GetState(self);
  e->description = Py_NewRef(args);
  PyObject *call_go, *module, *arguments, *results, *made = NULL;
  const char *name, *doc;
  if (PyArg_ParseTuple(args, "O!OsOsO!O!i", &PyCFunction_Type, &call_go, &e->general, &name,
                       &module, &doc, &PyTuple_Type, &arguments, &PyTuple_Type, &results,
                       &e->flags) &&
      read_arguments(e, name, arguments) == 0 && read_results(&e->plan, results) == 0) {
    e->plan.go_self = PyCFunction_GetSelf(call_go);
    e->plan.function = PyModule_GetState(e->plan.go_self);
    e->definition = (PyMethodDef){name, FASTCALL(call), FASTCALL_KEYWORDS, doc};
    made = PyCFunction_NewEx(&e->definition, self, module);
  }
  Py_DECREF(self);
  return made;
}

/* ---- What Python does with one ---- */

static entry *entry_of(PyObject *built_in) {
  PyObject *self = PyCFunction_Check(built_in) ? PyCFunction_GetSelf(built_in) : NULL;
  if (self && PyModule_Check(self) && PyModule_GetDef(self) == &holder)
    return PyModule_GetState(self);
  return raise_wrong_type("want an operator", built_in);
}

static PyObject *serve_torch(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  PyObject *built_in, *record, *kernels, *cpu_kernel, *dispatch = NULL, *exact_types = NULL;
  if (!PyArg_ParseTuple(args, "OOO!U|(OO!)", &built_in, &record, &PySet_Type, &kernels, &cpu_kernel,
                        &dispatch, &PyTuple_Type, &exact_types))
    return NULL;
  entry *e = entry_of(built_in);
  if (e && !e->torch_side) {
    if (!(e->cuda_kernel = PyObject_CallMethod(cpu_kernel, "replace", "ss", "/CPU", "/CUDA")))
      return NULL;
    e->record = record, e->kernels = kernels, e->cpu_kernel = cpu_kernel;
    e->dispatch = dispatch, e->exact_types = exact_types;
    e->torch_side = Py_NewRef(args);
  }
  return e ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  PyObject *built_in, *tuple;
  manner how = {0};
  if (!PyArg_ParseTuple(args, "OO!Oipp", &built_in, &PyTuple_Type, &tuple, &how.framework,
                        &how.batch_rank, &how.is_whole, &how.only_32_bits))
    return NULL;
  const entry *e = entry_of(built_in);
  if (!e) return NULL;
  PyObject *values[e->plan.argument_count + 1];
  for (int i = 0; i < e->plan.argument_count; i++)
    if (!(values[i] = PyTuple_GetItem(tuple, i))) return NULL;
  if (how.batch_rank < 0)
    return PyErr_Format(PyExc_ValueError, "a batch cannot have %d axes", how.batch_rank);
  bool is_unread;
  return run_operator(&e->plan, values, &how, &is_unread);
}

static PyObject *prepare(PyObject *core, PyObject *const *args, Py_ssize_t nargs,
                         PyObject *kwnames) {
  TAKE_TURN();
  (void)core;
  const entry *e = entry_of(nargs > 0 ? args[0] : Py_None);
  return e ? match_and_route(e, args + 1, nargs - 1, kwnames, true) : NULL;
}

PyMethodDef operator_functions[] = {
    {"_prepare_operator", FASTCALL(prepare), FASTCALL_KEYWORDS,
     "_prepare_operator(entry, /, *args, **kwargs)\n--\n\n"
     "As _prepare, but return NotImplemented if a framework has to see the call."},
    {"_go_operator", go_operator, METH_VARARGS,
     "_go_operator(call_go, general, name, module, doc, arguments, results, flags, /)\n--\n\n"
     "Make an entry of an operator. See _operators/operator.py."},
    {"_run_operator", run, METH_VARARGS,
     "_run_operator(entry, values, framework, batch_rank, is_whole, only_32_bits, /)\n--\n\n"
     "Call Go, with no framework watching."},
    {"_serve_torch", serve_torch, METH_VARARGS,
     "_serve_torch(entry, record, kernels, cpu_kernel, dispatcher=(), /)\n--\n\n"
     "Let an entry take torch's tensors, unless the name cpu_kernel is in the set of kernels.\n"
     "A dispatcher is a function for watched calls with no gradient, and each argument's type."},
    {"_prepare_torch", prepare_torch, METH_VARARGS,
     "_prepare_torch(tensor, parameter, is_grad_enabled, autocast_keys, watching_keys, /)\n--\n\n"
     "Take what operators need of torch."},
    {0},
};
