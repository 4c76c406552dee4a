/* Python values to C and back. */
#include "runtime/runtime.h"

struct names names;
PyObject *max_version_keyword;

/* A function of ndbridge._array.names, and the answers that it has given. */
typedef struct name_cache {
  const char *name;
  PyObject *function, *answers;
} name_cache;

static name_cache dtype_codes = {.name = "dtype_code"}, dtype_names = {.name = "dtype_name"},
                  device_codes = {.name = "device_code"}, device_names = {.name = "device_name"};

int init_arguments(void) {
#define X(name) \
  if (!(names.name = PyUnicode_InternFromString(#name))) return -1;
  NDB_NAMES(X)
#undef X
  if (!(max_version_keyword = PyTuple_Pack(1, names.max_version))) return -1;
  name_cache *caches[] = {&dtype_codes, &dtype_names, &device_codes, &device_names};
  for (size_t i = 0; i < sizeof caches / sizeof *caches; i++)
    if (!(caches[i]->answers = PyDict_New())) return -1;
  return 0;
}

PyObject *peek_module(PyObject *name) { return PyDict_GetItem(PyImport_GetModuleDict(), name); }

PyObject *peek_attribute(PyObject *module, PyObject *name) {
  return module && PyModule_Check(module) ? PyDict_GetItem(PyModule_GetDict(module), name) : NULL;
}

bool derives_from(PyTypeObject *type, PyObject *module, PyObject *name) {
  PyObject *base = peek_attribute(module, name);
  return base && PyType_Check(base) && PyType_IsSubtype(type, (PyTypeObject *)base);
}

int find_python_function(PyObject **function, const char *module_name, const char *name) {
  if (*function) return 0;
  PyObject *module = PyImport_ImportModule(module_name);
  PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  if (found) *function = found;
  return found ? 0 : -1;
}

static PyObject *look_up(name_cache *cache, PyObject *question) {
  enum { MAX_ANSWERS = 256 }; /* An object that hashes by identity is a new question each time. */
  PyObject *answer = dict_value(cache->answers, question);
  if (answer) return answer;
  clear_error(); /* What has no hash is asked each time. */
  if (find_python_function(&cache->function, "ndbridge._array.names", cache->name) < 0) return NULL;
  answer = PyObject_CallFunctionObjArgs(cache->function, question, NULL);
  if (!answer) return NULL;
  if (PyDict_Size(cache->answers) >= MAX_ANSWERS) PyDict_Clear(cache->answers);
  if (PyDict_SetItem(cache->answers, question, answer) < 0) PyErr_Clear();
  return answer;
}

/* A code is a struct's bytes, read as a little-endian integer. */
static int decode(name_cache *cache, PyObject *object, void *out, size_t size) {
  if (!given(object)) return 0;
  PyObject *answer = look_up(cache, object);
  if (!answer) return -1;
  unsigned long code = PyLong_AsUnsignedLongMask(answer);
  Py_DECREF(answer);
  memcpy(out, &code, size);
  return 0;
}

static PyObject *name_of(name_cache *cache, const void *value, size_t size) {
  unsigned long code = 0;
  memcpy(&code, value, size);
  PyObject *question = PyLong_FromUnsignedLong(code);
  PyObject *name = question ? look_up(cache, question) : NULL;
  Py_XDECREF(question);
  return name;
}

int parse_dtype(PyObject *object, ndb_dtype *out) {
  return decode(&dtype_codes, object, out, sizeof *out);
}

int parse_device(PyObject *object, ndb_device *out) {
  return decode(&device_codes, object, out, sizeof *out);
}

PyObject *dtype_name(ndb_dtype dtype) { return name_of(&dtype_names, &dtype, sizeof dtype); }
PyObject *device_name(ndb_device device) { return name_of(&device_names, &device, sizeof device); }

static int find_keyword(const signature *signature, PyObject *keyword) {
  for (int i = 0; i < signature->total; i++)
    if (signature->keywords[i] && *signature->keywords[i] == keyword) return i;
  for (int i = 0; i < signature->total; i++)
    if (signature->keywords[i] && PyUnicode_Compare(*signature->keywords[i], keyword) == 0)
      return i;
  return -1;
}

int parse_arguments(const signature *signature, PyObject *const *args, Py_ssize_t nargs,
                    PyObject *kwnames, PyObject **values) {
  if (nargs > signature->positional) {
    PyErr_Format(PyExc_TypeError,
                 "%s() takes %s%d argument%s, got %zd: too many positional arguments",
                 signature->function, signature->required < signature->positional ? "at most " : "",
                 signature->positional, signature->positional == 1 ? "" : "s", nargs);
    return -1;
  }
  for (Py_ssize_t i = 0; i < nargs; i++) values[i] = args[i];
  for (Py_ssize_t i = 0, count = kwnames ? Py_SIZE(kwnames) : 0; i < count; i++) {
    PyObject *keyword = PyTuple_GetItem(kwnames, i);
    int at = find_keyword(signature, keyword);
    if (at < 0 || values[at]) {
      PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", signature->function,
                   at < 0 ? "an unexpected keyword" : "multiple values for the", keyword);
      return -1;
    }
    values[at] = args[nargs + i];
  }
  for (int i = 0; i < signature->required; i++) {
    if (values[i]) continue;
    PyErr_Format(PyExc_TypeError, "%s() is missing the argument '%V'", signature->function,
                 signature->keywords[i] ? *signature->keywords[i] : NULL, "x");
    return -1;
  }
  return 0;
}

static int parse_dim(PyObject *object, int64_t *out) {
  *out = PyLong_CheckExact(object) ? PyLong_AsSsize_t(object)
                                   : PyNumber_AsSsize_t(object, PyExc_OverflowError);
  if (*out != -1 || !PyErr_Occurred()) return 0;
  if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
    PyErr_Clear();
    PyErr_SetString(PyExc_ValueError, "a length or axis overflows 64 bits");
  }
  return -1;
}

static bool is_list_of_dims(PyObject *object) {
  return PySequence_Check(object) && !PyUnicode_Check(object) && !PyBytes_Check(object);
}

int parse_dims(PyObject *object, int64_t *dims) {
  bool is_tuple = PyTuple_CheckExact(object);
  if (!is_tuple && !is_list_of_dims(object)) {
    if (PyIndex_Check(object)) return parse_dim(object, dims) < 0 ? -1 : 1;
    raise_wrong_type("want a shape or axes: an integer, or a sequence of integers", object);
    return -1;
  }
  Py_ssize_t count = is_tuple ? Py_SIZE(object) : PySequence_Size(object);
  if (count > NDB_MAX_DIMS) {
    PyErr_Format(PyExc_ValueError, "ndim is %zd, want at most %d", count, NDB_MAX_DIMS);
    return -1;
  }
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item =
        is_tuple ? Py_NewRef(PyTuple_GetItem(object, i)) : PySequence_GetItem(object, i);
    int parsed = item ? parse_dim(item, &dims[i]) : -1;
    Py_XDECREF(item);
    if (parsed < 0) return -1;
  }
  return (int)count;
}

int parse_choice(PyObject *object, const char *name, choice *out) {
  *out = CHOICE_NONE;
  if (!given(object)) return 0;
  if (PyUnicode_Check(object)) { /* "never" would be true. */
    PyErr_Format(PyExc_TypeError, "%s must be True, False or None, got %R", name, object);
    return -1;
  }
  int truth = PyObject_IsTrue(object);
  *out = truth ? CHOICE_YES : CHOICE_NO;
  return truth < 0 ? -1 : 0;
}
