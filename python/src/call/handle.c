/* Go objects and iterators as Python holds them.
 *
 * A signal handler may raise between any two lines of Python, and Python drops what a
 * finalizer raises. So owning, entering, leaving and closing are done here. */
#include "call/call.h"

/* ---- _Reference: one handle, which is released when this object goes ---- */

typedef struct ReferenceObject {
  PyObject ob_base;
  linkage link;
  uint64_t handle;
  bool closed;
  PyObject *written; /* See set_written. May be NULL. */
} ReferenceObject;

static PyTypeObject *reference_type;

static void release_and_report(const linkage *link, uint64_t handle) {
  call_outcome outcome = run_closer(link, link->release_id, handle);
  if (outcome == CALL_INTERRUPTED) raise_later();
  if (outcome == CALL_FAILED) PyErr_WriteUnraisable((PyObject *)reference_type);
}

void release_handle(const linkage *link, uint64_t handle) {
  if (is_linked(link)) KEEPING_EXCEPTION(release_and_report(link, handle));
}

PyObject *new_reference(const linkage *link, uint64_t handle) {
  ReferenceObject *reference = PyObject_New(ReferenceObject, reference_type);
  if (!reference) {
    release_handle(link, handle);
    return NULL;
  }
  reference->link = *link;
  reference->handle = handle;
  reference->closed = false;
  reference->written = NULL;
  return &reference->ob_base;
}

void set_written(PyObject *reference, PyObject *written) {
  ((ReferenceObject *)reference)->written = written;
}

/* An iterator that is stopped may still write, in what follows its loop. */
static void end_writes(ReferenceObject *reference) {
  PyObject *written = reference->written;
  if (!written) return;
  reference->written = NULL;
  KEEPING_EXCEPTION(note_writes(written));
  Py_DECREF(written);
}

/* Go may have returned one object twice, so this closes it only if it was the last. */
static void reference_dealloc(PyObject *self) {
  TAKE_TURN();
  ReferenceObject *reference = (ReferenceObject *)self;
  if (!reference->closed) release_handle(&reference->link, reference->handle);
  end_writes(reference);
  PyObject_Free(self);
  Py_DECREF(reference_type);
}

static PyObject *get_closed(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  return PyBool_FromLong(((ReferenceObject *)self)->closed);
}

static PyObject *get_inherited(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  return PyBool_FromLong(!is_linked(&((ReferenceObject *)self)->link));
}

static PyGetSetDef reference_attributes[] = {
    {"closed", get_closed, NULL, "Whether close() was called through this reference.", NULL},
    {"inherited", get_inherited, NULL, "Whether it was made before this process forked.", NULL},
    {0},
};

/* ---- _Closing: the base of every class whose `_handle` is a reference, or None ----
 *
 * It has no fields, so that a user's subclass can have any other base. */

/* An object of another process first gets the chance to make itself in this one. */
static PyObject *usable_reference(PyObject *object) {
  PyObject *held = PyObject_GetAttr(object, names._handle);
  if (!held || !Py_IS_TYPE(held, reference_type)) return held;
  ReferenceObject *reference = (ReferenceObject *)held;
  if (is_linked(&reference->link) || !PyObject_HasAttrString(object, "_go_revive")) return held;
  Py_DECREF(held);
  PyObject *none = OUTSIDE_TURN(PyObject_CallMethod(object, "_go_revive", NULL));
  Py_XDECREF(none);
  return none ? PyObject_GetAttr(object, names._handle) : NULL;
}

int handle_of(PyObject *object, uint64_t *handle, PyObject **written) {
  PyObject *reference = usable_reference(object);
  if (!reference) return -1;
  bool has_one = Py_IS_TYPE(reference, reference_type);
  *handle = has_one ? ((ReferenceObject *)reference)->handle : 0;
  *written = has_one ? Py_XNewRef(((ReferenceObject *)reference)->written) : NULL;
  Py_DECREF(reference);
  return 0;
}

static PyObject *closing_close(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  PyObject *held = PyObject_GetAttr(self, names._handle);
  if (!held) return NULL;
  ReferenceObject *reference = (ReferenceObject *)held;
  call_outcome outcome = CALL_RETURNED;
  if (Py_IS_TYPE(held, reference_type) && !reference->closed) {
    reference->closed = true;
    if (is_linked(&reference->link))
      outcome = run_closer(&reference->link, reference->link.close_id, reference->handle);
    end_writes(reference);
  }
  Py_DECREF(held);
  return outcome == CALL_RETURNED ? Py_NewRef(Py_None) : NULL;
}

static PyObject *closing_enter(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  return Py_NewRef(self);
}

static PyObject *closing_exit(PyObject *self, PyObject *const *exception, Py_ssize_t count) {
  TAKE_TURN();
  (void)exception, (void)count;
  return call_close(self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *closing_del(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)self, (void)unused;
  Py_RETURN_NONE;
}

static PyMethodDef closing_methods[] = {
    {"close", closing_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Stops and waits for what uses this in Go, and closes it. Later calls do nothing."},
    {"__enter__", closing_enter, METH_NOARGS, NULL},
    {"__exit__", FASTCALL(closing_exit), METH_FASTCALL, NULL},
    {"__del__", closing_del, METH_NOARGS, "Does nothing. A subclass's finalizer may call it."},
    {0},
};

static PyObject *absent_reference(PyObject *module, PyObject *unused) {
  TAKE_TURN();
  (void)module, (void)unused;
  return new_reference(&(linkage){.library = stock_library}, 0); /* No load has the number 0. */
}

int init_handles(PyObject *module) {
  static PyMethodDef functions[] = {
      {"_absent_reference", absent_reference, METH_NOARGS,
       "_absent_reference()\n--\n\nReturn one that counts as inherited, and so can be closed."},
      {0}};
  if (PyModule_AddFunctions(module, functions) < 0) return -1;
  static PyType_Slot reference_slots[] = {
      {Py_tp_dealloc, reference_dealloc}, {Py_tp_getset, reference_attributes}, {0}};
  static PyType_Spec reference = {"ndbridge._core._Reference", sizeof(ReferenceObject), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                  reference_slots};
  static PyType_Slot closing_slots[] = {{Py_tp_methods, closing_methods}, {0}};
  static PyType_Spec closing = {"ndbridge._core._Closing", 0, 0,
                                Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, closing_slots};
  return (reference_type = add_type(module, &reference)) && add_type(module, &closing) ? 0 : -1;
}
