/* Go assumes that it alone handles signals, and so does Python. This keeps that true enough:
 *
 * - A fault in a Go library goes to that runtime: see faults.c.
 * - A signal for Python that lands on one of Go's threads is passed to the main thread.
 * - Every handler gets SA_ONSTACK, since a goroutine's stack is too small for it. */
#include "runtime/signals.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <link.h>
#include <time.h>

typedef struct code_range {
  uintptr_t start, size;
} code_range;

typedef struct runtime {
  code_range code;
  struct sigaction action; /* Go has one handler for all signals. */
} runtime;

unsigned long main_thread;
static runtime runtimes[MAX_RUNTIMES];
static int runtime_count; /* Atomic. */
static code_range python_code;
static PyObject *faulthandler;
static PyCFunction faulthandler_is_enabled; /* Called directly, since every call of Go asks. */
static void (*python_handler)(int); /* The one that signal.signal installs, once it is known. */

static bool contains(code_range code, uintptr_t address) {
  return address - code.start < code.size;
}

static int find_segment(struct dl_phdr_info *object, size_t size, void *data) {
  (void)size;
  code_range *found = data;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    code_range code = {object->dlpi_addr + segment->p_vaddr, segment->p_memsz};
    if (segment->p_type != PT_LOAD || !contains(code, found->start)) continue;
    *found = code;
    return 1;
  }
  return 0;
}

/* The loaded segment that holds a function. It is empty for NULL. */
static code_range code_around(void *function) {
  code_range code = {(uintptr_t)function, 0};
  if (function) dl_iterate_phdr(find_segment, &code);
  return code;
}

void call_handler(const struct sigaction *action, int number, siginfo_t *info, void *context) {
  if (action->sa_flags & SA_SIGINFO)
    action->sa_sigaction(number, info, context);
  else
    action->sa_handler(number);
}

/* ---- Go's runtimes ---- */

static int count_runtimes(void) { return __atomic_load_n(&runtime_count, __ATOMIC_ACQUIRE); }

const struct sigaction *runtime_at(uintptr_t address) {
  for (int i = count_runtimes(); i-- > 0;)
    if (contains(runtimes[i].code, address)) return &runtimes[i].action;
  return NULL;
}

bool has_runtimes(void) { return count_runtimes() > 0; }

/* ---- Python's handler ---- */

/* The kernel picks another thread while Go blocks signals on the main one, as it does to
 * preempt it. CPython 3.11 then runs no handler until the main thread next releases the GIL,
 * and no release wakes that thread from a system call. */
static void on_python_signal(int number) {
  int error = errno;
  if (!Py_IsInitialized() || PyGILState_GetThisThreadState() ||
      pthread_equal(pthread_self(), (pthread_t)main_thread))
    python_handler(number);
  else
    pthread_kill((pthread_t)main_thread, number);
  errno = error;
}

/* The interpreter's other handlers are faulthandler's, with these flags, and readline's. */
static bool is_python_handler(int number, const struct sigaction *action) {
  if (!python_handler && contains(python_code, (uintptr_t)action->sa_handler) &&
      !(action->sa_flags & (SA_RESTART | SA_NODEFER | SA_SIGINFO)) && number != SIGWINCH)
    python_handler = action->sa_handler;
  return action->sa_handler == python_handler;
}

/* ---- Checking what others have installed ---- */

/* Without a GIL, the main thread may have set a handler since `seen` was read. That one stays. */
static void replace_handler(int number, void (*seen)(int), const struct sigaction *wanted) {
  struct sigaction replaced;
  if (sigaction(number, wanted, &replaced) == 0 && replaced.sa_handler != seen)
    sigaction(number, &replaced, NULL);
}

static void restore_handlers(void) {
  guard_faults();
  for (int number = 1; number < SIGRTMIN; number++) {
    struct sigaction now;
    if (sigaction(number, NULL, &now) < 0 || !is_function(&now)) continue;
    bool is_pythons = is_python_handler(number, &now);
    if (!is_pythons && now.sa_flags & SA_ONSTACK) continue;
    struct sigaction wanted = now;
    if (is_pythons) wanted.sa_handler = on_python_signal;
    wanted.sa_flags |= SA_ONSTACK;
    replace_handler(number, now.sa_handler, &wanted);
  }
}

/* Nothing tells a process that a handler has changed, and asking takes longer than a call of Go.
 * So calls earn one check for each tick of the coarse clock, and can save a few. A tight loop uses
 * those up. Importing a library takes more than a tick, but switching faulthandler does not. */
enum { MAX_CHECKS = 64, TICK_NS = 4000000 };
static int64_t checks_left;

void signals_check(void) {
  static int64_t last_tick;
  static PyObject *last_enabled;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  int64_t tick = now.tv_sec * (1000000000 / TICK_NS) + now.tv_nsec / TICK_NS;
  PyObject *enabled = faulthandler_is_enabled(faulthandler, NULL);
  Py_DECREF(enabled); /* True or False. */
  checks_left = Py_MIN(checks_left + (tick - last_tick) + (enabled != last_enabled), MAX_CHECKS);
  last_tick = tick, last_enabled = enabled;
  if (checks_left == 0 || !has_runtimes()) return;
  checks_left--;
  restore_handlers();
}

/* ---- Loading and forking ---- */

bool signals_have_room(void) { return runtime_count < MAX_RUNTIMES; }

void signals_after_load(void *code) {
  runtime loaded = {.code = code_around(code)};
  sigaction(SIGSEGV, NULL, &loaded.action);
  /* The handler is another's if someone else had loaded the library already. */
  uintptr_t found = (uintptr_t)loaded.action.sa_sigaction;
  if (contains(loaded.code, found) && !runtime_at(found)) {
    runtimes[runtime_count] = loaded;
    __atomic_store_n(&runtime_count, runtime_count + 1, __ATOMIC_RELEASE);
  }
  faults_after_load();
  checks_left = MAX_CHECKS;
  signals_check();
}

/* The runtimes are dead. Their fault handlers, and ours, still pass on what is not theirs. */
void signals_after_fork(void) {
  runtime_count = 0;
  main_thread = PyThread_get_thread_ident();
}

int init_signals(void) {
  PyObject *thread = CALL_PYTHON("threading", "main_thread", NULL);
  PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  Py_XDECREF(thread);
  if (!ident) return -1;
  main_thread = PyLong_AsUnsignedLongMask(ident);
  Py_DECREF(ident);
  python_code = code_around((void *)PyOS_setsig);
  static PyObject *is_enabled;
  if (find_python_function(&is_enabled, "faulthandler", "is_enabled") < 0) return -1;
  faulthandler = PyCFunction_GetSelf(is_enabled);
  faulthandler_is_enabled = PyCFunction_GetFunction(is_enabled);
  return faulthandler_is_enabled ? 0 : -1;
}
