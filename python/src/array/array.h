/* The Array object, and all that it does without another library. array_type.c puts the
 * methods here, and those of the exchange layer, into one type. */
#ifndef NDB_ARRAY_H
#define NDB_ARRAY_H

#include "runtime/runtime.h"

/* ---- object.c ---- */

typedef struct scope_member scope_member;

typedef struct ArrayObject {
  PyObject ob_base;
  ndb_array *block; /* NULL once closed. */
  PyObject *weakrefs;
  scope_member *member; /* Its place in a scope, or that of its composite, or NULL. */
} ArrayObject;

extern PyTypeObject *array_type;

/* Takes the block, even on failure. NULL passes through. */
PyObject *wrap_block(ndb_array *block);
/* The block of an open Array, borrowed until Python code next runs. */
ndb_array *peek_block(PyObject *array);
/* The block of an open Array. */
ndb_array *hold_block(PyObject *array);
/* Needs no reference to the Array: it is done with it before any Python code runs. */
void close_array(PyObject *array);

typedef PyObject *attribute_reader(PyObject *, void *);
attribute_reader array_shape, array_ndim, array_dtype, array_device, array_nbytes, array_readonly,
    array_closed, array_padded;
simple_method array_close, array_enter, array_data_ptr, array_is_contiguous, array_sizeof;
keyword_method array_stride;
void array_dealloc(PyObject *);
Py_ssize_t array_length(PyObject *);
PyObject *array_compare(PyObject *, PyObject *, int);
Py_hash_t array_hash(PyObject *);

/* ---- number.c ---- */

/* The Python number in a 0-d array, from any device. */
PyObject *array_number(PyObject *);
PyObject *array_int(PyObject *), *array_float(PyObject *);
simple_method array_complex;
int array_bool(PyObject *);

/* ---- operations.c, index.c: methods whose work Go does ---- */

/* Whether letting other threads run would take about as long as work on each element.
 * Only the shape and the device are read. */
bool is_quick_work(const ndb_tensor *);
/* CALL_GO_UNLOCKED for work on a tensor's elements, except that quick work keeps the GIL. */
#define CALL_GO_OVER(tensor, ...) CALL_GO_WITH(begin_go_over(tensor), __VA_ARGS__)
PyThreadState *begin_go_over(const ndb_tensor *);

/* Gives a new view of parent what Go does not track. NULL passes through. */
ndb_array *inherit_flags(ndb_array *view, const ndb_array *parent);
/* Wraps a view or a copy of parent, and takes both blocks. derived is NULL after a failure. */
PyObject *wrap_derived(ndb_array *parent, ndb_array *derived);
/* A row-major copy on a device. */
ndb_array *copy_block(ndb_array *block, ndb_device device);

keyword_method array_view, array_reshape, array_astype, array_to;
simple_method array_transpose, array_contiguous, array_copy, array_subscript;
PyObject *array_repr(PyObject *);

/* ---- scope.c, scope_members.c ---- */

extern uint64_t arrays_made;  /* Counted for scope statistics. */
extern size_t entered_scopes; /* Those that are still open, on any thread. */

int init_scopes(PyObject *module);
/* Puts a new Array in the scope of this thread and task, if there is one. */
int join_innermost_scope(PyObject *array);
/* For an Array with a member, when it is closed or freed. */
void leave_scope(PyObject *array);

/* ---- shared.c ---- */

int init_shared(PyObject *module);

/* ---- observer.c ---- */

extern PyObject *array_observer; /* What Python has asked to be called, or NULL. */
/* Tells array_observer that an Array has been made. */
int notify_observer(PyObject *array);

/* ---- create.c, observer.c, span.c: functions of the module ---- */

extern PyMethodDef create_functions[], observer_functions[], span_functions[];

#endif
