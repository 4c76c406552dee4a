/* Taking turns on free-threaded Python. See turns.h. */
#include "runtime/runtime.h"

#ifdef Py_GIL_DISABLED

/* Python.h comes first. */
#include <pthread.h>

static PyMutex mutex;

/* During shutdown no other thread runs. But a daemon thread may have been handed the mutex
 * just before Python stopped it for good. */
void begin_turn(turn *own) {
  if ((own->is_taken = !Py_IsFinalizing())) PyCriticalSection_BeginMutex(&own->section, &mutex);
}

void end_turn(turn *own) {
  if (own->is_taken) PyCriticalSection_End(&own->section);
}

/* Detaching suspends all of a thread's sections, and attaching resumes only the innermost. */
void begin_absence(absence *own) {
  own->mutex = (PyMutex){0};
  PyCriticalSection_BeginMutex(&own->section, &own->mutex);
  PyEval_RestoreThread(PyEval_SaveThread());
}

/* ---- Forks ---- */

/* CPython 3.14 has no call for this. Its links have a tag in their two lowest bits. */
static bool has_turn(void) {
  enum { SUSPENDED = 1, TAG = 3 };
  const PyThreadState *thread = PyThreadState_GetUnchecked();
  for (uintptr_t link = thread ? thread->critical_section : 0; link && !(link & SUSPENDED);) {
    const PyCriticalSection *section = (PyCriticalSection *)(link & ~(uintptr_t)TAG);
    if (section->_cs_mutex == &mutex) return true;
    link = section->_cs_prev;
  }
  return false;
}

/* os.fork stops all other threads between turns, but one may have been handed the mutex. */
static void after_fork(void) {
  mutex = (PyMutex){0};
  if (has_turn()) PyMutex_Lock(&mutex);
}

void init_turns(void) { pthread_atfork(NULL, NULL, after_fork); }

#endif
