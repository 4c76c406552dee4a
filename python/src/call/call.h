/* Calls of users' Go functions. A kind of value has a code in types.c, and a case in
 * put_argument (arguments.c) and in take (results.c). */
#ifndef NDB_CALL_LAYER_H
#define NDB_CALL_LAYER_H

#include "exchange/exchange.h"

/* Python.h comes first. */
#include "private/call.h"

/* ---- run.c ---- */

/* The way into one load of a library. */
typedef struct linkage {
  library *library;
  uint64_t loads;
  __typeof__(ndb_call_run) *run;
  uintptr_t close_id, release_id;
} linkage;

/* False until link_function, and again in a forked child. */
static inline bool is_linked(const linkage *link) {
  return link->library->handle && link->loads == link->library->loads;
}

/* Loads link->library if need be, fills in the rest, and finds the function with a key. */
int link_function(linkage *, const char *key, uintptr_t *id);

/* Unless the call returned, an exception is set: Go's error, or a signal handler's. */
typedef enum call_outcome { CALL_RETURNED, CALL_FAILED, CALL_INTERRUPTED } call_outcome;

call_outcome run_function(const linkage *, uintptr_t id, const void *arguments, void *results,
                          const ndb_operation *, const ndb_gpu *);
/* Has an operator write the shapes of its results. That is quick, so the GIL is kept. */
call_outcome find_shapes(const linkage *, uintptr_t id, const void *arguments, ndb_operation);
/* Raises the error of a call that has that status, unless an exception is set, and frees it. */
call_outcome end_failed(ndb_status, const ndb_call *);
/* Runs close_id or release_id. Signal handlers wait for it, unless it takes long. */
call_outcome run_closer(const linkage *, uintptr_t id, uint64_t handle);

/* ---- handle.c ---- */

int init_handles(PyObject *module);
/* An object that owns a handle. Takes the handle, even on failure. */
PyObject *new_reference(const linkage *, uint64_t handle);
/* Gives up a handle. Keeps a pending exception, and reports or postpones its own. */
void release_handle(const linkage *, uint64_t handle);
/* Takes a tuple of the tensors that an iterator may write, and holds it until the iterator ends. */
void set_written(PyObject *reference, PyObject *written);
/* Reads the handle of a Go object or iterator: 0 if it was never given one. *written gets a new
 * reference to what set_written took, or NULL. */
int handle_of(PyObject *object, uint64_t *handle, PyObject **written);

/* ---- types.c ---- */

typedef struct parameter {
  PyObject *name, *fallback; /* The default is NULL if there is none. */
  int optional;              /* Whether None stands for nil. */
  int read_only;             /* Whether Go cannot write to the arrays in it. */
  int varies;                /* Whether its type differs between the instances of a function. */
  int decides;               /* The type parameter that its dtype decides, or -1. */
} parameter;

/* One type in a key. */
typedef struct value_type {
  char code;                  /* As in private/call.h. */
  bool optional;              /* Whether None stands for zero bytes. */
  bool written;               /* Whether Go may write to a tensor. An M becomes such an A. */
  ndb_dtype dtype;            /* Of a number or a bool. Otherwise it has no lanes. */
  size_t size, align, offset; /* The offset is within the enclosing struct. */
  Py_ssize_t count;           /* Members of a struct. */
  /* The first member of a struct; the element of a list; the entry of a map; the target of
   * a pointer; or the arguments of a callback, whose next is its results. */
  struct value_type *inner;
  struct value_type *next; /* The next member. */
  PyObject *maker;         /* The class of a struct or a handle. */
  PyObject *parameter;     /* The name of the parameter that this is, or is within. */
} value_type;

/* The arguments and then the results of a key, as two structs linked by next. Their
 * makers are borrowed from the list, in order. Free the result with PyMem_Free. */
value_type *parse_key(const char *key, PyObject *makers, const parameter *, int count);

/* ---- gpu.c ---- */

/* How a function uses a GPU. _signature.py has the same numbers. */
enum {
  GPU_ALSO = 1,    /* It gets a stream if one of its tensors is on a GPU. */
  GPU_ALWAYS = 2,  /* It gets one in any case. */
  GPU_BORROWS = 4, /* Its tensors need no fence if they are ready on that stream. */
};

typedef struct gpu_loans {
  int use;
  PyObject *tensor; /* The first argument on a GPU, borrowed, or NULL. */
  ndb_gpu place;
} gpu_loans;

/* borrow_tensor, for a function that has any use for a GPU. */
ndb_array *borrow_for_gpu(PyObject *object, bool in_place, gpu_loans *);
/* Where such a function runs, once it has its arguments: NULL for the host. */
int find_gpu(gpu_loans *, const ndb_gpu **out);

/* ---- loans.c ---- */

/* What the arguments of a call point to. */
typedef struct loan {
  PyObject *object; /* A reference, or NULL. */
  ndb_array *block; /* Borrowed from the object, or NULL. */
  void *memory;
  bool written; /* Go may write to the object: a tensor, or a tuple of them. */
  bool is_list; /* Whether the block only supplies the numbers of a list. */
} loan;

typedef struct loans {
  loan *all;
  size_t count, capacity;
  bool is_deferred;    /* Whether the call is only prepared, to be started later. */
  bool sorted;         /* By argument_under. */
  PyObject *path;      /* Where in an argument a refusal lies, as in "[3].ids", or NULL. */
  PyObject *callbacks; /* NULL unless an argument holds one. */
  /* A callback's results are converted as arguments are, but point only to what Go can own.
   * The Go objects among them are added to the dict, which outlasts the loans. */
  bool are_results;
  PyObject *kept;
  gpu_loans gpu;
  loan few[8];
} loans;

static inline void begin_loans(loans *held) {
  held->all = held->few;
  held->count = 0;
  held->capacity = sizeof held->few / sizeof *held->few;
  held->path = held->callbacks = NULL;
  held->is_deferred = held->sorted = held->are_results = false;
  held->gpu.use = 0;
  held->gpu.tensor = NULL;
}

/* The block of a tensor argument, for an entry of the loans that keeps the object. */
static inline ndb_array *borrow_for(loans *held, PyObject *object, bool in_place) {
  return held->gpu.use ? borrow_for_gpu(object, in_place, &held->gpu)
                       : borrow_tensor(object, in_place);
}

int grow_loans(loans *);

/* Returns a new, empty entry, which stays in place until the next is added. */
static inline loan *add_loan(loans *held) {
  if (held->count == held->capacity && grow_loans(held) < 0) return NULL;
  loan *entry = &held->all[held->count++];
  *entry = (loan){0};
  return entry;
}

/* Takes object, and keeps it until the loans end. NULL passes through. */
PyObject *keep_object(loans *, PyObject *object);
/* Zeroed memory, which lasts until the loans end. */
void *keep_memory(loans *, size_t count, size_t size);
/* The first tensor among the arguments, borrowed, or None. */
PyObject *first_tensor(const loans *);
/* Tells autograd what Go may have written, and makes the producers of device tensors wait for
 * Go's work. Keeps a pending exception. */
int hand_back_loans(const loans *);
/* Passes the memory, and a reference to each block, to Go. */
void give_loans(loans *);
void end_loans(loans *);

/* ---- arguments.c, containers.c ---- */

/* Writes object to a place in the arguments. */
int put_argument(const value_type *, PyObject *object, void *place, loans *);
int put_list(const value_type *, PyObject *object, ndb_span *place, loans *);
int put_map(const value_type *, PyObject *object, ndb_span *place, loans *);
int put_struct(const value_type *, PyObject *object, char *place, loans *);
int put_pointer(const value_type *, PyObject *object, void **place, loans *);
/* Whether an object may be a tensor. Never raises. */
bool is_tensor(PyObject *object);

/* Whether an exception of this type is about an argument. Any other is left as it is. */
static inline bool is_refusal(PyObject *type) {
  return type == PyExc_TypeError || type == PyExc_ValueError || type == PyExc_BufferError ||
         type == PyExc_OverflowError;
}

/* Each of these returns -1. */
int wrong_type(const char *want, PyObject *object);
/* Notes in which element or field the pending refusal lies, innermost first. */
int locate(loans *, const char *format, ...);
/* Adds the function, the parameter and that place to the pending refusal. */
int blame(const char *title, const value_type *, const loans *);

/* ---- aliases.c: arguments that live on in results ---- */

/* The argument in whose memory a result lies, borrowed, or NULL. It reorders the loans. */
PyObject *argument_under(loans *, ndb_array *result);
/* A tuple of the tensors that Go may write. */
PyObject *written_tensors(const loans *);
/* note_write for a tensor or a tuple of them. A pending exception stays, and hides a failure. */
int note_writes(PyObject *written);

/* ---- results.c ---- */

typedef struct delivery {
  const linkage *link;
  PyObject *framework; /* Its name, or None for Array. */
  bool failed;         /* From then on, values are only freed. */
  loans *arguments;    /* Of the call that gave the results. May be NULL. */
} delivery;

/* None, the one result, or a tuple. Frees the results, even on failure. */
PyObject *take_results(const value_type *results, const void *place, delivery *);
/* The same, but always a tuple. */
PyObject *take_members(const value_type *results, const char *place, delivery *);

/* ---- callback.c ---- */

/* The number of the failure of a callback that came too late for Python. */
#define CALLBACK_AT_EXIT UINT32_MAX

int init_callbacks(PyObject *module);
int put_callback(const value_type *, PyObject *object, ndb_callback *place, loans *);
/* Readies loans.callbacks, just before Go runs. owner keeps the title and the types alive. */
void start_callbacks(PyObject *callbacks, PyObject *owner, const char *title, const delivery *);
/* Takes the call's result, or NULL, and returns it. An iterator then holds the callbacks. */
PyObject *finish_callbacks(PyObject *callbacks, const value_type *results, PyObject *result);
/* Raises the exception that a callback gave that number, if it is still known. */
bool raise_callback_failure(uint32_t number);

/* ---- packed.c, xla.c: calls that are compiled into a JAX program ---- */

/* A place in packed arguments that is filled when the call runs. */
typedef struct packed_gap {
  uint64_t offset;
  /* The index of a tensor among the call's operands and then its results. If it is -1, the
   * place is a pointer, and holds the offset of its target. */
  int32_t tensor;
  int32_t ndim;
  ndb_dtype dtype;
  uint32_t is_returned; /* If so, the offset is the index of a result that Go returns. */
} packed_gap;

/* Returns two bytearrays: the arguments with all that they point to, and their gaps. values is
 * a list with one for each parameter, in which a tensor is a tuple of index, dtype and ndim.
 * returned has the same for each declared result that Go returns, and None for the others. */
PyObject *pack_arguments(const char *title, const value_type *arguments, PyObject *values,
                         PyObject *returned);
extern PyMethodDef xla_functions[];

/* ---- function.c, generic.c ---- */

extern PyMethodDef call_functions[], operator_functions[]; /* The second is in operator_entry.c. */

/* One Go function. A generic one has several. */
typedef struct instance {
  const char *key;
  PyObject *get_makers;
  /* Set by the first call. */
  PyObject *makers;
  value_type *arguments;
  /* Set by the first call after each load of the library. */
  linkage link;
  uintptr_t id;
} instance;

enum { MAX_DTYPES = 32 };

typedef struct type_parameter {
  PyObject *wanted; /* The dtypes, as a message lists them. */
  int count;
  ndb_dtype dtypes[MAX_DTYPES];
} type_parameter;

/* The state of the module that is the built-in function's self. Being a module, it
 * makes Python show and pickle the function by name, and not as a method. */
typedef struct function {
  PyMethodDef definition;
  PyObject *description; /* What _go_function got. It keeps the borrowed fields alive. */
  PyObject *choose_framework;
  const char *title;
  int parameter_count, instance_count, type_parameter_count;
  int gpu_use;
  parameter *parameters; /* After them comes `framework`. */
  signature *signature;
  instance *instances; /* One for each choice of dtypes; the last varies fastest. */
  type_parameter *type_parameters;
} function;

/* Sets the instance's arguments and makers. */
int read_types(const function *, instance *);
/* Links an instance, unless it is linked. Python code may fork, so none may run before it does. */
static inline int link_instance(instance *chosen) {
  return is_linked(&chosen->link) ? 0 : link_function(&chosen->link, chosen->key, &chosen->id);
}
/* Runs an operator whose arguments are in place. The arrays that it returns stay Arrays. */
PyObject *run_operation(PyObject *self, instance *, const void *arguments, const ndb_operation *,
                        loans *);
/* The index of a dtype among those of a type parameter. index_of_dtype raises nothing. */
int index_of_dtype(const type_parameter *, ndb_dtype);
int require_dtype(const type_parameter *, ndb_dtype);
int read_type_parameter(PyObject *description, type_parameter *out);
/* Writes the arguments that are alike in every instance, as the first lays them out.
 * Returns the index of the instance that their dtypes call for. */
int choose_instance(const function *, PyObject *const *values, char *place, loans *);
/* Writes all arguments as the chosen instance lays them out, given those early ones. */
int put_other_arguments(const function *, const instance *chosen, PyObject *const *values,
                        const char *early, char *place, loans *);

/* ---- started.c ---- */

int init_started(PyObject *module);
/* Returns a call of a linked instance that has yet to be started. It takes the loans, among
 * which the operation must lie. */
PyObject *prepare_started(PyObject *function, const instance *, const void *arguments,
                          const ndb_operation *, PyObject *framework, loans *);
/* Makes the result of such a call out of what Go returned, while the loans still last. */
typedef PyObject *sequel(void *state, PyObject *returned);
/* Returns false if the object is no such call. */
bool add_sequel(PyObject *object, sequel *, void *state);

#endif
