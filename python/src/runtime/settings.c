/* Sets allocators, limits and threads in every Go library, and in those that start later or after a
 * fork. */
#include "runtime/runtime.h"

#include "private/memory.h"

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
static int32_t num_threads;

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

static int apply_num_threads(library *lib) {
  return CALL_LIBRARY(lib, ndb_set_num_threads, num_threads, NULL) ? -1 : 0;
}

int apply_settings(library *lib) {
  if (forward_logs_of(lib) < 0 || apply_num_threads(lib) < 0) return -1;
  for (const settings *s = devices; s; s = s->next)
    if (apply_if_driven(apply_allocator, lib, s) < 0 || apply_if_driven(apply_limit, lib, s) < 0)
      return -1;
  return apply_tracking(lib) < 0 ? -1 : start_profile_of(lib);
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
  TAKE_TURN();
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
  TAKE_TURN();
  (void)module;
  PyObject *device;
  int64_t bytes;
  settings *s = PyArg_ParseTuple(args, "Ol", &device, &bytes) ? settings_for(device) : NULL;
  if (!s) return NULL;
  settings wanted = *s;
  wanted.has_limit = true, wanted.max_bytes = bytes;
  return change(s, wanted, apply_limit);
}

static PyObject *clear_pool(PyObject *module, PyObject *name) {
  TAKE_TURN();
  (void)module;
  ndb_device device = {NDB_CPU, 0};
  if (parse_device(name, &device) < 0) return NULL;
  FOR_RUNNING(lib) {
    if (CALL_LIBRARY(lib, ndb_clear_pool, device)) return NULL;
  }
  Py_RETURN_NONE;
}

static int trim_library(library *lib) {
  ndb_status (*trim)(void);
  if (!(*(void **)&trim = library_symbol(lib, "ndb_cuda_trim"))) return -1;
  PyThreadState *state = begin_go_unlocked();
  ndb_status status = trim();
  PyEval_RestoreThread(state);
  if (status) raise_status(status, lib->last_error());
  end_go();
  return status ? -1 : 0;
}

static PyObject *trim(PyObject *module, PyObject *unused) {
  TAKE_TURN();
  (void)module, (void)unused;
  /* What a library lets go of may hold memory of one that has had its turn, or its own. */
  enum { MAX_NESTING = 4 };
  for (int round = 0; round < MAX_NESTING; round++) FOR_RUNNING(lib) {
      if (trim_library(lib) < 0) return NULL;
    }
  Py_RETURN_NONE;
}

static PyObject *set_num_threads(PyObject *module, PyObject *argument) {
  TAKE_TURN();
  (void)module;
  Py_ssize_t count = PyNumber_AsSsize_t(argument, NULL);
  if (count == -1 && PyErr_Occurred()) return NULL;
  if (count < 0) return PyErr_Format(PyExc_ValueError, "want 0 or more threads, got %zd", count);
  num_threads = (int32_t)Py_MIN(count, INT32_MAX);
  FOR_RUNNING(lib) {
    if (apply_num_threads(lib) < 0) return NULL;
  }
  Py_RETURN_NONE;
}

static PyObject *track_leaks(PyObject *module, PyObject *on) {
  TAKE_TURN();
  (void)module;
  tracking = on == Py_True ? CHOICE_YES : CHOICE_NO;
  FOR_RUNNING(lib) {
    if (apply_tracking(lib) < 0) return NULL;
  }
  Py_RETURN_NONE;
}

/* A child never frees what it inherited, so it starts with a budget of its own. */
void settings_after_fork(void) {
  for (settings *s = devices; s; s = s->next) *s->used = 0;
}

PyMethodDef settings_functions[] = {
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(count, /)\n--\n\n"
     "Set how many threads one large copy may use. 0 restores the default: one per CPU."},
    {"_set_allocator", set_allocator, METH_VARARGS, NULL},
    {"_set_memory_limit", set_limit, METH_VARARGS, NULL},
    {"_clear_pool", clear_pool, METH_O, NULL},
    {"_cuda_trim", trim, METH_NOARGS,
     "_cuda_trim()\n--\n\nFree the pending and pooled memory of every loaded library."},
    {"_track_leaks", track_leaks, METH_O, NULL},
    {0},
};
