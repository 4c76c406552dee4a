/* The extension's internal interface.
 *
 * Unless a comment says otherwise, a function needs the GIL, and one that fails
 * sets an exception and returns NULL or -1. A function that returns a block gives
 * the caller one reference, to be dropped with release_block. */
#ifndef NDB_SHIM_H
#define NDB_SHIM_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "private/block.h"

/* Some later headers take these to be immortal, even in a build for 3.11. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

#define FASTCALL(function) ((PyCFunction)(void (*)(void))(function))
#define FASTCALL_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)

/* ---- errors.c ---- */

/* Raises the exception that stands for a failing status, and returns NULL. */
void *raise_status(ndb_status status, const char *message);
/* Raises TypeError("<want>, got <type of object>"), and returns NULL. */
void *raise_wrong_type(const char *want, PyObject *object);
/* Clears the pending exception and returns it, or NULL if there is none. */
PyObject *take_exception(void);
/* Takes what take_exception returned, and raises it again. NULL is ignored. */
void restore_exception(PyObject *exception);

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
  X(shape) X(dtype) X(device) X(fill_value) X(byte_offset) X(stream) X(max_version)        \
  X(dl_device) X(copy) X(writable) X(versioned) X(dim) X(dst) X(src) X(requires_grad)      \
  X(is_neg) X(_handle) X(is_conj) X(__dlpack__) X(__dlpack_device__) X(__dlpack_c_exchange_api__)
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
  PyObject *const *keywords[4];    /* NULL for a positional-only parameter. */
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

/* Calls module.function(argument) in the Python half of the package. */
PyObject *call_python(const char *module, const char *function, PyObject *argument);

/* ---- release.c: Python's deleters run on Python's threads, never under Go ---- */

int init_release(void);
/* Drops a reference, and keeps a pending exception. NULL is ignored. */
void release_block(ndb_array *block);
/* The release function of blocks imported from Python. Any thread. */
void release_python_import(ndb_array *block);
/* Bracket every call into Go. end_go runs the deleters that have been queued. */
void begin_go(void);
void end_go(void);
/* The same for a call that may take long or run a user's code: it also releases
 * the GIL, and checks the signal handlers. */
PyThreadState *begin_go_unlocked(void);
void end_go_unlocked(PyThreadState *state);

/* ---- library.c: Go libraries, loaded on first use and afresh after a fork ---- */

typedef struct library {
  struct library *next;
  char *path;
  void *handle;    /* NULL until it has been loaded in this process. */
  uint64_t loads;  /* Changes with each load. Symbols and Go objects belong to one value. */
  bool needs_copy; /* The loader holds a runtime under this path that will never start. */
  const char *(*last_error)(void);
} library;

extern library *libraries; /* Every record; those with a handle are running. */
extern library *stock_library;
/* Called after each load, if set. Its failure is the load's. */
extern int (*library_loaded)(library *);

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
  X(ndb_array_reshape) X(ndb_array_transpose) X(ndb_array_slice) X(ndb_array_astype)       \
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

/* CALL_GO(ndb_array_slice, ...) is for quick calls, CALL_GO_UNLOCKED for the rest. */
#define CALL_GO_WITH(begin, function, ...)                  \
  (library_ready(stock_library) < 0 ? -1 : __extension__({  \
    PyThreadState *state_ = (begin);                        \
    finish_stock_call(state_, stock.function(__VA_ARGS__)); \
  }))
#define CALL_GO(...) CALL_GO_WITH((begin_go(), NULL), __VA_ARGS__)
#define CALL_GO_UNLOCKED(...) CALL_GO_WITH(begin_go_unlocked(), __VA_ARGS__)

/* ---- signals.c: keeps signals reaching each Go runtime. These never fail. ---- */

void signals_before_load(void);
/* code is any address in the library whose runtime has just started. */
void signals_after_load(void *code);
void signals_after_fork(void);
void signals_check(void);
bool signals_have_room(void);

/* ---- array.c ---- */

typedef struct ArrayObject {
  PyObject ob_base;
  ndb_array *block; /* NULL once closed. */
  PyObject *weakrefs;
} ArrayObject;

extern PyTypeObject *array_type;
/* If set, called when an Array has been made (made is true) or closed by close(). */
extern int (*array_observer)(PyObject *array, bool made);

extern uint64_t arrays_made; /* Counted for scope statistics. */

int init_array(PyObject *module);
/* Takes the block, even on failure. NULL passes through. */
PyObject *wrap_block(ndb_array *block);
/* The block of an open Array, borrowed until Python code next runs. */
ndb_array *peek_block(PyObject *array);
/* The block of an open Array. */
ndb_array *hold_block(PyObject *array);

/* ---- operations.c, index.c, functions.c: methods and functions that enter Go ---- */

/* Gives a new view of parent what Go does not track. NULL passes through. */
ndb_array *inherit_flags(ndb_array *view, const ndb_array *parent);
/* A row-major copy on a device. */
ndb_array *copy_block(ndb_array *block, ndb_device device);

PyObject *array_view(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
PyObject *array_reshape(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
PyObject *array_transpose(PyObject *, PyObject *);
PyObject *array_astype(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
PyObject *array_to(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
PyObject *array_contiguous(PyObject *, PyObject *);
PyObject *array_repr(PyObject *);
PyObject *array_subscript(PyObject *, PyObject *);
/* Passes the setting of set_num_threads to a running library. */
int apply_num_threads(library *);
extern PyMethodDef array_functions[];

/* ---- exchange.c: DLPack's C exchange table ---- */

typedef struct exchange_header {
  uint32_t major, minor;
  const struct exchange_header *previous;
} exchange_header;

typedef void (*error_setter)(void *context, const char *kind, const char *message);

typedef struct exchange_table {
  exchange_header header;
  int (*allocate)(ndb_tensor *prototype, ndb_versioned **out, void *error_context, error_setter);
  int (*managed_from_object)(void *object, ndb_versioned **out);
  int (*managed_to_object)(ndb_versioned *managed, void **out);
  int (*tensor_from_object)(void *object, ndb_tensor *out); /* May be NULL. */
  int (*current_work_stream)(int32_t device_type, int32_t device_id, void **out);
} exchange_table;

int init_exchange(void);
/* The usable table that this very type defines, or NULL. Never raises. */
const exchange_table *exchange_table_of(PyObject *type);
/* A torch tensor over a borrowed block, or over a copy where torch cannot share it safely. */
PyObject *block_to_torch(ndb_array *block);
PyObject *array_torch(PyObject *, PyObject *);

/* ---- export.c ---- */

extern const char legacy_capsule_name[], versioned_capsule_name[];

typedef struct export_request {
  bool versioned;
  bool ignores_read_only; /* The consumer would write to read-only memory. */
  bool unordered;         /* The consumer synchronizes by itself, and names no stream. */
  choice copy;
  ndb_device device;
  PyObject *stream; /* NULL stands for None. */
} export_request;

/* A managed tensor of a borrowed block, or of a copy where the request calls for one. */
void *export_block(ndb_array *block, const export_request *);
/* Calls the deleter of one of our own exports, and keeps a pending exception. */
void discard_export(ndb_managed managed);
PyObject *array_dlpack(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
PyObject *array_dlpack_device(PyObject *, PyObject *);
PyObject *array_to_dlpack(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

/* ---- dlpack_method.c ---- */

/* Replaces Array.__dlpack__ by one that is quicker to bind. */
int init_dlpack_method(void);

/* ---- producer.c: what has been learnt about a type of tensor ---- */

typedef PyObject *(*fastcall_keywords)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

typedef struct producer {
  PyTypeObject *type;
  const exchange_table *table;   /* NULL unless the type itself defines one. */
  fastcall_keywords host_dlpack; /* __dlpack__ of a built-in type with buffers, like ndarray. */
  bool is_lazy;                  /* It has is_neg, is_conj and requires_grad, like torch's. */
} producer;

/* Never raises. */
producer producer_of(PyObject *tensor);
/* Notes that the type's tensors can be outside host memory after all. */
void producer_leaves_host(PyObject *tensor);
/* For an is_lazy producer: refuses a tensor whose memory does not hold its values,
 * or that tracks gradients. */
int check_lazy_tensor(PyObject *tensor, bool may_be_complex);

/* For an is_lazy producer: refuses a view of a tensor that has no memory. */
int check_has_storage(PyObject *tensor, const ndb_tensor *described);

/* ---- import.c, import_functions.c ---- */

typedef struct import_request {
  choice copy, writable;
  const ndb_device *device; /* NULL keeps the producer's. */
  bool any_protocol;        /* Also buffers and the other protocols of asarray. */
} import_request;

int init_import(void);
/* The block of an Array, a DLPack tensor or a capsule, with every check made. */
ndb_array *import_object(PyObject *object, const import_request *);
/* Takes managed, even on failure. */
ndb_array *import_managed(ndb_managed managed);
extern PyMethodDef import_functions[];

/* ---- alias.c ---- */

/* Takes block, and returns one over the same memory with other flags and a dtype
 * of the same width. NULL passes through. */
ndb_array *relabel_block(ndb_array *block, ndb_dtype dtype, uint64_t flags);

/* ---- buffer.c: the buffer protocol ---- */

/* Describes a PyBUF_RECORDS_RO view. out->shape and out->strides have room for NDB_MAX_DIMS. */
int describe_buffer(const Py_buffer *view, ndb_tensor *out);
ndb_array *import_buffer(PyObject *object);
int array_getbuffer(PyObject *, Py_buffer *, int);
void array_releasebuffer(PyObject *, Py_buffer *);

/* ---- stream.c: ordering on devices. None of it is called for the CPU. ---- */

/* The `stream` argument for a producer on this device: a new reference, None to omit it. */
PyObject *stream_for_producer(ndb_device device);
/* Takes a newly imported block, and returns one that carries its ordering. table is
 * the unsynchronized source; if NULL, the producer was given stream_for_producer. */
ndb_array *order_import(ndb_array *block, const exchange_table *table);
/* Makes a consumer's stream wait. stream is as in export_request. */
int order_export(ndb_array *block, PyObject *stream);
/* Makes the current stream of the table's library wait. */
int order_for_table(ndb_array *block, const exchange_table *table);
/* After a call that borrowed a producer's tensor, makes the producer wait for our work. */
int order_hand_back(PyObject *producer, ndb_array *block);
/* Waits until the host may touch the memory. */
int order_for_host(ndb_array *block);
/* The entry of our own table. May be called without the GIL. */
int current_work_stream(int32_t device_type, int32_t device_id, void **out);

#endif
