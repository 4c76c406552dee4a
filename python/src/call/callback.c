/* Python's callables as Go funcs.
 *
 * Go calls one on whichever thread its goroutine has, and knows it only by a number. So
 * a late call finds nothing, and Go never holds or releases a Python object. */
#include "call/call.h"

/* The callbacks of one call. The call holds this, and then its iterator if it has one. */
typedef struct CallbacksObject {
  PyObject ob_base;
  PyObject *number;    /* Its key in `live`; NULL once Go can no longer find it. */
  PyObject *callables; /* Each with the address of its value_type. */
  PyObject *kept;      /* The Go objects that they returned, by handle. */
  PyObject *failures;  /* Exceptions that Go may yet return, each with its number. */
  PyObject *written;   /* The tensors that Go may write; NULL if memory ran out. */
  PyObject *owner;     /* The Go function, which keeps the types and the title alive. */
  PyObject *framework;
  const char *title;
  linkage link;
} CallbacksObject;

/* Go may swallow any number of failures. The first and the latest are kept. */
enum { KEPT_FAILURES = 64 };

/* The lowest bit of a context says that the call was made while Python exits. */
enum { MADE_AT_EXIT = 1 };

static PyTypeObject *callbacks_type;
static PyObject *live; /* The address of each CallbacksObject, by its number. */
static uint64_t last_number;
static uint32_t last_failure;

/* ---- The object ---- */

/* The collector runs this before it clears any callable in a cycle. */
static void callbacks_finalize(PyObject *self) {
  TAKE_TURN();
  CallbacksObject *callbacks = (CallbacksObject *)self;
  if (callbacks->number) KEEPING_EXCEPTION(PyDict_DelItem(live, callbacks->number));
  Py_CLEAR(callbacks->number);
}

static int callbacks_traverse(PyObject *self, visitproc visit, void *arg) {
  CallbacksObject *callbacks = (CallbacksObject *)self;
  Py_VISIT(callbacks->callables);
  Py_VISIT(callbacks->kept);
  Py_VISIT(callbacks->written);
  Py_VISIT(callbacks->failures);
  return 0;
}

static void callbacks_dealloc(PyObject *self) {
  CallbacksObject *callbacks = (CallbacksObject *)self;
  PyObject_GC_UnTrack(self);
  TAKE_TURN();
  callbacks_finalize(self);
  Py_XDECREF(callbacks->callables);
  Py_XDECREF(callbacks->kept);
  Py_XDECREF(callbacks->written);
  Py_XDECREF(callbacks->failures);
  Py_XDECREF(callbacks->owner);
  Py_XDECREF(callbacks->framework);
  PyObject_GC_Del(self);
  Py_DECREF(callbacks_type);
}

int init_callbacks(PyObject *module) {
  static PyType_Slot slots[] = {{Py_tp_dealloc, callbacks_dealloc},
                                {Py_tp_finalize, callbacks_finalize},
                                {Py_tp_traverse, callbacks_traverse},
                                {0}};
  static PyType_Spec spec = {
      "ndbridge._core._Callbacks", sizeof(CallbacksObject), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return (live = PyDict_New()) && (callbacks_type = add_type(module, &spec)) ? 0 : -1;
}

static PyObject *new_callbacks(void) {
  PyObject *self = PyType_GenericAlloc(callbacks_type, 0);
  CallbacksObject *callbacks = (CallbacksObject *)self;
  if (self) allow_revival(self);
  PyObject *address = self ? PyLong_FromVoidPtr(self) : NULL;
  bool made = address && (callbacks->callables = PyList_New(0)) &&
              (callbacks->kept = PyDict_New()) && (callbacks->failures = PyList_New(0)) &&
              (callbacks->number = PyLong_FromUnsignedLongLong(last_number += 2)) &&
              PyDict_SetItem(live, callbacks->number, address) == 0;
  Py_XDECREF(address);
  if (!made) Py_CLEAR(self);
  return self;
}

/* ---- Calling one ---- */

typedef struct invocation {
  const ndb_callback *callback;
  const void *arguments;
  void *results;
  ndb_callback_reply *reply;
  ndb_status status;
} invocation;

/* Writes what a callable returned, for Go to own. */
static int put_results(const value_type *types, PyObject *returned, char *place, loans *held) {
  if (types->count == 0) return 0;
  if (types->count == 1) return put_argument(types->inner, returned, place, held);
  if (!PyTuple_Check(returned) && !PyList_Check(returned))
    return wrong_type("want a tuple of results", returned);
  if (!(returned = keep_object(held, PySequence_Tuple(returned)))) return -1;
  if (PyTuple_Size(returned) != types->count) {
    PyErr_Format(PyExc_TypeError, "want %zd results, got %zd", types->count,
                 PyTuple_Size(returned));
    return -1;
  }
  Py_ssize_t i = 0;
  for (const value_type *type = types->inner; type; type = type->next, i++)
    if (put_argument(type, PyTuple_GetItem(returned, i), place + type->offset, held) < 0)
      return locate(held, "[%zd]", i);
  return 0;
}

static int call_callable(CallbacksObject *callbacks, invocation *call) {
  PyObject *entry = PyList_GetItem(callbacks->callables, call->callback->function);
  const value_type *type = PyLong_AsVoidPtr(PyTuple_GetItem(entry, 1));
  delivery to = {&callbacks->link, callbacks->framework, false, NULL};
  /* The callable may run a backward pass that needs what Go has written so far. */
  if (!callbacks->written) return discard_result(PyErr_NoMemory());
  if (note_writes(callbacks->written) < 0) return -1;
  call->reply->took_arguments = true;
  PyObject *arguments = take_members(type->inner, call->arguments, &to);
  PyObject *returned =
      arguments ? OUTSIDE_TURN(PyObject_Call(PyTuple_GetItem(entry, 0), arguments, NULL)) : NULL;
  Py_XDECREF(arguments);
  if (!returned) return -1;
  loans held;
  begin_loans(&held);
  held.are_results = true;
  held.kept = callbacks->kept;
  int status = put_results(type->inner->next, returned, call->results, &held);
  if (status == 0) {
    give_loans(&held);
  } else {
    locate(&held, "()");
    blame(callbacks->title, type, &held);
  }
  end_loans(&held);
  Py_DECREF(returned);
  return status;
}

/* Words an exception as a traceback's last line does. Returns NULL if it cannot. */
static char *describe(PyObject *exception) {
  PyObject *name = PyType_GetName(Py_TYPE(exception));
  PyObject *text = name ? PyUnicode_FromFormat("%U: %S", name, exception) : NULL;
  PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
  char *message = bytes ? strdup(PyBytes_AsString(bytes)) : NULL;
  Py_XDECREF(name);
  Py_XDECREF(text);
  Py_XDECREF(bytes);
  PyErr_Clear();
  return message;
}

/* Turns the pending exception into Go's error, and keeps it in case Go returns that. */
static void report(CallbacksObject *callbacks, invocation *call) {
  /* Go may not swallow KeyboardInterrupt or SystemExit. */
  call->status = PyErr_ExceptionMatches(PyExc_Exception) ? NDB_ERR_FAILED : NDB_ERR_CANCELED;
  PyObject *exception = take_exception();
  call->reply->message = describe(exception);
  call->reply->failure = last_failure = last_failure % (CALLBACK_AT_EXIT - 1) + 1;
  PyObject *failure = Py_BuildValue("IN", call->reply->failure, exception);
  if (failure && PyList_Append(callbacks->failures, failure) == 0 &&
      PyList_Size(callbacks->failures) > KEPT_FAILURES)
    PyList_SetSlice(callbacks->failures, KEPT_FAILURES / 2, KEPT_FAILURES / 2 + 1, NULL);
  Py_XDECREF(failure);
  PyErr_Clear();
}

static void refuse(invocation *call, ndb_status status, const char *message) {
  call->status = status;
  call->reply->message = strdup(message);
}

/* A child that returned into Go would wait for threads that it does not have. */
static void leave_child(void) {
  PyObject *exception = take_exception();
  Py_XDECREF(
      CALL_PYTHON("ndbridge._calls.callbacks", "exit_child", exception ? exception : Py_None));
  _exit(1);
}

static void run_callback(void *data) {
  invocation *call = data;
  PyObject *number = PyLong_FromUnsignedLongLong(call->callback->context & ~(uint64_t)MADE_AT_EXIT);
  PyObject *address = number ? PyDict_GetItem(live, number) : NULL;
  Py_XDECREF(number);
  CallbacksObject *callbacks = address ? PyLong_AsVoidPtr(address) : NULL;
  if (!callbacks || !revive(&callbacks->ob_base)) {
    if (number)
      refuse(call, NDB_ERR_CLOSED, "a callback was called after its call had returned");
    else
      refuse(call, NDB_ERR_OUT_OF_MEMORY, "cannot call a callback: out of memory");
    PyErr_Clear();
    return;
  }
  int status = call_callable(callbacks, call);
  if (!is_linked(&callbacks->link)) leave_child();
  if (status < 0) report(callbacks, call);
  Py_DECREF(callbacks);
}

/* The call that Go is in may have an exception already, from a signal handler. */
static void run_apart(void *data) {
  TAKE_TURN();
  KEEPING_EXCEPTION(run_callback(data));
}

static ndb_status invoke(const ndb_callback *callback, const void *arguments, void *results,
                         ndb_callback_reply *reply) {
  invocation call = {callback, arguments, results, reply, NDB_OK};
  bool ran = run_in_python(run_apart, &call, callback->context & MADE_AT_EXIT);
  if (!ran) {
    refuse(&call, NDB_ERR_CANCELED, "cannot call a callback: Python is exiting");
    reply->failure = CALLBACK_AT_EXIT;
  }
  return call.status;
}

/* ---- Their part in a call ---- */

int put_callback(const value_type *type, PyObject *object, ndb_callback *place, loans *held) {
  if (!PyCallable_Check(object)) return wrong_type("want a callable", object);
  if (!held->callbacks && !(held->callbacks = new_callbacks())) return -1;
  CallbacksObject *callbacks = (CallbacksObject *)held->callbacks;
  uint64_t context = PyLong_AsUnsignedLongLong(callbacks->number);
  *place = (ndb_callback){invoke, PyList_Size(callbacks->callables),
                          context | (is_exit_thread() ? MADE_AT_EXIT : 0)};
  PyObject *entry = Py_BuildValue("ON", object, PyLong_FromVoidPtr((void *)type));
  int status = entry ? PyList_Append(callbacks->callables, entry) : -1;
  Py_XDECREF(entry);
  return status;
}

void start_callbacks(PyObject *self, PyObject *owner, const char *title, const delivery *to) {
  CallbacksObject *callbacks = (CallbacksObject *)self;
  callbacks->owner = Py_NewRef(owner);
  callbacks->framework = Py_NewRef(to->framework);
  callbacks->title = title;
  callbacks->link = *to->link;
  /* A callable could have torch free an argument that Go is still reading. */
  const loans *held = to->arguments;
  for (size_t i = 0; i < held->count; i++)
    if (held->all[i].block) keep_loan(held->all[i].object, held->all[i].block);
  KEEPING_EXCEPTION(callbacks->written = written_tensors(held));
}

static PyObject *failure_at(const CallbacksObject *callbacks, Py_ssize_t index, int part) {
  return PyTuple_GetItem(PyList_GetItem(callbacks->failures, index), part);
}

bool raise_callback_failure(uint32_t number) {
  PyObject *address;
  for (Py_ssize_t at = 0; PyDict_Next(live, &at, NULL, &address);) {
    const CallbacksObject *callbacks = PyLong_AsVoidPtr(address);
    for (Py_ssize_t i = 0; i < PyList_Size(callbacks->failures); i++) {
      if (PyLong_AsUnsignedLong(failure_at(callbacks, i, 0)) != number) continue;
      restore_exception(Py_NewRef(failure_at(callbacks, i, 1)));
      return true;
    }
  }
  return false;
}

/* If Go answered a callback's exception with an error of its own, the traceback shows both. */
static void chain_last_failure(const CallbacksObject *callbacks) {
  PyObject *exception = take_exception(), *last = NULL;
  for (Py_ssize_t i = 0; i < PyList_Size(callbacks->failures) && last != exception; i++)
    last = failure_at(callbacks, i, 1);
  if (last && last != exception) PyException_SetContext(exception, Py_NewRef(last));
  restore_exception(exception);
}

PyObject *finish_callbacks(PyObject *self, const value_type *results, PyObject *result) {
  /* What makes an iterator is no class. */
  bool is_iterator =
      results->count == 1 && results->inner->code == 'o' && !PyType_Check(results->inner->maker);
  if (!result)
    chain_last_failure((CallbacksObject *)self);
  else if (is_iterator && PyObject_SetAttrString(result, "_callbacks", self) < 0)
    Py_CLEAR(result);
  return result;
}
