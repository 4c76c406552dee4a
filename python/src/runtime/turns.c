/* Taking turns on free-threaded Python. See turns.h. */
#include "runtime/runtime.h"

#ifdef Py_GIL_DISABLED

static PyMutex mutex;
/* Whether the innermost of this thread's turns and absences is a turn. */
static _Thread_local bool in_turn;

/* During shutdown no other thread runs. But a daemon thread may have been handed the mutex
 * just before Python stopped it for good. */
void begin_turn(turn *own) {
  if (!(own->is_taken = !Py_IsFinalizing())) return;
  PyCriticalSection_BeginMutex(&own->section, &mutex);
  own->was_in_turn = in_turn;
  in_turn = true;
}

void end_turn(turn *own) {
  if (!own->is_taken) return;
  in_turn = own->was_in_turn;
  PyCriticalSection_End(&own->section);
}

/* Detaching suspends all of a thread's sections, and attaching resumes only the innermost. */
void begin_absence(absence *own) {
  *own = (absence){.was_in_turn = in_turn};
  in_turn = false;
  PyCriticalSection_BeginMutex(&own->section, &own->mutex);
  PyEval_RestoreThread(PyEval_SaveThread());
}

void end_absence(absence *own) {
  PyCriticalSection_End(&own->section);
  in_turn = own->was_in_turn;
}

/* os.fork stops all other threads between turns, but one may have been handed the mutex. */
void turns_after_fork(void) {
  if (!in_turn) mutex = (PyMutex){0};
}

#endif
