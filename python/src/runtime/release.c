/* Where and when the deleters of imported tensors run.
 *
 * Such a deleter takes the GIL. On a goroutine or another foreign thread that can
 * deadlock, and at exit it aborts, so there the block is queued for a Python thread.
 * It is also queued under a call into Go, and under another deleter: a long chain
 * of round trips then unwinds in a loop, and not on the stack. */
#include <pthread.h>
#include <sched.h>

#include "runtime/runtime.h"

/* Calls into Go, and deleters, running on this thread. */
static _Thread_local __attribute__((tls_model("initial-exec"))) int depth;
static ndb_array *queue; /* Atomic. Linked through tensor.data, which is no longer needed. */
static int waking;       /* Atomic: threads inside wake_python. */
static int draining;     /* Atomic: threads inside drain, or on their way to the GIL. */
static int visiting;     /* Atomic: foreign threads inside run_in_python. */
static pthread_t exit_thread;
static PyInterpreterState *interpreter;
static bool wake_pending, exiting; /* Atomic. */

static bool on_python_thread(void) { return Py_IsInitialized() && PyGILState_GetThisThreadState(); }

static inline bool queue_is_empty(void) { return !__atomic_load_n(&queue, __ATOMIC_RELAXED); }

/* For a Python thread, with or without the GIL. */
static void run_deleters(void) {
  depth++;
  for (ndb_array *block; (block = __atomic_exchange_n(&queue, NULL, __ATOMIC_ACQUIRE));) {
    while (block) {
      ndb_array *next = block->tensor.data;
      ndb_block_release_import(block);
      block = next;
    }
  }
  depth--;
}

/* Python ends a daemon thread that takes the GIL during shutdown, and inside torch's
 * deleter that aborts. So from at_exit on, only the thread that ran it drains. */
static void drain(void) {
  __atomic_fetch_add(&draining, 1, __ATOMIC_SEQ_CST);
  if (!__atomic_load_n(&exiting, __ATOMIC_SEQ_CST) || is_exit_thread()) run_deleters();
  __atomic_fetch_sub(&draining, 1, __ATOMIC_SEQ_CST);
}

static int drain_when_woken(void *unused) {
  (void)unused;
  __atomic_store_n(&wake_pending, false, __ATOMIC_SEQ_CST);
  drain();
  return 0;
}

/* Asks the main thread to drain. It may be slow to, so every call drains as well. */
static void wake_python(void) {
  __atomic_fetch_add(&waking, 1, __ATOMIC_SEQ_CST);
  /* at_exit never runs if the package was first imported by another exit handler. */
  if (!__atomic_load_n(&exiting, __ATOMIC_SEQ_CST) && Py_IsInitialized() &&
      !__atomic_exchange_n(&wake_pending, true, __ATOMIC_SEQ_CST) &&
      Py_AddPendingCall(drain_when_woken, NULL) < 0)
    __atomic_store_n(&wake_pending, false, __ATOMIC_SEQ_CST);
  __atomic_fetch_sub(&waking, 1, __ATOMIC_SEQ_CST);
}

void release_python_import(ndb_array *block) {
  if (depth == 0 && on_python_thread()) {
    depth++;
    ndb_block_release_import(block);
    depth--;
    if (!queue_is_empty()) drain();
    return;
  }
  ndb_array *head = __atomic_load_n(&queue, __ATOMIC_RELAXED);
  do block->tensor.data = head;
  while (
      !__atomic_compare_exchange_n(&queue, &head, block, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  if (depth == 0) wake_python();
}

/* Any thread, with or without the GIL, and after shutdown. */
void ndb_release_exported(ndb_array *block) {
  if (block->release == release_python_import) {
    ndb_block_release(block);
    return;
  }
  depth++;
  ndb_block_release(block);
  if (--depth > 0 || queue_is_empty()) return;
  if (on_python_thread())
    drain();
  else
    wake_python();
}

/* Deleters may run Python code, which must not see or replace an exception. */
void release_block(ndb_array *block) {
  if (!block) return;
  if (PyErr_Occurred())
    KEEPING_EXCEPTION(ndb_release_exported(block));
  else
    ndb_release_exported(block);
}

void discard_export(ndb_managed managed) { KEEPING_EXCEPTION(ndb_managed_delete(managed)); }

void begin_go(void) { depth++; }

void end_go(void) {
  if (--depth == 0 && !queue_is_empty() && Py_IsInitialized()) KEEPING_EXCEPTION(drain());
}

void end_go_anywhere(void) {
  if (--depth == 0 && !queue_is_empty()) wake_python();
}

PyThreadState *begin_go_unlocked(void) {
  signals_check();
  begin_go();
  return PyEval_SaveThread();
}

void end_go_unlocked(PyThreadState *state) {
  PyEval_RestoreThread(state);
  end_go();
}

bool is_exit_thread(void) {
  return __atomic_load_n(&exiting, __ATOMIC_SEQ_CST) && pthread_equal(pthread_self(), exit_thread);
}

/* Before 3.14, Python ends a thread that asks for the GIL during shutdown. Go would crash
 * if one of its threads ended, so it sleeps for good, as it does from 3.14. */
static void sleep_for_good(void *unused) {
  (void)unused;
  for (;;) pause();
}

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

/* Not for ever: under tracemalloc, the maker can be waiting for the GIL, which is harmless. */
static void before_fork(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec++;
  fork_has_lock = pthread_mutex_timedlock(&making_state, &deadline) == 0;
}

static void after_fork_in_parent(void) {
  if (fork_has_lock) pthread_mutex_unlock(&making_state);
}

static void work_with_gil(void (*work)(void *), void *data) {
  PyGILState_STATE gil = take_gil();
  __atomic_fetch_sub(&draining, 1, __ATOMIC_SEQ_CST);
  /* Python code runs here anyway, so deleters may too. Else a long call would pile them up. */
  int outer = depth;
  depth = 0;
  if (!queue_is_empty()) KEEPING_EXCEPTION(drain());
  work(data);
  depth = outer;
  PyGILState_Release(gil);
}

bool run_in_python(void (*work)(void *), void *data, bool exit_waits) {
  __atomic_fetch_add(&draining, 1, __ATOMIC_SEQ_CST);
  bool is_foreign = !on_python_thread();
  bool late = __atomic_load_n(&exiting, __ATOMIC_SEQ_CST) && !exit_waits && is_foreign;
  if (late || !Py_IsInitialized()) {
    __atomic_fetch_sub(&draining, 1, __ATOMIC_SEQ_CST);
    return false;
  }
  __atomic_fetch_add(&visiting, is_foreign, __ATOMIC_SEQ_CST);
  pthread_cleanup_push(sleep_for_good, NULL);
  work_with_gil(work, data);
  pthread_cleanup_pop(false);
  __atomic_fetch_sub(&visiting, is_foreign, __ATOMIC_SEQ_CST);
  return true;
}

/* Not for ever, since a deleter or a callback may block. */
static void wait_for_none(const int *threads, int most_ms) {
  for (int ms = 0; ms < most_ms && __atomic_load_n(threads, __ATOMIC_SEQ_CST) > 0; ms++)
    usleep(1000);
}

/* After this, no foreign thread touches the interpreter, and what they queue may leak. */
static PyObject *at_exit(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)self, (void)unused;
  exit_thread = pthread_self();
  __atomic_store_n(&exiting, true, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(&waking, __ATOMIC_SEQ_CST)) sched_yield();
  PyThreadState *state = PyEval_SaveThread();
  wait_for_none(&draining, 5000);
  wait_for_none(&visiting, 2000); /* One that shutdown caught inside torch would abort. */
  PyEval_RestoreThread(state);
  drain();
  Py_RETURN_NONE;
}

static void after_fork(void) {
  waking = draining = visiting = 0;
  wake_pending = false;
  pthread_mutex_init(&making_state, NULL);
}

int init_release(void) {
  static PyMethodDef definition = {"drain_at_exit", at_exit, METH_NOARGS, NULL};
  interpreter = PyInterpreterState_Get();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork);
  PyObject *function = PyCFunction_New(&definition, NULL);
  PyObject *result = function ? CALL_PYTHON("atexit", "register", function) : NULL;
  Py_XDECREF(function);
  Py_XDECREF(result);
  return result ? 0 : -1;
}
