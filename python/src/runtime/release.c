/* Where and when the deleters of imported tensors run.
 *
 * Such a deleter takes the GIL. On a goroutine or another foreign thread that can
 * deadlock, and at exit it aborts, so there the block is queued for a Python thread.
 * It is also queued under a call into Go, and under another deleter: a long chain
 * of round trips then unwinds in a loop, and not on the stack. */
#include "runtime/release.h"

/* Calls into Go, and deleters, running on this thread. */
static _Thread_local __attribute__((tls_model("initial-exec"))) int depth;
static ndb_array *queue;  /* Atomic. Linked through tensor.data, which is no longer needed. */
static bool wake_pending; /* Atomic. */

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
 * deleter that aborts. So once the exit has begun, only its thread drains. */
void drain_releases(void) {
  if (begin_activity(DRAINING) || is_exit_thread()) run_deleters();
  end_activity(DRAINING);
}

static int drain_when_woken(void *unused) {
  (void)unused;
  __atomic_store_n(&wake_pending, false, __ATOMIC_SEQ_CST);
  drain_releases();
  return 0;
}

/* Asks the main thread to drain. It may be slow to, so every call drains as well. */
static void wake_python(void) {
  /* The exit handler never runs if the package was first imported by another exit handler. */
  if (begin_activity(WAKING) && Py_IsInitialized() &&
      !__atomic_exchange_n(&wake_pending, true, __ATOMIC_SEQ_CST) &&
      Py_AddPendingCall(drain_when_woken, NULL) < 0)
    __atomic_store_n(&wake_pending, false, __ATOMIC_SEQ_CST);
  end_activity(WAKING);
}

void release_python_import(ndb_array *block) {
  if (depth == 0 && on_python_thread()) {
    depth++;
    ndb_block_release_import(block);
    depth--;
    if (!queue_is_empty()) drain_releases();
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
    drain_releases();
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
  if (--depth == 0 && !queue_is_empty() && Py_IsInitialized()) KEEPING_EXCEPTION(drain_releases());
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

/* Python code runs here anyway, so deleters may too. Else a long call would pile them up. */
void run_outside_go(void (*work)(void *), void *data) {
  int outer = depth;
  depth = 0;
  if (!queue_is_empty()) KEEPING_EXCEPTION(drain_releases());
  work(data);
  depth = outer;
}

void release_after_fork(void) { wake_pending = false; }
