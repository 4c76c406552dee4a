/* Finding the descriptor behind shared memory, and mapping one that has been received.
 * Neither needs Go. _memory/shared.py sends and receives. */
#include "array/array.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <fcntl.h>
#include <link.h>
#include <structmember.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "private/segments.h"

/* ---- Asking every library, even one that a C module or a parent process loaded ---- */

typedef __typeof__(ndb_find_shared) finder;

static struct {
  unsigned long long loads; /* The loader's count when this was filled in. */
  finder **all;
  Py_ssize_t count;
} finders;

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads) {
  (void)size;
  *(unsigned long long *)loads = object->dlpi_adds;
  return 1;
}

static int list_name(struct dl_phdr_info *object, size_t size, void *list) {
  (void)size;
  PyObject *name = PyBytes_FromString(object->dlpi_name);
  int status = name ? PyList_Append(list, name) : -1;
  Py_XDECREF(name);
  return status;
}

static void add_finder_of(const char *file) {
  void *handle = dlopen(*file ? file : NULL, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return;
  finder *find = dlsym(handle, "ndb_find_shared");
  if (find)
    finders.all[finders.count++] = find; /* The handle keeps the library loaded. */
  else
    dlclose(handle);
}

static int update_finders(void) {
  unsigned long long loads = 0;
  dl_iterate_phdr(count_loads, &loads);
  if (loads == finders.loads) return 0;
  PyObject *files = PyList_New(0);
  if (!files) return -1;
  finder **all = NULL;
  if (dl_iterate_phdr(list_name, files) == 0 &&
      !(all = PyMem_Realloc(finders.all, (PyList_Size(files) + 1) * sizeof *all)))
    PyErr_NoMemory();
  if (all) {
    finders = (__typeof__(finders)){.loads = loads, .all = all};
    all[finders.count++] = ndb_find_shared; /* The extension's own. */
    for (Py_ssize_t i = 0; i < PyList_Size(files); i++)
      add_finder_of(PyBytes_AsString(PyList_GetItem(files, i)));
  }
  Py_DECREF(files);
  return all ? 0 : -1;
}

static PyObject *find_shared(PyObject *module, PyObject *number) {
  TAKE_TURN();
  (void)module;
  void *address = PyLong_AsVoidPtr(number);
  if (PyErr_Occurred() || update_finders() < 0) return NULL;
  int descriptor;
  int64_t offset;
  for (Py_ssize_t i = 0; i < finders.count; i++)
    if (finders.all[i](address, &descriptor, &offset))
      return Py_BuildValue("iL", descriptor, (long long)offset);
  Py_RETURN_NONE;
}

/* ---- _Segment: a buffer over a received descriptor ---- */

typedef struct SegmentObject {
  PyObject ob_base;
  void *start; /* NULL until it is mapped and listed. */
  size_t size;
  int descriptor;
  PyObject *weakrefs;
} SegmentObject;

/* Shared memory leaves a few descriptors free, as in internal/system. */
static bool is_among_last(int descriptor) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         (rlim_t)descriptor >= limit.rlim_cur - Py_MIN(limit.rlim_cur / 16, 8);
}

static int map_segment(SegmentObject *segment, int descriptor) {
  struct stat file;
  void *start = fstat(descriptor, &file) < 0
                    ? MAP_FAILED
                    : mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) {
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
  }
  /* The descriptor is needed only to send the memory on. */
  int kept = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (kept >= 0 && is_among_last(kept)) {
    close(kept);
    kept = -1;
  }
  segment->descriptor = kept;
  if (!segment_add(start, file.st_size, kept)) {
    munmap(start, file.st_size);
    PyErr_NoMemory();
    return -1;
  }
  segment->start = start;
  segment->size = file.st_size;
  return 0;
}

static PyObject *segment_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  TAKE_TURN();
  (void)keywords;
  int descriptor;
  PyObject *self = PyArg_ParseTuple(args, "i", &descriptor) ? PyType_GenericAlloc(type, 0) : NULL;
  if (!self) return NULL;
  ((SegmentObject *)self)->descriptor = -1;
  if (map_segment((SegmentObject *)self, descriptor) < 0) Py_CLEAR(self);
  return self;
}

static void segment_dealloc(PyObject *self) {
  TAKE_TURN();
  SegmentObject *segment = (SegmentObject *)self;
  PyTypeObject *type = Py_TYPE(self);
  if (segment->weakrefs) PyObject_ClearWeakRefs(self);
  if (segment->start) {
    int64_t offset;
    /* This forgets a number that a forked child has closed, and may have used again. */
    ndb_find_shared(segment->start, &segment->descriptor, &offset);
    segment_remove(segment->start);
    munmap(segment->start, segment->size);
  }
  if (segment->descriptor >= 0) close(segment->descriptor);
  PyObject_Free(self);
  Py_DECREF(type);
}

static int segment_getbuffer(PyObject *self, Py_buffer *view, int flags) {
  TAKE_TURN();
  SegmentObject *segment = (SegmentObject *)self;
  return PyBuffer_FillInfo(view, self, segment->start, segment->size, false, flags);
}

int init_shared(PyObject *module) {
  static PyMethodDef functions[] = {{"_find_shared", find_shared, METH_O, NULL}, {0}};
  static PyMemberDef members[] = {
      {"__weaklistoffset__", T_PYSSIZET, offsetof(SegmentObject, weakrefs), READONLY, NULL}, {0}};
  static PyType_Slot slots[] = {{Py_tp_new, segment_new},
                                {Py_tp_dealloc, segment_dealloc},
                                {Py_tp_members, members},
                                {Py_bf_getbuffer, segment_getbuffer},
                                {0}};
  static PyType_Spec spec = {"ndbridge._core._Segment", sizeof(SegmentObject), 0,
                             Py_TPFLAGS_DEFAULT, slots};
  return add_type(module, &spec) ? PyModule_AddFunctions(module, functions) : -1;
}
