/* Takes a CPU profile in every Go library at once, each into a file of its own.
 *
 * Each runtime wants SIGPROF for itself, so one handler passes it to all. Only a runtime that
 * is running on the interrupted thread then records a sample. */
#include "runtime/runtime.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <time.h>

#include "runtime/signals.h"

enum { PERIOD_NS = 10000000 }; /* That of runtime/pprof. */

typedef struct profiler {
  __typeof__(ndb_stop_cpu_profile) *stop;
  library *library;
  struct sigaction action;
} profiler;

static profiler profilers[MAX_RUNTIMES];
static int profiler_count; /* Atomic. */
static PyObject *folder;   /* Bytes, while a profile runs. */

/* A thread has a timer from each runtime that it has entered, and there is one for the
 * process. Together they may give one sample for each period of the thread's time. */
static bool is_sample_due(void) {
  static _Thread_local __attribute__((tls_model("initial-exec"))) int64_t due;
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  int64_t now = used.tv_sec * 1000000000 + used.tv_nsec;
  if (now < due && now > due - 2 * PERIOD_NS) return false; /* A fork sets the clock back. */
  due = (now < due ? now : Py_MAX(due, now - PERIOD_NS)) + PERIOD_NS;
  return true;
}

static void on_tick(int number, siginfo_t *info, void *context) {
  if (!is_sample_due()) return;
  /* Every runtime would count a tick of the process's timer, as time outside Go. */
  siginfo_t tick = *info;
  tick.si_code = SI_TIMER;
  for (int i = __atomic_load_n(&profiler_count, __ATOMIC_ACQUIRE); i-- > 0;)
    call_handler(&profilers[i].action, number, &tick, context);
}

int start_profile_of(library *lib) {
  if (!folder) return 0;
  __typeof__(ndb_stop_cpu_profile) *stop = library_symbol(lib, "ndb_stop_cpu_profile");
  if (!stop) return -1;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%d", PyBytes_AsString(folder), profiler_count);
  /* Once it has stopped, Go passes the signal to the handler that it finds now. */
  signal(SIGPROF, SIG_IGN);
  ndb_status status = CALL_LIBRARY(lib, ndb_start_cpu_profile, path);
  if (status == NDB_OK) {
    profilers[profiler_count] = (profiler){.stop = stop, .library = lib};
    sigaction(SIGPROF, NULL, &profilers[profiler_count].action);
    __atomic_store_n(&profiler_count, profiler_count + 1, __ATOMIC_RELEASE);
  }
  struct sigaction action = {.sa_sigaction = on_tick,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigfillset(&action.sa_mask); /* As Go's handler expects. */
  sigaction(SIGPROF, &action, NULL);
  return status ? -1 : 0;
}

/* SIGPROF stays ignored, since a thread keeps its timer until it next enters Go. */
static PyObject *stop_profile(PyObject *module, PyObject *owner) {
  TAKE_TURN();
  (void)module;
  if (owner != folder) Py_RETURN_NONE;
  signal(SIGPROF, SIG_IGN);
  for (int i = __atomic_exchange_n(&profiler_count, 0, __ATOMIC_ACQ_REL); i-- > 0;) {
    ndb_status status = profilers[i].stop();
    if (status && !PyErr_Occurred()) raise_status(status, profilers[i].library->last_error());
  }
  Py_CLEAR(folder);
  return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *start_profile(PyObject *module, PyObject *path) {
  TAKE_TURN();
  (void)module;
  if (!PyBytes_AsString(path) || library_ready(stock_library) < 0) return NULL;
  struct sigaction now;
  sigaction(SIGPROF, NULL, &now);
  if (folder || is_function(&now))
    return PyErr_Format(PyExc_RuntimeError, "cannot start a CPU profile: %s",
                        folder ? "one is running" : "another profiler handles SIGPROF");
  folder = Py_NewRef(path);
  FOR_RUNNING(lib) {
    if (start_profile_of(lib) < 0) return NULL;
  }
  Py_RETURN_NONE;
}

/* A child has neither the timers nor the runtimes. */
void profile_after_fork(void) {
  if (folder) signal(SIGPROF, SIG_IGN);
  folder = NULL;
  profiler_count = 0;
}

PyMethodDef profile_functions[] = {
    {"_start_profile", start_profile, METH_O,
     "_start_profile(folder, /)\n--\n\nCall _stop_profile afterwards, even if this fails."},
    {"_stop_profile", stop_profile, METH_O,
     "_stop_profile(folder, /)\n--\n\nEnd the profile that was started with this very object."},
    {0},
};
