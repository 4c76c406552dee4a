/* A quicker binding of Array.__dlpack__, for a consumer written as torch 2.16's from_dlpack is:
 *
 *     if hasattr(x, "__dlpack__"): x.__dlpack__(**{"max_version": (1, 0)})
 *
 * For an ordinary method that makes two objects that the collector tracks, and unpacks
 * the dict into a new tuple and array, which all costs more than the export. This
 * descriptor binds to a plain object, whose call reads the dict in place.
 * Everything else is left to the ordinary method. */
#include "exchange/exchange.h"

/* Needs Python.h. */
#include <structmember.h>

/* The limited API names these from 3.12 on, with the values that they have in 3.11. */
#define HAVE_VECTORCALL (1UL << 11)
#define VECTORCALL_COUNT(nargsf) ((Py_ssize_t)((nargsf) & PY_SSIZE_T_MAX))

static PyObject *ordinary_method;
static PyTypeObject *bound_type;

typedef struct bound {
  PyObject ob_base;
  PyObject *array;
} bound;

static void bound_dealloc(PyObject *self) {
  TAKE_TURN();
  PyObject *array = ((bound *)self)->array;
  PyObject_Free(self);
  Py_DECREF(bound_type);
  Py_DECREF(array);
}

/* As __wrapped__, this also gives inspect the signature. */
static PyObject *bind_ordinary(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  descrgetfunc get = (descrgetfunc)PyType_GetSlot(Py_TYPE(ordinary_method), Py_tp_descr_get);
  return get(ordinary_method, ((bound *)self)->array, (PyObject *)array_type);
}

static PyObject *bound_call(PyObject *self, PyObject *args, PyObject *keywords) {
  TAKE_TURN();
  Py_ssize_t position = 0;
  PyObject *keyword, *value;
  if (Py_SIZE(args) == 0 && keywords && PyDict_Size(keywords) == 1 &&
      PyDict_Next(keywords, &position, &keyword, &value) && keyword == names.max_version)
    return array_dlpack(((bound *)self)->array, &value, 0, max_version_keyword);
  PyObject *method = bind_ordinary(self, NULL);
  PyObject *capsule = method ? PyObject_Call(method, args, keywords) : NULL;
  Py_XDECREF(method);
  return capsule;
}

typedef struct descriptor {
  PyObject ob_base;
  PyObject *(*vectorcall)(PyObject *, PyObject *const *, size_t, PyObject *);
} descriptor;

static PyObject *descriptor_get(PyObject *self, PyObject *array, PyObject *type) {
  TAKE_TURN();
  (void)self, (void)type;
  if (!array || Py_TYPE(array) != array_type) return Py_NewRef(ordinary_method);
  bound *method = PyObject_Malloc(sizeof *method);
  if (!method) return PyErr_NoMemory();
  method->array = Py_NewRef(array);
  return PyObject_Init(&method->ob_base, bound_type);
}

/* Serves x.__dlpack__(...), which binds nothing. NumPy calls so. */
static PyObject *descriptor_vectorcall(PyObject *self, PyObject *const *args, size_t nargsf,
                                       PyObject *kwnames) {
  (void)self;
  TAKE_TURN();
  Py_ssize_t nargs = VECTORCALL_COUNT(nargsf);
  if (nargs > 0 && Py_TYPE(args[0]) == array_type)
    return array_dlpack(args[0], args + 1, nargs - 1, kwnames);
  return PyErr_Format(PyExc_TypeError, "__dlpack__() wants an ndbridge.Array");
}

static PyObject *descriptor_call(PyObject *self, PyObject *args, PyObject *keywords) {
  TAKE_TURN();
  (void)self;
  return PyObject_Call(ordinary_method, args, keywords);
}

static PyGetSetDef bound_attributes[] = {{"__wrapped__", bind_ordinary, NULL, NULL, NULL}, {0}};

static PyType_Slot bound_slots[] = {
    {Py_tp_doc, "Array.__dlpack__, bound to an array."},
    {Py_tp_dealloc, bound_dealloc},
    {Py_tp_call, bound_call},
    {Py_tp_getset, bound_attributes},
    {0},
};

static PyMemberDef descriptor_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(descriptor, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot descriptor_slots[] = {
    {Py_tp_descr_get, descriptor_get},
    {Py_tp_call, descriptor_call},
    {Py_tp_members, descriptor_members},
    {0},
};

PyObject *quick_dlpack_method(PyObject *ordinary) {
  enum { SEALED = Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION };
  static PyType_Spec bound_spec = {"ndbridge._core.bound_dlpack", sizeof(bound), 0, SEALED,
                                   bound_slots};
  static PyType_Spec descriptor_spec = {"ndbridge._core.dlpack_method", sizeof(descriptor), 0,
                                        SEALED | Py_TPFLAGS_METHOD_DESCRIPTOR | HAVE_VECTORCALL,
                                        descriptor_slots};
  ordinary_method = Py_NewRef(ordinary);
  if (!(bound_type = (PyTypeObject *)PyType_FromSpec(&bound_spec))) return NULL;
  PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&descriptor_spec);
  descriptor *method = type ? PyObject_New(descriptor, type) : NULL;
  Py_XDECREF((PyObject *)type);
  if (!method) return NULL;
  method->vectorcall = descriptor_vectorcall;
  return &method->ob_base;
}
