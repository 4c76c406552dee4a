/* Entering and leaving a scope. _memory/scope.py has its public class.
 *
 * A signal handler may raise between any two lines of Python. Here it cannot, and the GIL
 * is the lock: no Python code runs while the records are half changed. */
#include "array/scope.h"

uint64_t arrays_made;
size_t entered_scopes;
static PyTypeObject *scope_type;
static PyObject *current; /* A ContextVar: the scope that was entered last, or None. */

static int check_open(const ScopeObject *scope) {
  if (scope->closed) PyErr_SetString(PyExc_ValueError, "the scope is closed");
  return scope->closed ? -1 : 0;
}

/* ---- The scope of this thread and task ---- */

static PyObject *running_task(void) {
  return CALL_PYTHON("ndbridge._memory.scope", "running_task", NULL);
}

static PyObject *last_entered(void) {
  return PyObject_CallMethodObjArgs(current, names.get, Py_None, NULL);
}

static int set_last_entered(PyObject *scope) {
  PyObject *token = PyObject_CallMethodObjArgs(current, names.set, scope ? scope : Py_None, NULL);
  Py_XDECREF(token);
  return token ? 0 : -1;
}

/* The open scope of this thread and task, or None. A copied context does not pass one on. */
static PyObject *innermost(void) {
  PyObject *at = last_entered(), *task = NULL;
  while (at && at != Py_None) {
    ScopeObject *scope = (ScopeObject *)at;
    PyObject *next = NULL;
    if (!scope->task || task || (task = running_task())) {
      bool is_here = scope->thread == PyThread_get_thread_ident();
      if (is_here && !scope->closed && (!scope->task || scope->task == task)) break;
      next = Py_NewRef(scope->outer ? scope->outer : Py_None);
    }
    Py_DECREF(at);
    at = next;
  }
  Py_XDECREF(task);
  return at;
}

int join_innermost_scope(PyObject *array) {
  PyObject *scope = innermost();
  if (!scope) return -1;
  int status = scope == Py_None ? 0 : add_array((ScopeObject *)scope, array, CREATED_INSIDE);
  Py_DECREF(scope);
  return status;
}

/* ---- Entering and leaving ---- */

static void stop_collecting(ScopeObject *scope) {
  if (scope->thread && !scope->closed) entered_scopes--;
  scope->closed = true;
  Py_CLEAR(scope->task);
}

static int enter(ScopeObject *scope, PyObject *outer, PyObject *task) {
  if (scope->thread) {
    PyErr_SetString(PyExc_ValueError, "a scope can be entered only once");
    return -1;
  }
  if (check_open(scope) < 0) return -1;
  scope->thread = PyThread_get_thread_ident();
  scope->outer = outer == Py_None ? NULL : Py_NewRef(outer);
  scope->task = task == Py_None ? NULL : Py_NewRef(task);
  entered_scopes++;
  if (set_last_entered(&scope->ob_base) == 0) return 0;
  stop_collecting(scope);
  return -1;
}

static PyObject *scope_enter(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  PyObject *task = running_task(), *outer = task ? innermost() : NULL;
  int status = outer ? enter((ScopeObject *)self, outer, task) : -1;
  Py_XDECREF(task);
  Py_XDECREF(outer);
  return status < 0 ? NULL : Py_NewRef(self);
}

typedef struct failures {
  PyObject *first, *all; /* all is a list, once there are two. */
} failures;

/* Takes the pending exception. If memory has run out, only the first is certain to be kept. */
static void note_failure(failures *seen) {
  PyObject *exception = take_exception();
  if (!seen->first) {
    seen->first = exception;
    return;
  }
  if (!seen->all) seen->all = Py_BuildValue("[O]", seen->first);
  if (!seen->all || PyList_Append(seen->all, exception) < 0) PyErr_Clear();
  Py_DECREF(exception);
}

static PyObject *raise_failures(failures *seen) {
  if (!seen->first) Py_RETURN_NONE;
  if (!seen->all) {
    restore_exception(seen->first);
    return NULL;
  }
  Py_DECREF(seen->first);
  PyObject *group = PyObject_CallFunction(PyExc_BaseExceptionGroup, "sN",
                                          "errors while closing a scope", seen->all);
  if (group) PyErr_SetObject((PyObject *)Py_TYPE(group), group);
  Py_XDECREF(group);
  return NULL;
}

static void close_newest(ScopeObject *scope, failures *seen) {
  scope_member *member = scope->newest;
  take_out(member, CLOSED);
  /* A signal that is waiting would stop a close() that is written in Python at its first line. */
  if (member->key && PyErr_CheckSignals() < 0) note_failure(seen);
  /* An Array may have no references left, and be waiting for its turn to be deallocated. */
  if (!member->key)
    close_array(member->object);
  else if (call_close(member->object) < 0)
    note_failure(seen);
  for (Py_ssize_t i = count_parts(member); i-- > 0;)
    if (call_close(PyTuple_GetItem(member->parts, i)) < 0) note_failure(seen);
  free_member(member);
}

static PyObject *scope_close(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  ScopeObject *scope = (ScopeObject *)self;
  stop_collecting(scope);
  failures seen = {0};
  while (scope->newest) close_newest(scope, &seen);
  return raise_failures(&seen);
}

static PyObject *scope_exit(PyObject *self, PyObject *const *exception, Py_ssize_t count) {
  TAKE_TURN();
  (void)exception, (void)count;
  PyObject *last = last_entered();
  /* Only memory can fail here, and a closed scope that stays current is passed over. */
  if (!last || (last == self && set_last_entered(((ScopeObject *)self)->outer) < 0)) PyErr_Clear();
  Py_XDECREF(last);
  return call_close(self) < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- The type ---- */

static PyObject *scope_attach(PyObject *self, PyObject *args) {
  TAKE_TURN();
  ScopeObject *scope = (ScopeObject *)self;
  PyObject *object, *parts;
  scope_member *member;
  if (!PyArg_ParseTuple(args, "OO!", &object, &PyTuple_Type, &parts) ||
      find_member(object, &member) < 0 || check_open(scope) < 0)
    return NULL;
  int status = 0;
  if (member)
    move_member(member, scope);
  else if (Py_IS_TYPE(object, array_type))
    status = add_array(scope, object, ATTACHED);
  else
    status = add_other(scope, object, parts);
  return status < 0 ? NULL : Py_NewRef(object);
}

static PyObject *scope_move(PyObject *self, PyObject *args) {
  TAKE_TURN();
  PyObject *object, *to = NULL;
  scope_member *member;
  if (!PyArg_ParseTuple(args, "O|O!", &object, scope_type, &to) || find_member(object, &member) < 0)
    return NULL;
  if (!member || &member->scope->ob_base != self) {
    PyObject *name = PyType_GetName(Py_TYPE(object));
    if (name) PyErr_Format(PyExc_ValueError, "the %U is not in this scope", name);
    Py_XDECREF(name);
    return NULL;
  }
  if (to) {
    if (check_open((ScopeObject *)to) < 0) return NULL;
    move_member(member, (ScopeObject *)to);
  } else {
    take_out(member, DETACHED);
    free_member(member);
  }
  return Py_NewRef(object);
}

static PyObject *scope_counts(PyObject *unused, PyObject *none) {
  TAKE_TURN();
  (void)unused, (void)none;
  return Py_BuildValue("KLLLL", (unsigned long long)arrays_made, scope_events[CREATED_INSIDE],
                       scope_events[ATTACHED], scope_events[DETACHED], scope_events[CLOSED]);
}

static PyObject *get_closed(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  return PyBool_FromLong(((ScopeObject *)self)->closed);
}

static PyObject *get_outer(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  PyObject *outer = ((ScopeObject *)self)->outer;
  return Py_NewRef(outer ? outer : Py_None);
}

static Py_ssize_t scope_length(PyObject *self) {
  TAKE_TURN();
  return ((ScopeObject *)self)->count;
}

/* It has no members, since each holds its scope. */
static void scope_dealloc(PyObject *self) {
  TAKE_TURN();
  PyTypeObject *type = Py_TYPE(self);
  stop_collecting((ScopeObject *)self);
  Py_XDECREF(((ScopeObject *)self)->outer);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"__enter__", scope_enter, METH_NOARGS, NULL},
    {"__exit__", FASTCALL(scope_exit), METH_FASTCALL, NULL}, /* Calling it allocates nothing. */
    {"close", scope_close, METH_NOARGS,
     "close(self)\n--\n\nClose every member, even if some raise. Later calls do nothing.\n\n"
     "One error is raised as it is, and several as an exception group."},
    {"_attach", scope_attach, METH_VARARGS, NULL},
    {"_move", scope_move, METH_VARARGS, NULL},
    {"_counts", scope_counts, METH_NOARGS | METH_STATIC, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"closed", get_closed, NULL, "Whether the scope has ended.", NULL},
    {"_outer", get_outer, NULL, NULL, NULL},
    {0},
};

int init_scopes(PyObject *module) {
  static PyType_Slot slots[] = {{Py_tp_dealloc, scope_dealloc},
                                {Py_tp_methods, methods},
                                {Py_tp_getset, attributes},
                                {Py_sq_length, scope_length},
                                {0}};
  static PyType_Spec spec = {"ndbridge._core._Scope", sizeof(ScopeObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  PyObject *name = PyUnicode_FromString("ndbridge.scope");
  current = name ? CALL_PYTHON("contextvars", "ContextVar", name) : NULL;
  Py_XDECREF(name);
  if (!current || init_members() < 0) return -1;
  return (scope_type = add_type(module, &spec)) ? 0 : -1;
}
