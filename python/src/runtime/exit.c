/* Keeping other threads out of the interpreter once Python has begun to exit. */
#include "runtime/release.h"

/* Python.h comes first. */
#include <limits.h>
#include <pthread.h>

static int counts[ACTIVITY_COUNT]; /* Atomic: threads in each activity. */
static bool exiting;               /* Atomic. */
static pthread_t exit_thread;

bool begin_activity(activity kind) {
  __atomic_fetch_add(&counts[kind], 1, __ATOMIC_SEQ_CST);
  return !__atomic_load_n(&exiting, __ATOMIC_SEQ_CST);
}

void end_activity(activity kind) { __atomic_fetch_sub(&counts[kind], 1, __ATOMIC_SEQ_CST); }

bool is_active(activity kind) { return __atomic_load_n(&counts[kind], __ATOMIC_SEQ_CST) > 0; }

bool is_exit_thread(void) {
  return __atomic_load_n(&exiting, __ATOMIC_SEQ_CST) && pthread_equal(pthread_self(), exit_thread);
}

static void wait_for_end(activity kind, int most_ms) {
  for (int ms = 0; ms < most_ms && is_active(kind); ms++) usleep(1000);
}

/* After this, no foreign thread touches the interpreter, and what they queue may leak. */
static PyObject *at_exit(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)self, (void)unused;
  exit_thread = pthread_self();
  __atomic_store_n(&exiting, true, __ATOMIC_SEQ_CST);
  wait_for_end(WAKING, INT_MAX);
  /* These not for ever, since a deleter or a callback may block. */
  PyThreadState *state = PyEval_SaveThread();
  wait_for_end(DRAINING, 5000);
  wait_for_end(FOREIGN_VISIT, 2000); /* One that shutdown caught inside torch would abort. */
  PyEval_RestoreThread(state);
  drain_releases();
  Py_RETURN_NONE;
}

void exit_after_fork(void) { memset(counts, 0, sizeof counts); }

int init_exit(void) {
  static PyMethodDef definition = {"drain_at_exit", at_exit, METH_NOARGS, NULL};
  PyObject *function = PyCFunction_New(&definition, NULL);
  PyObject *result = function ? CALL_PYTHON("atexit", "register", function) : NULL;
  Py_XDECREF(function);
  return discard_result(result);
}
