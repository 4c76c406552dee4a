/* A Go function as a built-in function of Python. */
#include "call/call.h"

int read_types(const function *f, instance *chosen) {
  PyObject *makers = PyObject_CallNoArgs(chosen->get_makers);
  if (makers && !chosen->arguments) { /* Another thread may have been quicker. */
    chosen->arguments = parse_key(chosen->key, makers, f->parameters, f->parameter_count);
    if (chosen->arguments) chosen->makers = Py_NewRef(makers);
  }
  Py_XDECREF(makers);
  return makers && chosen->arguments ? 0 : -1;
}

/* ---- The call ---- */

/* Borrows a value for each parameter, and after them the framework or NULL. */
static int match_arguments(const function *f, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames, PyObject **values) {
  memset(values, 0, (f->parameter_count + 1) * sizeof *values);
  if (parse_arguments(f->signature, args, nargs, kwnames, values) < 0) return -1;
  for (int i = f->signature->required; i < f->parameter_count; i++) {
    if (values[i] || (values[i] = f->parameters[i].fallback)) continue;
    PyErr_Format(PyExc_TypeError, "%s() is missing the argument %R", f->title,
                 f->parameters[i].name);
    return -1;
  }
  return 0;
}

/* Runs an instance whose arguments are in place. */
__attribute__((always_inline)) static inline PyObject *run_instance(
    PyObject *self, const function *f, instance *chosen, const void *arguments,
    const ndb_operation *operation, PyObject *wanted, loans *held) {
  const value_type *result_types = chosen->arguments->next;
  uint64_t results[result_types->size / 8 + 1];
  PyObject *framework =
      f->choose_framework == Py_None
          ? Py_NewRef(Py_None)
          : PyObject_CallFunctionObjArgs(f->choose_framework, wanted, first_tensor(held), NULL);
  if (!framework) return NULL;
  delivery to = {&chosen->link, framework, false, held};
  const ndb_gpu *gpu = NULL;
  bool linked = (!f->gpu_use || find_gpu(&held->gpu, &gpu) == 0) && link_instance(chosen) == 0;
  if (held->callbacks) start_callbacks(held->callbacks, self, f->title, &to);
  /* Work for a stream is queued at once, since that is what orders it. */
  if (linked && held->is_deferred && !gpu) {
    PyObject *prepared = prepare_started(self, chosen, arguments, operation, framework, held);
    Py_DECREF(framework);
    return prepared;
  }
  bool ran = linked &&
             run_function(to.link, chosen->id, arguments, results, operation, gpu) == CALL_RETURNED;
  to.failed = hand_back_loans(held) < 0;
  PyObject *result = ran ? take_results(result_types, results, &to) : NULL;
  Py_DECREF(framework);
  return held->callbacks ? finish_callbacks(held->callbacks, result_types, result) : result;
}

PyObject *run_operation(PyObject *self, instance *chosen, const void *arguments,
                        const ndb_operation *operation, loans *held) {
  return run_instance(self, PyModule_GetState(self), chosen, arguments, operation, Py_None, held);
}

static inline PyObject *call_plain(PyObject *self, const function *f, PyObject *const *values,
                                   PyObject *wanted, loans *held) {
  const value_type *types = f->instances->arguments;
  uint64_t arguments[types->size / 8 + 1];
  for (const value_type *type = types->inner; type; type = type->next) {
    if (put_argument(type, *values++, (char *)arguments + type->offset, held) == 0) continue;
    blame(f->title, type, held);
    return NULL;
  }
  return run_instance(self, f, f->instances, arguments, NULL, wanted, held);
}

static PyObject *call_generic(PyObject *self, const function *f, PyObject *const *values,
                              PyObject *wanted, loans *held) {
  uint64_t early[f->instances->arguments->size / 8 + 1];
  int index = choose_instance(f, values, (char *)early, held);
  if (index < 0) return NULL;
  instance *chosen = &f->instances[index];
  if (!chosen->arguments && read_types(f, chosen) < 0) return NULL;
  uint64_t arguments[chosen->arguments->size / 8 + 1];
  if (put_other_arguments(f, chosen, values, (char *)early, (char *)arguments, held) < 0)
    return NULL;
  return run_instance(self, f, chosen, arguments, NULL, wanted, held);
}

static PyObject *call_or_prepare(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames, bool is_deferred) {
  const function *f = PyModule_GetState(self);
  if (!f->instances->arguments && read_types(f, f->instances) < 0) return NULL;
  int count = f->parameter_count;
  PyObject *matched[count + 1], *wanted = Py_None;
  if (kwnames || nargs != count) {
    if (match_arguments(f, args, nargs, kwnames, matched) < 0) return NULL;
    args = matched;
    if (matched[count]) wanted = matched[count];
  }
  loans held;
  begin_loans(&held);
  held.is_deferred = is_deferred;
  held.gpu.use = f->gpu_use;
  PyObject *result = f->type_parameter_count ? call_generic(self, f, args, wanted, &held)
                                             : call_plain(self, f, args, wanted, &held);
  end_loans(&held);
  return result;
}

static PyObject *call(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  return call_or_prepare(self, args, nargs, kwnames, false);
}

static PyObject *prepare(PyObject *core, PyObject *const *args, Py_ssize_t nargs,
                         PyObject *kwnames) {
  TAKE_TURN();
  (void)core;
  if (nargs > 0 && PyCFunction_Check(args[0]) && PyCFunction_GetFunction(args[0]) == FASTCALL(call))
    return call_or_prepare(PyCFunction_GetSelf(args[0]), args + 1, nargs - 1, kwnames, true);
  return raise_wrong_type("want a Go function", nargs > 0 ? args[0] : Py_None);
}

/* ---- Making one ---- */

/* A function is left out of garbage collection: it lasts as long as its module would,
 * and stays whole for the finalizers that call it at exit. */
static void free_function(void *self) {
  function *f = PyModule_GetState(self);
  for (int i = 0; f->instances && i < f->instance_count; i++) {
    PyMem_Free(f->instances[i].arguments);
    Py_XDECREF(f->instances[i].makers);
  }
  PyMem_Free(f->instances);
  PyMem_Free(f->parameters);
  PyMem_Free(f->signature);
  PyMem_Free(f->type_parameters);
  Py_XDECREF(f->description);
}

static void *allocate(size_t count, size_t size) {
  void *memory = PyMem_Calloc(count, size);
  return memory ? memory : PyErr_NoMemory();
}

static int read_parameters(function *f, PyObject *descriptions) {
  int count = f->parameter_count = (int)PyTuple_Size(descriptions);
  if (!(f->parameters = allocate(count + 1, sizeof *f->parameters)) ||
      !(f->signature = allocate(1, sizeof *f->signature + (count + 1) * sizeof(void *))))
    return -1;
  *f->signature = (signature){f->title, count, count, count + (f->choose_framework != Py_None)};
  f->parameters[count].name = names.framework;
  for (int i = count; i >= 0; i--) {
    parameter *p = &f->parameters[i];
    f->signature->keywords[i] = &p->name;
    if (i < count &&
        !PyArg_ParseTuple(PyTuple_GetItem(descriptions, i), "Upppi|O", &p->name, &p->optional,
                          &p->read_only, &p->varies, &p->decides, &p->fallback))
      return -1;
    if (p->fallback) f->signature->required = i;
  }
  return 0;
}

static int read_instances(function *f, PyObject *path, PyObject *instances, PyObject *generic) {
  const char *file = path == Py_None ? stock_library->path : PyBytes_AsString(path);
  library *library = file ? library_for(file) : NULL;
  f->instance_count = (int)PyTuple_Size(instances);
  f->type_parameter_count = (int)PyTuple_Size(generic);
  if (!library || !(f->instances = allocate(f->instance_count, sizeof *f->instances)) ||
      !(f->type_parameters = allocate(f->type_parameter_count, sizeof *f->type_parameters)))
    return -1;
  for (int i = 0; i < f->instance_count; i++) {
    instance *each = &f->instances[i];
    each->link.library = library;
    if (!PyArg_ParseTuple(PyTuple_GetItem(instances, i), "sO", &each->key, &each->get_makers))
      return -1;
  }
  for (int i = 0; i < f->type_parameter_count; i++)
    if (read_type_parameter(PyTuple_GetItem(generic, i), &f->type_parameters[i]) < 0) return -1;
  return 0;
}

static PyObject *go_function(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  static PyModuleDef holder = {PyModuleDef_HEAD_INIT, .m_name = "ndbridge._function",
                               .m_size = sizeof(function), .m_free = free_function};
  PyObject *self = PyModule_Create(&holder);
  if (!self) return NULL;
  function *f = PyModule_GetState(self);
  f->description = Py_NewRef(args);
  PyObject *path, *module, *parameters, *instances, *generic, *result = NULL;
  const char *doc;
  if (PyArg_ParseTuple(args, "OsOsO!O!O!Oi", &path, &f->title, &module, &doc, &PyTuple_Type,
                       &parameters, &PyTuple_Type, &instances, &PyTuple_Type, &generic,
                       &f->choose_framework, &f->gpu_use) &&
      read_parameters(f, parameters) == 0 && read_instances(f, path, instances, generic) == 0) {
    f->definition = (PyMethodDef){f->title, FASTCALL(call), FASTCALL_KEYWORDS, doc};
    result = PyCFunction_NewEx(&f->definition, self, module);
  }
  Py_DECREF(self);
  return result;
}

PyMethodDef call_functions[] = {
    {"_go_function", go_function, METH_VARARGS,
     "_go_function(path, name, module, doc, parameters, instances, type_parameters, "
     "choose_framework, gpu_use, /)\n--\n\nMake a function that calls Go. See "
     "_calls/libraries.py."},
    {"_prepare", FASTCALL(prepare), FASTCALL_KEYWORDS,
     "_prepare(function, /, *args, **kwargs)\n--\n\nConvert the arguments of a call that will be "
     "started. One on a GPU is made at once, and its result returned."},
    {0},
};
