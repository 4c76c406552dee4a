/* Running Python code from inside Go, on any thread. */
#include "runtime/release.h"

/* Python.h comes first. */
#include <pthread.h>

static PyInterpreterState *interpreter;

/* In Python 3.11, a child hangs if it was forked while another thread made its thread state,
 * which needs no GIL (CPython gh-112275). So there, a fork waits for that. */
static pthread_mutex_t making_state = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool fork_has_lock;

static PyGILState_STATE take_gil(void) {
  if (Py_Version >= 0x030C0000 || PyGILState_GetThisThreadState()) return PyGILState_Ensure();
  pthread_mutex_lock(&making_state);
  PyThreadState *state = PyThreadState_New(interpreter);
  pthread_mutex_unlock(&making_state);
  if (!state) return PyGILState_Ensure();
  PyEval_RestoreThread(state);
  return PyGILState_UNLOCKED; /* PyGILState_Release deletes the state, as if Ensure had made it. */
}

/* Before 3.14, Python ends a thread that asks for the GIL during shutdown. Go would crash
 * if one of its threads ended, so it sleeps for good, as it does from 3.14. */
static void sleep_for_good(void *unused) {
  (void)unused;
  for (;;) pause();
}

static void work_with_gil(void (*work)(void *), void *data) {
  PyGILState_STATE gil = take_gil();
  end_activity(DRAINING);
  run_outside_go(work, data);
  PyGILState_Release(gil);
}

bool run_in_python(void (*work)(void *), void *data, bool exit_waits) {
  bool is_late = !begin_activity(DRAINING);
  activity visit = on_python_thread() ? OWN_VISIT : FOREIGN_VISIT;
  if ((is_late && !exit_waits && visit == FOREIGN_VISIT) || !Py_IsInitialized()) {
    end_activity(DRAINING);
    return false;
  }
  begin_activity(visit);
  pthread_cleanup_push(sleep_for_good, NULL);
  work_with_gil(work, data);
  pthread_cleanup_pop(false);
  end_activity(visit);
  return true;
}

bool visits_are_stuck(void) {
  return !Py_IsInitialized() && (is_active(OWN_VISIT) || is_active(FOREIGN_VISIT));
}

/* Not for ever: under tracemalloc, the maker can be waiting for the GIL, which is harmless. */
void visits_before_fork(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec++;
  fork_has_lock = pthread_mutex_timedlock(&making_state, &deadline) == 0;
}

void visits_after_fork_in_parent(void) {
  if (fork_has_lock) pthread_mutex_unlock(&making_state);
}

void visits_after_fork(void) { pthread_mutex_init(&making_state, NULL); }

void init_visits(void) { interpreter = PyInterpreterState_Get(); }
