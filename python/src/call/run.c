/* Entering a library through ndb_call_run, and running signal handlers while it works. */
#include "call/call.h"

/* Python.h comes first. */
#include <setjmp.h>
#include <time.h>

#include "private/float_mode.h"

/* Closing runs no signal handler for this long. One that is stuck can then be interrupted. */
enum { CLOSING_MS = 1000 };

int link_function(linkage *link, const char *key, uintptr_t *id) {
  ndb_float_mode callers = ndb_begin_standard_floats(); /* Go's first threads inherit it. */
  int status = library_ready(link->library);
  ndb_end_standard_floats(callers);
  if (status < 0) return -1;
  __typeof__(ndb_call_find) *find = library_symbol(link->library, "ndb_call_find");
  if (!find || !(link->run = library_symbol(link->library, "ndb_call_run"))) return -1;
  *id = find(key);
  link->close_id = find("close(o)()");
  link->release_id = find("release(o)()");
  link->loads = link->library->loads;
  return 0;
}

typedef struct running_call {
  ndb_call call;
  linkage link; /* A copy, since a forked child may link the function again. */
  int64_t uninterrupted_until;
  PyThreadState *thread;
  sigjmp_buf around_go; /* A forked child's way back from poll_signals. */
} running_call;

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Runs Python's signal handlers. If one raises, that exception is the call's. If one forks, the
 * child must not return into Go, which would wait for threads and locks that are gone. */
static int poll_signals(ndb_call *call) {
  running_call *running = (running_call *)call;
  if (now_ms() < running->uninterrupted_until) return NDB_CALL_GO_ON;
  PyEval_RestoreThread(running->thread);
  int answer = OUTSIDE_TURN(PyErr_CheckSignals()) < 0 ? NDB_CALL_CANCEL : NDB_CALL_GO_ON;
  bool is_child = !is_linked(&running->link);
  if (is_child && !PyErr_Occurred())
    raise_status(NDB_ERR_FORKED, "a Go call does not survive a fork");
  running->thread = PyEval_SaveThread();
  if (is_child) siglongjmp(running->around_go, 1);
  return answer;
}

static ndb_status run_polled(running_call *running) {
  ndb_float_mode callers = ndb_get_float_mode();
  running->call.poll = poll_signals;
  if (sigsetjmp(running->around_go, 0) == 0) return running->link.run(&running->call);
  ndb_set_float_mode(callers);
  return NDB_ERR_FORKED;
}

static void raise_failure(ndb_status status, const ndb_call *call) {
  if (call->callback_failure && raise_callback_failure(call->callback_failure)) return;
  if (call->callback_failure == CALLBACK_AT_EXIT && !call->poll) {
    PyErr_SetNone(PyExc_SystemExit); /* A daemon thread ends without a word. */
  } else if (!call->message) {
    PyErr_NoMemory();
  } else if ((int)status == NDB_CALL_OVERFLOW) {
    PyErr_Format(PyExc_OverflowError, "%s", call->message);
  } else if (status != NDB_ERR_OS || !call->os_error) {
    raise_status(status, call->message);
  } else {
    /* OSError picks its subclass by the number. */
    PyObject *path = call->path ? PyUnicode_DecodeFSDefault(call->path) : Py_NewRef(Py_None);
    PyObject *error = PyObject_CallFunction(PyExc_OSError, "iNN", call->os_error,
                                            PyUnicode_FromFormat("%s", call->message), path);
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
  }
}

call_outcome end_failed(ndb_status status, const ndb_call *call) {
  call_outcome outcome = PyErr_Occurred() ? CALL_INTERRUPTED : CALL_FAILED;
  if (outcome == CALL_FAILED) raise_failure(status, call);
  free(call->message);
  free(call->path);
  return outcome;
}

static inline call_outcome run(const linkage *link, uintptr_t id, const void *arguments,
                               void *results, const ndb_operation *operation, const ndb_gpu *gpu,
                               int64_t uninterrupted_until) {
  running_call running; /* One initializer would clear it all first, with a slow instruction. */
  running.call = (ndb_call){.function = id,
                            .arguments = arguments,
                            .results = results,
                            .operation = operation,
                            .gpu = gpu};
  running.link = *link;
  running.uninterrupted_until = uninterrupted_until;
  bool is_main = PyThread_get_thread_ident() == main_thread;
  running.thread = begin_go_unlocked();
  ndb_status status = is_main ? run_polled(&running) : running.link.run(&running.call);
  end_go_unlocked(running.thread);
  return status == NDB_OK ? CALL_RETURNED : end_failed(status, &running.call);
}

call_outcome run_function(const linkage *link, uintptr_t id, const void *arguments, void *results,
                          const ndb_operation *operation, const ndb_gpu *gpu) {
  return run(link, id, arguments, results, operation, gpu, 0);
}

call_outcome find_shapes(const linkage *link, uintptr_t id, const void *arguments,
                         ndb_operation operation) {
  operation.flags |= NDB_ONLY_SHAPES;
  ndb_call call = {.function = id, .arguments = arguments, .operation = &operation};
  begin_go();
  ndb_status status = link->run(&call);
  end_go();
  return status == NDB_OK ? CALL_RETURNED : end_failed(status, &call);
}

call_outcome run_closer(const linkage *link, uintptr_t id, uint64_t handle) {
  if (visits_are_stuck()) return CALL_RETURNED; /* Go might wait for one. */
  return run(link, id, &handle, NULL, NULL, NULL, now_ms() + CLOSING_MS);
}
