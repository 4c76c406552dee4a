/* Calls that run on a goroutine while Python goes on. _calls/goroutines.py awaits them. */
#include "call/call.h"

/* Python.h comes first. */
#include "private/started_call.h"

typedef enum stage { PREPARED, RUNNING, FINISHED, ENDED } stage;

/* What a plain call has on its stack. While it runs, Go holds a reference to it. */
typedef struct StartedObject {
  PyObject ob_base;
  ndb_started_call go;
  stage stage;
  ndb_status status;
  bool is_abandoned;  /* Atomic. */
  PyObject *function; /* Its module, which keeps the types alive. */
  const value_type *result_types;
  linkage link;
  PyObject *framework;
  PyObject *wake;  /* Called when Go has finished. */
  PyObject *given; /* The arguments as Python passed them. */
  sequel *sequel;
  void *sequel_state;
  loans held;
} StartedObject;

static PyTypeObject *started_type;

/* Returns the result of a finished call, or frees it, and gives back the arguments. */
static PyObject *take_outcome(StartedObject *self, bool is_wanted) {
  self->stage = ENDED;
  if (self->status != NDB_OK) end_failed(self->status, &self->go.call);
  delivery to = {&self->link, self->framework, hand_back_loans(&self->held) < 0 || !is_wanted,
                 &self->held};
  PyObject *result =
      self->status == NDB_OK ? take_results(self->result_types, self->go.call.results, &to) : NULL;
  if (self->held.callbacks && is_wanted)
    result = finish_callbacks(self->held.callbacks, self->result_types, result);
  if (result && self->sequel) {
    PyObject *returned = result;
    result = self->sequel(self->sequel_state, returned);
    Py_DECREF(returned);
  }
  end_loans(&self->held);
  Py_CLEAR(self->given);
  return result;
}

static void discard_outcome(StartedObject *self) {
  if (self->stage == FINISHED) KEEPING_EXCEPTION(take_outcome(self, false));
}

static void started_dealloc(PyObject *object) {
  TAKE_TURN();
  StartedObject *self = (StartedObject *)object;
  discard_outcome(self);
  if (self->stage == PREPARED) end_loans(&self->held);
  PyMem_Free((void *)self->go.call.arguments);
  Py_DECREF(self->framework);
  Py_DECREF(self->function);
  PyObject_Free(self);
  Py_DECREF(started_type);
}

static void wake_caller(void *object) {
  TAKE_TURN();
  StartedObject *self = object;
  self->stage = FINISHED;
  if (self->is_abandoned)
    discard_outcome(self);
  else if (discard_result(OUTSIDE_TURN(PyObject_CallNoArgs(self->wake))) < 0)
    PyErr_WriteUnraisable(self->wake);
  Py_CLEAR(self->wake);
  Py_DECREF(self);
}

/* Once Python is exiting, an exit handler may still await a call. One that is abandoned then keeps
 * its arguments for good. */
static void finished(ndb_started_call *go, ndb_status status) {
  StartedObject *self = (StartedObject *)((char *)go - offsetof(StartedObject, go));
  self->status = status;
  run_in_python(wake_caller, self, !__atomic_load_n(&self->is_abandoned, __ATOMIC_RELAXED));
}

static int tell_go(StartedObject *self, const char *symbol) {
  __typeof__(ndb_call_start) *function = library_symbol(self->link.library, symbol);
  if (!function) return -1;
  PyThreadState *thread = begin_go_unlocked();
  function(&self->go);
  end_go_unlocked(thread);
  return 0;
}

static PyObject *wrong_stage(void) {
  PyErr_SetString(PyExc_RuntimeError, "the call is not at that stage, or is another process's");
  return NULL;
}

static PyObject *started_start(PyObject *object, PyObject *args) {
  TAKE_TURN();
  StartedObject *self = (StartedObject *)object;
  PyObject *wake, *given;
  if (!PyArg_ParseTuple(args, "OO", &wake, &given)) return NULL;
  if (self->stage != PREPARED || !is_linked(&self->link)) return wrong_stage();
  self->stage = RUNNING;
  self->wake = Py_NewRef(wake);
  self->given = Py_NewRef(given);
  Py_INCREF(object);
  if (tell_go(self, "ndb_call_start") == 0) Py_RETURN_NONE;
  self->stage = PREPARED;
  Py_CLEAR(self->wake);
  Py_CLEAR(self->given);
  Py_DECREF(self);
  return NULL;
}

static PyObject *started_result(PyObject *object, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  StartedObject *self = (StartedObject *)object;
  return self->stage == FINISHED ? take_outcome(self, true) : wrong_stage();
}

static PyObject *started_abandon(PyObject *object, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  StartedObject *self = (StartedObject *)object;
  __atomic_store_n(&self->is_abandoned, true, __ATOMIC_RELAXED);
  discard_outcome(self);
  if (self->stage == RUNNING && is_linked(&self->link) && tell_go(self, "ndb_call_cancel") < 0)
    return NULL;
  Py_RETURN_NONE;
}

/* Python runs while Go has the tensors, and may give them other memory. */
static void move_loans(loans *from, loans *to) {
  *to = *from;
  if (from->all == from->few) to->all = to->few;
  begin_loans(from);
  for (loan *entry = to->all; entry < to->all + to->count; entry++)
    if (entry->block) keep_loan(entry->object, entry->block);
}

PyObject *prepare_started(PyObject *function, const instance *chosen, const void *arguments,
                          const ndb_operation *operation, PyObject *framework, loans *held) {
  const value_type *types = chosen->arguments;
  size_t words = types->size / 8 + 1;
  uint64_t *memory = PyMem_Calloc(words + types->next->size / 8 + 1, sizeof *memory);
  if (!memory) return PyErr_NoMemory();
  StartedObject *self = (StartedObject *)PyType_GenericAlloc(started_type, 0);
  if (!self) {
    PyMem_Free(memory);
    return NULL;
  }
  memcpy(memory, arguments, types->size);
  self->go = (ndb_started_call){{.function = chosen->id,
                                 .arguments = memory,
                                 .results = memory + words,
                                 .operation = operation},
                                finished};
  self->function = Py_NewRef(function);
  self->result_types = types->next;
  self->link = chosen->link;
  self->framework = Py_NewRef(framework);
  move_loans(held, &self->held);
  return &self->ob_base;
}

bool add_sequel(PyObject *object, sequel *then, void *state) {
  if (!Py_IS_TYPE(object, started_type)) return false;
  ((StartedObject *)object)->sequel = then;
  ((StartedObject *)object)->sequel_state = state;
  return true;
}

int init_started(PyObject *module) {
  static PyMethodDef methods[] = {
      {"start", started_start, METH_VARARGS,
       "start($self, wake, arguments, /)\n--\n\nRun the call, and keep the arguments until it has "
       "ended. "
       "Another thread calls wake when it has finished."},
      {"result", started_result, METH_NOARGS,
       "result($self, /)\n--\n\nReturn or raise what a finished call did."},
      {"abandon", started_abandon, METH_NOARGS,
       "abandon($self, /)\n--\n\nCancel the call's context, and free whatever it returns."},
      {0}};
  static PyType_Slot slots[] = {{Py_tp_dealloc, started_dealloc}, {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"ndbridge._core._Started", sizeof(StartedObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return (started_type = add_type(module, &spec)) ? 0 : -1;
}
