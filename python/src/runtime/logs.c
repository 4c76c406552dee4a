/* Carries the log records of every Go library to Python.
 *
 * A goroutine that took the GIL while it held a logger's lock could deadlock, so one thread
 * of ours takes it instead. The goroutine waits until its record has been handled: records
 * then keep their order with Python's, and come out even if Go exits next. If that thread
 * is stuck, the goroutine leaves its record in the queue and goes on. */
#include "runtime/runtime.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

enum { STUCK_SECONDS = 1, EXIT_SECONDS = 5 };
/* Go prints a record itself if so many wait, or if it is fatal and was not handled in time. */
enum { MAX_QUEUED = 100000, FATAL_LEVEL = 12 };

typedef struct entry {
  struct entry *next;
  int level, line;
  char *message, *attributes, *file, *function; /* In text. */
  char text[];
} entry;

static struct queue {
  pthread_mutex_t lock;
  pthread_cond_t has_entries, has_progressed;
  entry *first, *last;
  uint64_t added, handled;
  bool has_thread, is_stuck, is_closed;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .has_entries = PTHREAD_COND_INITIALIZER,
           .has_progressed = PTHREAD_COND_INITIALIZER};

/* These are set under the GIL. */
static PyObject *receiver;
static bool forwarding;
static int32_t min_level;
static int (*holds_gil)(void); /* PyGILState_Check, which the Limited API lacks, or NULL. */

static entry *new_entry(const ndb_log_record *record) {
  size_t length = strlen(record->message) + strlen(record->attributes) + strlen(record->file) +
                  strlen(record->function);
  entry *e = malloc(sizeof *e + length + 4);
  if (!e) return NULL;
  *e = (entry){.level = record->level, .line = record->line, .message = e->text};
  e->attributes = stpcpy(e->message, record->message) + 1;
  e->file = stpcpy(e->attributes, record->attributes) + 1;
  e->function = stpcpy(e->file, record->file) + 1;
  strcpy(e->function, record->function);
  return e;
}

static void hand_to_python(const entry *e) {
  PyObject *result = PyObject_CallFunction(receiver, "iyyyiy", e->level, e->message, e->attributes,
                                           e->file, e->line, e->function);
  if (!result) PyErr_WriteUnraisable(receiver);
  Py_XDECREF(result);
}

static void *deliver(void *unused) {
  (void)unused;
  PyGILState_Ensure();
  PyThreadState *thread = PyEval_SaveThread();
  pthread_mutex_lock(&queue.lock);
  for (;;) {
    while (!queue.first) pthread_cond_wait(&queue.has_entries, &queue.lock);
    entry *e = queue.first;
    queue.first = e->next;
    pthread_mutex_unlock(&queue.lock);
    PyEval_RestoreThread(thread);
    hand_to_python(e);
    PyEval_SaveThread();
    free(e);
    pthread_mutex_lock(&queue.lock);
    queue.handled++;
    queue.is_stuck = false;
    pthread_cond_broadcast(&queue.has_progressed);
  }
  return NULL;
}

/* The next three need the lock. */

static bool start_thread(void) {
  pthread_t thread;
  if (!queue.has_thread && pthread_create(&thread, NULL, deliver, NULL) == 0) {
    pthread_detach(thread);
    queue.has_thread = true;
  }
  return queue.has_thread;
}

static void add(entry *e) {
  *(queue.first ? &queue.last->next : &queue.first) = e;
  queue.last = e;
  queue.added++;
  pthread_cond_signal(&queue.has_entries);
}

/* Waits for the entries that are there now, unless one of them takes so many seconds. */
static void await_entries(int seconds) {
  for (uint64_t goal = queue.added; queue.handled < goal && !queue.is_stuck;) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    uint64_t before = queue.handled;
    if (pthread_cond_timedwait(&queue.has_progressed, &queue.lock, &deadline) == ETIMEDOUT)
      queue.is_stuck = queue.handled == before;
  }
}

/* An ndb_log_handler. */
static int take_record(const ndb_log_record *record, void *unused) {
  (void)unused;
  entry *e = new_entry(record);
  pthread_mutex_lock(&queue.lock);
  bool taken = e && !queue.is_closed && queue.added - queue.handled < MAX_QUEUED && start_thread();
  if (taken) {
    add(e);
    uint64_t place = queue.added;
    if (!holds_gil || !holds_gil()) await_entries(STUCK_SECONDS);
    if (record->level >= FATAL_LEVEL) taken = queue.handled >= place;
  } else {
    free(e);
  }
  pthread_mutex_unlock(&queue.lock);
  return !taken;
}

static __typeof__(ndb_set_log_handler) *setter_of(library *lib) {
  return library_symbol(lib, "ndb_set_log_handler");
}

int forward_logs_of(library *lib) {
  if (!forwarding) return 0;
  __typeof__(ndb_set_log_handler) *set = setter_of(lib);
  if (!set) return -1;
  set(take_record, NULL, min_level);
  return 0;
}

static PyObject *forward_logs(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *function;
  int on, level;
  if (!PyArg_ParseTuple(args, "Opi", &function, &on, &level)) return NULL;
  if (!receiver) {
    receiver = Py_NewRef(function);
    holds_gil = (int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Check");
  }
  forwarding = on, min_level = level;
  FOR_RUNNING(lib) {
    __typeof__(ndb_set_log_handler) *set = setter_of(lib);
    if (!set) return NULL;
    PyThreadState *state = begin_go_unlocked(); /* It waits for the record in progress. */
    set(on ? take_record : NULL, NULL, level);
    end_go_unlocked(state);
  }
  Py_RETURN_NONE;
}

static PyObject *finish_logs(PyObject *module, PyObject *unused) {
  TAKE_TURN();
  (void)module, (void)unused;
  PyThreadState *state = PyEval_SaveThread();
  pthread_mutex_lock(&queue.lock);
  queue.is_closed = true, queue.is_stuck = false;
  await_entries(EXIT_SECONDS);
  pthread_mutex_unlock(&queue.lock);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

/* The entries are the parent's to deliver. */
void logs_after_fork(void) {
  queue = (struct queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .has_entries = PTHREAD_COND_INITIALIZER,
                         .has_progressed = PTHREAD_COND_INITIALIZER};
}

PyMethodDef log_functions[] = {
    {"_forward_logs", forward_logs, METH_VARARGS,
     "_forward_logs(receiver, on, min_level, /)\n--\n\nThe first receiver stays. See logs.py."},
    {"_finish_logs", finish_logs, METH_NOARGS,
     "_finish_logs()\n--\n\nDeliver what is queued. Go prints all later records itself."},
    {0},
};
