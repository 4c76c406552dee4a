/* Steers memory in every Go library, and in those that start later or after a fork. */
#include "memory.h"

#include <pthread.h>

#include "private/memory.h"

/* Calls a function of a running library. Yields its status, with an exception set
 * on failure. The GIL is kept, so that settings reach all libraries in one order. */
#define CALL_LIBRARY(lib, function, ...)                              \
  __extension__({                                                     \
    __typeof__(function) *call_ = library_symbol(lib, #function);     \
    begin_go();                                                       \
    ndb_status status_ = call_ ? call_(__VA_ARGS__) : NDB_ERR_FAILED; \
    if (call_ && status_) raise_status(status_, (lib)->last_error()); \
    end_go();                                                         \
    status_;                                                          \
  })

#define FOR_RUNNING(lib)                               \
  for (library *lib = libraries; lib; lib = lib->next) \
    if (lib->handle)

/* What Python has chosen for a device. Records last for good. */
typedef struct settings {
  struct settings *next;
  ndb_device device;
  bool has_allocator, has_limit;
  ndb_allocator allocator;
  int64_t max_cached_bytes, max_bytes;
  int64_t *used; /* Atomic. All libraries count in it. */
} settings;

static settings *devices;
static choice tracking;

typedef ndb_status (*applier)(library *, const settings *);

static ndb_status apply_allocator(library *lib, const settings *s) {
  if (!s->has_allocator) return NDB_OK;
  return CALL_LIBRARY(lib, ndb_set_allocator, s->device, s->allocator, s->max_cached_bytes);
}

static ndb_status apply_limit(library *lib, const settings *s) {
  if (!s->has_limit) return NDB_OK;
  return CALL_LIBRARY(lib, ndb_set_joint_memory_limit, s->device, s->max_bytes, s->used);
}

/* A library without a driver for the device has nothing to steer. */
static int apply_if_driven(applier apply, library *lib, const settings *s) {
  ndb_status status = apply(lib, s);
  if (status == NDB_ERR_DEVICE) PyErr_Clear();
  return status && status != NDB_ERR_DEVICE ? -1 : 0;
}

static int apply_tracking(library *lib) {
  return tracking && CALL_LIBRARY(lib, ndb_track_leaks, tracking == CHOICE_YES) ? -1 : 0;
}

static int replay(library *lib) {
  for (const settings *s = devices; s; s = s->next)
    if (apply_if_driven(apply_allocator, lib, s) < 0 || apply_if_driven(apply_limit, lib, s) < 0)
      return -1;
  return apply_tracking(lib);
}

static settings *settings_for(PyObject *name) {
  ndb_device device = {NDB_CPU, 0};
  if (parse_device(name, &device) < 0 || library_ready(stock_library) < 0) return NULL;
  for (settings *s = devices; s; s = s->next)
    if (same_device(s->device, device)) return s;
  settings *s = calloc(1, sizeof *s + sizeof *s->used);
  if (!s) return (void *)PyErr_NoMemory();
  *s = (settings){.next = devices, .device = device, .used = (int64_t *)(s + 1)};
  return devices = s;
}

/* The stock library judges a change, and the others follow. */
static PyObject *change(settings *s, settings wanted, applier apply) {
  if (apply(stock_library, &wanted)) return NULL;
  *s = wanted;
  FOR_RUNNING(lib) {
    if (lib != stock_library && apply_if_driven(apply, lib, s) < 0) return NULL;
  }
  Py_RETURN_NONE;
}

static PyObject *set_allocator(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *device;
  int kind;
  int64_t bytes;
  settings *s = PyArg_ParseTuple(args, "Oil", &device, &kind, &bytes) ? settings_for(device) : NULL;
  if (!s) return NULL;
  settings wanted = *s;
  wanted.has_allocator = true, wanted.allocator = kind, wanted.max_cached_bytes = bytes;
  return change(s, wanted, apply_allocator);
}

static PyObject *set_limit(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *device;
  int64_t bytes;
  settings *s = PyArg_ParseTuple(args, "Ol", &device, &bytes) ? settings_for(device) : NULL;
  if (!s) return NULL;
  settings wanted = *s;
  wanted.has_limit = true, wanted.max_bytes = bytes;
  return change(s, wanted, apply_limit);
}

static PyObject *pool_stats(PyObject *module, PyObject *name) {
  (void)module;
  ndb_device device = {NDB_CPU, 0};
  if (parse_device(name, &device) < 0) return NULL;
  ndb_pool_stats sum = {0}, one;
  FOR_RUNNING(lib) {
    if (CALL_LIBRARY(lib, ndb_read_pool_stats, device, &one, sizeof one)) return NULL;
    sum.used_bytes += one.used_bytes, sum.cached_bytes += one.cached_bytes;
    sum.hits += one.hits, sum.misses += one.misses;
  }
  return Py_BuildValue("{slslslsl}", "used_bytes", sum.used_bytes, "cached_bytes", sum.cached_bytes,
                       "hits", sum.hits, "misses", sum.misses);
}

static PyObject *clear_pool(PyObject *module, PyObject *name) {
  (void)module;
  ndb_device device = {NDB_CPU, 0};
  if (parse_device(name, &device) < 0) return NULL;
  FOR_RUNNING(lib) {
    if (CALL_LIBRARY(lib, ndb_clear_pool, device)) return NULL;
  }
  Py_RETURN_NONE;
}

static PyObject *empty_shared(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *shape_object, *dtype_object;
  int64_t shape[NDB_MAX_DIMS];
  ndb_dtype dtype = {NDB_FLOAT, 32, 1};
  if (!PyArg_ParseTuple(args, "OO", &shape_object, &dtype_object)) return NULL;
  int ndim = parse_dims(shape_object, shape);
  if (ndim < 0 || parse_dtype(dtype_object, &dtype) < 0 || library_ready(stock_library) < 0)
    return NULL;
  ndb_array *block;
  if (CALL_LIBRARY(stock_library, ndb_array_empty_shared, shape, ndim, dtype, &block)) return NULL;
  return wrap_block(block);
}

static PyObject *track_leaks(PyObject *module, PyObject *on) {
  (void)module;
  tracking = on == Py_True ? CHOICE_YES : CHOICE_NO;
  FOR_RUNNING(lib) {
    if (apply_tracking(lib) < 0) return NULL;
  }
  Py_RETURN_NONE;
}

/* Returns whether the array is an import, which no library records. */
static PyObject *set_origin(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *array;
  const char *place;
  if (!PyArg_ParseTuple(args, "O!y", array_type, &array, &place)) return NULL;
  ndb_array *block = hold_block(array);
  if (!block) return NULL;
  bool is_import = block->release == release_python_import;
  ndb_status status = NDB_OK;
  FOR_RUNNING(lib) {
    if (!status && !is_import) status = CALL_LIBRARY(lib, ndb_array_set_origin, block, place);
  }
  release_block(block);
  return status ? NULL : PyBool_FromLong(is_import);
}

static PyObject *leak_report(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  PyObject *all = PyBytes_FromString("");
  FOR_RUNNING(lib) {
    char *text;
    if (!all) return NULL;
    if (CALL_LIBRARY(lib, ndb_leak_report, &text)) {
      Py_DECREF(all);
      return NULL;
    }
    PyBytes_ConcatAndDel(&all, PyBytes_FromString(text));
    free(text);
  }
  return all;
}

/* A child never frees what it inherited, so it starts with a budget of its own. */
static void after_fork(void) {
  for (settings *s = devices; s; s = s->next) *s->used = 0;
}

int init_memory(PyObject *module) {
  static PyMethodDef functions[] = {
      {"_set_allocator", set_allocator, METH_VARARGS, NULL},
      {"_set_memory_limit", set_limit, METH_VARARGS, NULL},
      {"_pool_stats", pool_stats, METH_O, NULL},
      {"_clear_pool", clear_pool, METH_O, NULL},
      {"_empty_shared", empty_shared, METH_VARARGS, NULL},
      {"_track_leaks", track_leaks, METH_O, NULL},
      {"_set_origin", set_origin, METH_VARARGS, NULL},
      {"_leak_report", leak_report, METH_NOARGS, NULL},
      {0},
  };
  library_loaded = replay;
  pthread_atfork(NULL, NULL, after_fork);
  if (PyModule_AddFunctions(module, observer_functions) < 0) return -1;
  if (PyModule_AddFunctions(module, span_functions) < 0) return -1;
  return PyModule_AddFunctions(module, functions);
}
