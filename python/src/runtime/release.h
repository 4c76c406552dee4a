/* What release.c, visits.c and exit.c share. Any thread may call these, without the GIL. */
#ifndef NDB_RELEASE_H
#define NDB_RELEASE_H

#include "runtime/runtime.h"

static inline bool on_python_thread(void) {
  return Py_IsInitialized() && PyGILState_GetThisThreadState();
}

/* ---- exit.c ---- */

/* What a thread may be in the middle of when Python exits. */
typedef enum activity {
  WAKING,        /* Asking the main thread to run deleters. */
  DRAINING,      /* Running deleters, or on the way to the GIL. */
  FOREIGN_VISIT, /* In run_in_python, on a thread that is not Python's. */
  OWN_VISIT,     /* The same on one that is. The exit does not wait for it. */
  ACTIVITY_COUNT
} activity;

/* Returns false if the exit has begun, and so may not wait. End the activity in either case. */
bool begin_activity(activity);
void end_activity(activity);
bool is_active(activity);

/* ---- release.c, for a thread that has a Python state ---- */

/* Runs the deleters that are queued. */
void drain_releases(void);
/* Needs the GIL. Runs work as if the thread were not under a call into Go. */
void run_outside_go(void (*work)(void *), void *data);

#endif
