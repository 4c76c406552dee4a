/* The lowest layer: errors, arguments, Go libraries, and the threads on which deleters run.
 * It knows blocks, and nothing of the Array type.
 *
 * In every layer, unless a comment says otherwise, a function needs the GIL, and one that
 * fails sets an exception and returns NULL or -1. A function that returns a block gives the
 * caller one reference, to be dropped with release_block. */
#ifndef NDB_RUNTIME_H
#define NDB_RUNTIME_H

#define PY_SSIZE_T_CLEAN
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED /* Free-threaded Python 3.14 has no limited API. */
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "private/block.h"
#include "private/select.h"
#include "runtime/turns.h"

/* The headers of Python 3.12 take these to be immortal, even in a build for 3.11. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

#define FASTCALL(function) ((PyCFunction)(void (*)(void))(function))
#define FASTCALL_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)

/* The two shapes of a method: with FASTCALL_KEYWORDS, and with at most one argument. */
typedef PyObject *keyword_method(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
typedef PyObject *simple_method(PyObject *, PyObject *);

/* ---- errors.c ---- */

/* Raises the exception that stands for a failing status, and returns NULL. */
void *raise_status(ndb_status status, const char *message);
/* Raises TypeError("<want>, got <type of object>"), and returns NULL. */
void *raise_wrong_type(const char *want, PyObject *object);
/* The same with another exception. */
void *raise_wrong_type_as(PyObject *error, const char *want, PyObject *object);
/* Clears the pending exception and returns it, or NULL if there is none. */
PyObject *take_exception(void);
/* Takes what take_exception returned, and raises it again. NULL is ignored. */
void restore_exception(PyObject *exception);
/* Clears the pending exception, and has it raised in the code that the main thread runs next. */
void raise_later(void);
/* As PyErr_Clear, after Python code has run: a KeyboardInterrupt or SystemExit is raised later. */
void clear_error(void);

/* Runs a statement that must not see or replace the pending exception, if there is one.
 * What the statement itself raises is dropped. */
#define KEEPING_EXCEPTION(statement)           \
  do {                                         \
    PyObject *type_, *value_, *traceback_;     \
    PyErr_Fetch(&type_, &value_, &traceback_); \
    statement;                                 \
    PyErr_Restore(type_, value_, traceback_);  \
  } while (0)

/* ---- arguments.c ---- */

/* Interned strings: names.shape is "shape". */
// clang-format off
#define NDB_NAMES(X)                                                                       \
  X(close) X(get) X(set) X(framework)                                                      \
  X(shape) X(dtype) X(device) X(fill_value) X(byte_offset) X(stream) X(max_version)        \
  X(dl_device) X(copy) X(writable) X(versioned) X(dim) X(dst) X(src) X(_handle)            \
  X(numpy) X(__version__) X(ndarray) X(ma) X(MaskedArray) X(datetime64) X(timedelta64)     \
  X(integer) X(floating) X(bool_) X(torch) X(Tensor) X(nn) X(Parameter) X(_current_level)  \
  X(is_neg) X(is_conj) X(requires_grad) X(storage_offset) X(detach) X(obj) X(tensorflow)   \
  X(__dlpack__) X(__dlpack_device__) X(__dlpack_c_exchange_api__)
// clang-format on
extern struct names {
#define X(name) PyObject *name;
  NDB_NAMES(X)
#undef X
} names;
extern PyObject *max_version_keyword; /* The tuple ("max_version",). */

typedef struct signature {
  const char *function;
  int required, positional, total; /* Leading parameters that are needed, and may be positional. */
  PyObject *const *keywords[];     /* NULL for a positional-only parameter. */
} signature;

int init_arguments(void);
/* Borrows each argument into values, which the caller has set to NULL. */
int parse_arguments(const signature *, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                    PyObject **values);
/* Whether an optional argument was passed, and is not None. */
static inline bool given(PyObject *argument) { return argument && argument != Py_None; }
/* An integer or a sequence of integers. Returns how many, at most NDB_MAX_DIMS. */
int parse_dims(PyObject *object, int64_t *dims);
/* NULL and None leave the default in *out. */
int parse_dtype(PyObject *object, ndb_dtype *out);
int parse_device(PyObject *object, ndb_device *out);
typedef enum choice { CHOICE_NONE, CHOICE_NO, CHOICE_YES } choice;
int parse_choice(PyObject *object, const char *name, choice *out);

PyObject *dtype_name(ndb_dtype dtype);
PyObject *device_name(ndb_device device);
static inline bool same_device(ndb_device a, ndb_device b) {
  return a.type == b.type && a.id == b.id;
}

/* A module if it has been imported, and an attribute of a module: borrowed, or NULL. NULL passes
 * through. They allocate nothing and run no Python code, so they cannot fail. */
PyObject *peek_module(PyObject *name);
PyObject *peek_attribute(PyObject *module, PyObject *name);
/* Whether peek_attribute finds a class there, and the type is that class or a subclass. */
bool derives_from(PyTypeObject *type, PyObject *module, PyObject *name);
/* Takes the result of a call that is made for its effect. Returns -1 for NULL, else 0. */
static inline int discard_result(PyObject *result) {
  Py_XDECREF(result);
  return result ? 0 : -1;
}
/* Sets *function to a module's function, unless it is set already. */
int find_python_function(PyObject **function, const char *module, const char *name);
/* Calls a function that is written in Python. Each place of use looks it up once. */
#define CALL_PYTHON(module, name, ...)                                              \
  __extension__({                                                                   \
    static PyObject *function_;                                                     \
    find_python_function(&function_, module, name) < 0                              \
        ? NULL                                                                      \
        : OUTSIDE_TURN(PyObject_CallFunctionObjArgs(function_, __VA_ARGS__, NULL)); \
  })

/* ---- objects.c ---- */

/* Makes a type, which lasts for good, and adds it to the module. */
PyTypeObject *add_type(PyObject *module, PyType_Spec *);
/* Calls object.close(), which a subclass may have overridden. */
int call_close(PyObject *object);

/* ---- release.c: Python's deleters run on Python's threads, never under Go ---- */

/* Drops a reference, and keeps a pending exception. NULL is ignored. */
void release_block(ndb_array *block);
/* Calls the deleter of one of our own exports, and keeps a pending exception. */
void discard_export(ndb_managed managed);
/* The release function of blocks imported from Python. Any thread. */
void release_python_import(ndb_array *block);
/* Bracket every call into Go. end_go runs the deleters that have been queued. */
void begin_go(void);
void end_go(void);
/* Any thread may call begin_go without the GIL, and then ends with this. */
void end_go_anywhere(void);
/* A bracket for a call that may take long or run a user's code: it also releases
 * the GIL, and checks the signal handlers. */
PyThreadState *begin_go_unlocked(void);
void end_go_unlocked(PyThreadState *state);

/* ---- visits.c, exit.c: running Python from Go, until Python exits ---- */

void init_visits(void);
int init_exit(void);
/* For Go to call on any thread, without the GIL: runs work with it. Once Python is exiting,
 * this returns false instead, unless the thread is Python's own, or the caller knows that
 * the exiting thread waits for it. If Python shuts down meanwhile, it never returns. */
bool run_in_python(void (*work)(void *), void *data, bool exit_waits);
/* Whether Python has shut down with a thread inside run_in_python. Go may wait for it for ever. */
bool visits_are_stuck(void);
/* Whether Python is exiting, and this thread runs its exit handlers. */
bool is_exit_thread(void);

/* ---- library.c: Go libraries, loaded on first use and afresh after a fork ---- */

typedef struct library {
  struct library *next;
  char *path;
  void *handle;   /* NULL until it has been loaded in this process. */
  uint64_t loads; /* Changes with each load. Symbols and Go objects belong to one value. */
  void *image;    /* The file as it was at the first load. Later loads start from a copy of it. */
  size_t image_size;
  const char *(*last_error)(void);
} library;

extern library *libraries; /* Every record; those with a handle are running. */
extern library *stock_library;

#define FOR_RUNNING(lib)                               \
  for (library *lib = libraries; lib; lib = lib->next) \
    if (lib->handle)

int init_libraries(void);
/* The record for a path, which lasts for good. Loads nothing. */
library *library_for(const char *path);
int library_load(library *);
static inline int library_ready(library *lib) { return lib->handle ? 0 : library_load(lib); }
/* A symbol of a running library. */
void *library_symbol(library *, const char *name);

// clang-format off
#define NDB_STOCK_FUNCTIONS(X)                                                             \
  X(ndb_array_empty) X(ndb_array_zeros) X(ndb_array_fill) X(ndb_array_view)                \
  X(ndb_array_reshape) X(ndb_array_transpose) X(ndb_array_select) X(ndb_array_astype)       \
  X(ndb_array_to) X(ndb_array_string) X(ndb_copy)
// clang-format on
/* Valid after library_ready(stock_library). */
extern struct stock {
#define X(name) __typeof__(name) *name;
  NDB_STOCK_FUNCTIONS(X)
#undef X
} stock;

/* Ends a call into the stock library that began with begin_go (state is NULL) or
 * begin_go_unlocked, and raises if it failed. */
int finish_stock_call(PyThreadState *state, ndb_status status);

/* CALL_GO(ndb_array_view, ...) is for quick calls, CALL_GO_UNLOCKED for the rest. */
#define CALL_GO_WITH(begin, function, ...)                  \
  (library_ready(stock_library) < 0 ? -1 : __extension__({  \
    PyThreadState *state_ = (begin);                        \
    finish_stock_call(state_, stock.function(__VA_ARGS__)); \
  }))
#define CALL_GO(...) CALL_GO_WITH((begin_go(), NULL), __VA_ARGS__)
#define CALL_GO_UNLOCKED(...) CALL_GO_WITH(begin_go_unlocked(), __VA_ARGS__)

/* Calls a function of a running library. Yields its status, with an exception set
 * on failure. The GIL is kept, so that settings reach all libraries in one order. */
#define CALL_LIBRARY(lib, function, ...)                              \
  __extension__({                                                     \
    __typeof__(function) *call_ = library_symbol(lib, #function);     \
    begin_go();                                                       \
    ndb_status status_ = call_ ? call_(__VA_ARGS__) : NDB_ERR_FAILED; \
    if (call_ && status_) raise_status(status_, (lib)->last_error()); \
    end_go();                                                         \
    status_;                                                          \
  })

/* ---- settings.c, stats.c: what is set in, and read from, every Go library ---- */

/* Gives a library that has just started all that Python has set so far. */
int apply_settings(library *);
extern PyMethodDef settings_functions[], stats_functions[];

/* ---- logs.c, profile.c: Go's logs and CPU profiles ---- */

/* For a library that has just started. They do nothing unless Python has asked for that. */
int forward_logs_of(library *);
int start_profile_of(library *);
extern PyMethodDef log_functions[], profile_functions[];

/* ---- environment.c ---- */

/* Sets *handle to what dlopen returns. A Go runtime that this starts gets today's environment. */
int open_with_environment(const char *file, int flags, void **handle);

/* ---- signals.c, faults.c: keep signals reaching Python and each Go runtime ---- */

extern unsigned long main_thread; /* Python runs signal handlers on no other. */

int init_signals(void);
void faults_before_load(void);
/* code is any address in the library whose runtime has just started. */
void signals_after_load(void *code);
/* Looks for handlers that others have installed since the last time. */
void signals_check(void);
bool signals_have_room(void);

/* ---- fork.c ---- */

int init_forks(void);
/* Its steps. A file whose state a child must reset adds one here, and to the list there. */
void visits_before_fork(void), visits_after_fork_in_parent(void);
void signals_after_fork(void), profile_after_fork(void), libraries_after_fork(void),
    visits_after_fork(void), exit_after_fork(void), release_after_fork(void), logs_after_fork(void),
    settings_after_fork(void);

#endif
