/* The usual call of an operator: plain NumPy arrays or torch tensors in host memory.
 *
 * It allocates the declared results, and passes them to the Go function's own built-in, which
 * checks everything. It refuses nothing itself: all that is unusual or wrong goes to a function
 * in Python. _quick_operator.py writes the plan that it follows. */
#include "call/call.h"

/* A step of the program that leaves a result's shape on a stack. */
typedef struct step {
  int64_t code, a, b, c;
} step;

enum {
  NUMBER,  /* a */
  AXIS,    /* Axis b of argument a; from the end if negative. */
  AXES,    /* The axes of argument a, but for the first b and the last c. */
  INTEGER, /* Argument a. */
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  REMAINDER,
  LESSER,
  GREATER
};

typedef struct argument_plan {
  PyObject *name, *fallback;
  int kind;      /* 'i' for a tensor that Go reads, 'o' for one that it writes, or '-'. */
  int may_widen; /* Whether 16-bit floats are for Python to see. */
  int place;     /* Among the Go function's parameters, or -1. */
} argument_plan;

typedef struct result_plan {
  int place;
  int dtype_giver; /* An argument, or -1 for the first tensor. Unused if dtype has lanes. */
  ndb_dtype dtype;
  const step *steps;
  Py_ssize_t step_count;
} result_plan;

/* The state of the module that is the built-in's self, as for a `function`. */
typedef struct operator_plan {
  PyMethodDef definition;
  PyObject *description; /* What _go_operator got. It keeps the borrowed fields alive. */
  PyObject *go_self, *general;
  keyword_method *call_go;
  int argument_count, result_count, parameter_count;
  int is_kernel;
  signature *signature;
  argument_plan *arguments;
  result_plan *results; /* NULL if every call is Python's. */
} operator_plan;

/* What the quick way knows of a tensor argument. ndim is -1 for any other. */
typedef struct known {
  int ndim;
  ndb_dtype dtype;
  int64_t shape[QUICK_DIMS];
} known;

/* ---- Shapes ---- */

static bool compute(int64_t code, int64_t *a, int64_t b) {
  switch (code) {
    case ADD:
      return !__builtin_add_overflow(*a, b, a);
    case SUBTRACT:
      return !__builtin_sub_overflow(*a, b, a);
    case MULTIPLY:
      return !__builtin_mul_overflow(*a, b, a);
    case LESSER:
    case GREATER:
      if ((b < *a) == (code == LESSER)) *a = b;
      return true;
    default:
      if (*a < 0 || b <= 0) return false; /* C would round another way. */
      *a = code == DIVIDE ? *a / b : *a % b;
      return true;
  }
}

/* Returns the number of axes, or -1. */
static int shape_of(const result_plan *result, PyObject *const *values, const known *tensors,
                    int64_t *stack) {
  int top = 0, overflow = 0;
  for (const step *s = result->steps; s < result->steps + result->step_count; s++) {
    if (top + QUICK_DIMS > NDB_MAX_DIMS) return -1;
    if (s->code == NUMBER) {
      stack[top++] = s->a;
    } else if (s->code == AXIS) {
      int64_t ndim = tensors[s->a].ndim, axis = s->b < 0 ? ndim + s->b : s->b;
      if (axis < 0 || axis >= ndim) return -1;
      stack[top++] = tensors[s->a].shape[axis];
    } else if (s->code == AXES) {
      if (tensors[s->a].ndim < s->b + s->c) return -1;
      for (int64_t axis = s->b; axis < tensors[s->a].ndim - s->c; axis++)
        stack[top++] = tensors[s->a].shape[axis];
    } else if (s->code == INTEGER) {
      if (!PyLong_CheckExact(values[s->a])) return -1;
      stack[top++] = PyLong_AsLongLongAndOverflow(values[s->a], &overflow);
      if (overflow) return -1;
    } else {
      top--;
      if (!compute(s->code, &stack[top - 1], stack[top])) return -1;
    }
  }
  return top;
}

/* ---- Results. These return NULL, perhaps with an exception, to ask for Python. ---- */

static PyObject *new_numpy_zeros(int ndim, const int64_t *shape, ndb_dtype dtype) {
  PyObject *axes = PyTuple_New(ndim), *name = axes ? dtype_name(dtype) : NULL;
  for (int i = 0; name && i < ndim; i++) {
    PyObject *length = PyLong_FromLongLong(shape[i]);
    if (!length || PyTuple_SetItem(axes, i, length) < 0) Py_CLEAR(name);
  }
  PyObject *array = name ? CALL_PYTHON("numpy", "zeros", axes, name) : NULL;
  Py_XDECREF(axes);
  Py_XDECREF(name);
  return array;
}

static PyObject *new_torch_zeros(int ndim, const int64_t *shape, ndb_dtype dtype, int64_t size) {
  enum { BRIEF_BYTES = 1 << 16 };
  void *data;
  PyObject *tensor = new_torch_tensor(ndim, shape, dtype, &data);
  if (!tensor) return NULL;
  PyThreadState *thread = size > BRIEF_BYTES ? PyEval_SaveThread() : NULL;
  memset(data, 0, size);
  if (thread) PyEval_RestoreThread(thread);
  return tensor;
}

static PyObject *new_result(const result_plan *result, PyObject *const *values,
                            const known *tensors, int first) {
  const known *giver = &tensors[result->dtype_giver < 0 ? first : result->dtype_giver];
  int64_t shape[NDB_MAX_DIMS];
  int ndim = giver->ndim < 0 ? -1 : shape_of(result, values, tensors, shape);
  if (ndim < 0) return NULL;
  ndb_dtype dtype = result->dtype.lanes ? result->dtype : giver->dtype;
  int64_t size = dtype.bits / 8;
  for (int i = 0; i < ndim; i++)
    if (shape[i] <= 0 || __builtin_mul_overflow(size, shape[i], &size)) return NULL;
  return Py_TYPE(values[first]) == numpy_type ? new_numpy_zeros(ndim, shape, dtype)
                                              : new_torch_zeros(ndim, shape, dtype, size);
}

/* ---- The call ---- */

/* Returns the position of the first tensor, or -1 to ask for Python. */
static int read_tensors(const operator_plan *op, PyObject *const *values, known *tensors) {
  int first = -1;
  for (int i = 0; i < op->argument_count; i++) {
    tensors[i].ndim = -1;
    if (op->arguments[i].kind == '-' || values[i] == Py_None) continue;
    bool is_numpy = Py_TYPE(values[i]) == numpy_type;
    if (first < 0) {
      first = i;
      if (!is_numpy && !op->is_kernel && torch_is_watching()) return -1;
    }
    description described;
    if (is_numpy != (Py_TYPE(values[first]) == numpy_type) ||
        !(is_numpy ? describe_numpy(values[i], &described)
                   : describe_torch(values[i], op->arguments[i].kind == 'i', &described)))
      return -1;
    const ndb_tensor *tensor = &described.tensor;
    bool is_half = tensor->dtype.bits == 16 && tensor->dtype.code >= NDB_FLOAT;
    /* One with no memory may stand for another. */
    if (!tensor->data || (is_half && op->arguments[i].may_widen)) return -1;
    tensors[i].ndim = tensor->ndim;
    tensors[i].dtype = tensor->dtype;
    for (int axis = 0; axis < tensor->ndim; axis++) tensors[i].shape[axis] = tensor->shape[axis];
  }
  return first;
}

static PyObject *pack_results(const operator_plan *op, PyObject *const *passed) {
  if (op->result_count < 2)
    return Py_NewRef(op->result_count ? passed[op->results->place] : Py_None);
  PyObject *tuple = PyTuple_New(op->result_count);
  for (int i = 0; tuple && i < op->result_count; i++)
    PyTuple_SetItem(tuple, i, Py_NewRef(passed[op->results[i].place]));
  return tuple;
}

/* Returns false to ask for Python. Otherwise *out is the outcome of the call. */
static bool call_quickly(const operator_plan *op, PyObject *const *values, PyObject **out) {
  known tensors[op->argument_count + 1];
  int first = read_tensors(op, values, tensors), made = 0;
  if (first < 0) return false;
  PyObject *passed[op->parameter_count];
  for (; made < op->result_count; made++) {
    const result_plan *result = &op->results[made];
    if (!(passed[result->place] = new_result(result, values, tensors, first))) break;
  }
  bool is_ready = made == op->result_count;
  if (is_ready) {
    for (int i = 0; i < op->argument_count; i++)
      if (op->arguments[i].place >= 0) passed[op->arguments[i].place] = values[i];
    int status = discard_result(op->call_go(op->go_self, passed, op->parameter_count, NULL));
    *out = status < 0 ? NULL : pack_results(op, passed);
  } else if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
    *out = NULL; /* An interrupt would not happen again. */
    is_ready = true;
  } else {
    PyErr_Clear();
  }
  while (made--) Py_DECREF(passed[op->results[made].place]);
  return is_ready;
}

static PyObject *call_python(const operator_plan *op, PyObject *const *values, PyObject *wanted) {
  PyObject *keywords = wanted ? Py_BuildValue("{OO}", names.framework, wanted) : NULL;
  PyObject *args = wanted && !keywords ? NULL : PyTuple_New(op->argument_count);
  for (int i = 0; args && i < op->argument_count; i++)
    PyTuple_SetItem(args, i, Py_NewRef(values[i]));
  PyObject *result = args ? OUTSIDE_TURN(PyObject_Call(op->general, args, keywords)) : NULL;
  Py_XDECREF(args);
  Py_XDECREF(keywords);
  return result;
}

static PyObject *call(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  const operator_plan *op = PyModule_GetState(self);
  int count = op->argument_count;
  PyObject *matched[count + 1], *wanted = NULL, *result;
  if (kwnames || nargs != count) {
    memset(matched, 0, sizeof matched);
    if (parse_arguments(op->signature, args, nargs, kwnames, matched) < 0) return NULL;
    for (int i = 0; i < count; i++)
      if (!matched[i] && !(matched[i] = op->arguments[i].fallback))
        return PyErr_Format(PyExc_TypeError, "%s() is missing the argument %R",
                            op->signature->function, op->arguments[i].name);
    args = matched;
    if (given(matched[count])) wanted = matched[count];
  }
  if (!wanted && op->results && call_quickly(op, args, &result)) return result;
  return call_python(op, args, wanted);
}

/* ---- Making one ---- */

static void free_operator(void *self) {
  operator_plan *op = PyModule_GetState(self);
  PyMem_Free(op->signature);
  PyMem_Free(op->arguments);
  PyMem_Free(op->results);
  Py_XDECREF(op->description);
}

static int read_arguments(operator_plan *op, const char *title, PyObject *plans) {
  int count = op->argument_count = (int)PyTuple_Size(plans);
  op->arguments = PyMem_Calloc(count + 1, sizeof *op->arguments);
  op->signature = PyMem_Calloc(1, sizeof *op->signature + (count + 1) * sizeof(void *));
  if (!op->arguments || !op->signature) return discard_result(PyErr_NoMemory());
  *op->signature = (signature){title, 0, count, count + 1};
  op->signature->keywords[count] = &names.framework;
  for (int i = 0; i < count; i++) {
    argument_plan *plan = &op->arguments[i];
    op->signature->keywords[i] = &plan->name;
    if (!PyArg_ParseTuple(PyTuple_GetItem(plans, i), "UCpi|O", &plan->name, &plan->kind,
                          &plan->may_widen, &plan->place, &plan->fallback))
      return -1;
    op->parameter_count += plan->place >= 0;
    if (!plan->fallback && op->signature->required == i) op->signature->required++;
  }
  return 0;
}

static int read_results(operator_plan *op, PyObject *plans) {
  if (plans == Py_None) return 0;
  op->parameter_count += op->result_count = (int)PyTuple_Size(plans);
  if (!(op->results = PyMem_Calloc(op->result_count + 1, sizeof *op->results)))
    return discard_result(PyErr_NoMemory());
  for (int i = 0; i < op->result_count; i++) {
    result_plan *plan = &op->results[i];
    PyObject *dtype;
    if (!PyArg_ParseTuple(PyTuple_GetItem(plans, i), "iOy#", &plan->place, &dtype, &plan->steps,
                          &plan->step_count))
      return -1;
    plan->step_count /= sizeof(step);
    plan->dtype_giver = PyLong_Check(dtype) ? (int)PyLong_AsLong(dtype) : -1;
    if (!PyLong_Check(dtype) && parse_dtype(dtype, &plan->dtype) < 0) return -1;
  }
  return 0;
}

static PyObject *go_operator(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  static PyModuleDef holder = {PyModuleDef_HEAD_INIT, .m_name = "ndbridge._operator",
                               .m_size = sizeof(operator_plan), .m_free = free_operator};
  PyObject *self = PyModule_Create(&holder);
  if (!self) return NULL;
  operator_plan *op = PyModule_GetState(self);
  op->description = Py_NewRef(args);
  PyObject *call_go, *module, *arguments, *results, *made = NULL;
  const char *title, *doc;
  if (PyArg_ParseTuple(args, "O!OsOsO!Op", &PyCFunction_Type, &call_go, &op->general, &title,
                       &module, &doc, &PyTuple_Type, &arguments, &results, &op->is_kernel) &&
      read_arguments(op, title, arguments) == 0 && read_results(op, results) == 0) {
    op->go_self = PyCFunction_GetSelf(call_go);
    op->call_go = (keyword_method *)(void (*)(void))PyCFunction_GetFunction(call_go);
    op->definition = (PyMethodDef){title, FASTCALL(call), FASTCALL_KEYWORDS, doc};
    made = PyCFunction_NewEx(&op->definition, self, module);
  }
  Py_DECREF(self);
  return made;
}

PyMethodDef operator_functions[] = {
    {"_go_operator", go_operator, METH_VARARGS,
     "_go_operator(call_go, general, name, module, doc, arguments, results, is_kernel, /)\n--\n\n"
     "Make a function that allocates declared results. See _quick_operator.py."},
    {"_prepare_torch_results", prepare_torch_results, METH_O,
     "_prepare_torch_results(keys, /)\n--\n\n"
     "Find what allocates torch's tensors, and take the dispatch keys that must see a call."},
    {0},
};
