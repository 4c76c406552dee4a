/* What stands in for the GIL on free-threaded Python. In the ordinary build it is all empty.
 *
 * Threads take turns in the extension, so wherever a comment says that the GIL is needed or
 * guards something, read "the turn" as well. A turn is a critical section on one mutex. Like the
 * GIL it is given up while its thread is detached, as for a call into Go, or waits for one of
 * Python's locks, and it may be taken again by the thread that has it. Unlike the GIL:
 *
 * - It is not given up merely because Python code runs for long. See OUTSIDE_TURN.
 * - It may be given up by any Py_DECREF of a reference that another thread took, even to an int.
 * - It does not stop other threads from changing their lists and dicts. Copy those first.
 * - It does not stop reference counts from falling. An object that is known only by its address
 *   may be waiting for a turn to be deallocated. See revive. */
#ifndef NDB_TURNS_H
#define NDB_TURNS_H

#ifdef Py_GIL_DISABLED

void turns_after_fork(void);

typedef struct turn {
  PyCriticalSection section;
  bool is_taken, was_in_turn;
} turn;

void begin_turn(turn *);
void end_turn(turn *);

/* Begins every way into the extension, and takes a turn until the enclosing block ends. The thread
 * must be attached for all that time. tp_traverse needs none, and the tp_dealloc of a type that
 * the collector tracks must first untrack. */
#define TAKE_TURN()                              \
  __attribute__((cleanup(end_turn))) turn turn_; \
  begin_turn(&turn_)

typedef struct absence {
  PyCriticalSection section;
  PyMutex mutex;
  bool was_in_turn;
} absence;

void begin_absence(absence *);
void end_absence(absence *);

/* Lets other threads have turns during a call of Python code. */
#define OUTSIDE_TURN(call)        \
  __extension__({                 \
    absence absence_;             \
    begin_absence(&absence_);     \
    __auto_type result_ = (call); \
    end_absence(&absence_);       \
    result_;                      \
  })

/* Takes a reference to an object that was passed to allow_revival, unless it has none left. */
static inline bool revive(PyObject *object) { return PyUnstable_TryIncRef(object); }
static inline void allow_revival(PyObject *object) { PyUnstable_EnableTryIncRef(object); }

/* A new reference to a dict's value. NULL comes without an exception if the key is absent. */
static inline PyObject *dict_value(PyObject *dict, PyObject *key) {
  PyObject *value;
  PyDict_GetItemRef(dict, key, &value);
  return value;
}

#else

#define turns_after_fork() ((void)0)
#define TAKE_TURN() ((void)0)
#define OUTSIDE_TURN(call) (call)
#define revive(object) (Py_NewRef(object) != NULL)
#define allow_revival(object) ((void)0)
#define dict_value(dict, key) Py_XNewRef(PyDict_GetItemWithError(dict, key))

#endif
#endif
