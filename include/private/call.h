/* How Python and generated C call a user's Go function.
 *
 * A wheel works only with the ndbridge that has its NDB_CALL_VERSION. After a release, raise that
 * with any change to this file, to cuda_fence.h, or to what
 * generated Python needs of ndbridge._calls.
 *
 * A function is found by its key: a name, then the types of its arguments and of
 * its results, as in "vision.nms(AAf)(M)" or "stats.total[int32](A)(i)". Arguments and results
 * are each one C struct, naturally aligned, whose members have these types:
 *
 *   ?        bool
 *   b h i q  int8_t to int64_t
 *   B H I Q  uint8_t to uint64_t
 *   f d F D  float, double, and complex numbers of them
 *   s y      ndb_span of UTF-8 text, and of bytes
 *   [x]      ndb_span of x
 *   (xy)     a struct of x and y
 *   {kv}     ndb_span of structs of a key and its value
 *   *x       a pointer to x, or NULL
 *   A        ndb_array * that Go only reads
 *   W        ndb_array * that Go will write, and so not a copy
 *   M        ndb_array * that Go may write, unless its parameter is declared read-only
 *   o        uint64_t, the handle of a Go object or iterator
 *   c(x)(y)  ndb_callback, with arguments x and results y
 *
 * An argument whose first word is 0 is nil, if it is optional or a member of a struct.
 * A list of numbers may be given as a tensor: see NDB_SPAN_OF_TENSOR.
 *
 * Arguments are borrowed. Results belong to the caller, who frees the data of each
 * span and releases each array and handle; these may be null. Text in a result is
 * followed by a NUL. A failed call has no results.
 *
 * Every library has "release(o)()", which gives up a handle and closes the object
 * if no other is left, and "close(o)()", which closes it at once. Its "collect()()"
 * gives the garbage of Go's heap back to the system. A function f that
 * returns an iterator of x comes with "f.next(o)(qx)", whose q is 0 at the end.
 *
 * Generated headers define ndb_string, ndb_complex64, ndb_complex128, ndb_*_list,
 * ndb_*_entry, ndb_invoke_*, NDB_HAS_* and NDB_LIBRARY_*, so ndbridge.h must never take them. */
#ifndef NDB_CALL_H
#define NDB_CALL_H

#include <stdbool.h>

#ifndef NDBRIDGE_H
#include "ndbridge.h"
#endif

enum { NDB_CALL_VERSION = 3 };

typedef struct ndb_span {
  void *data;
  size_t count;
} ndb_span;

/* The count of a span whose data is an ndb_array * with one axis, for Go to convert. */
#define NDB_SPAN_OF_TENSOR UINT64_C(0x8000000074656e73)

/* A status beside those of ndbridge.h: a number does not fit the type that Go wants. */
enum { NDB_CALL_OVERFLOW = 100 };

/* What a callback may tell Go beside its status. It starts zeroed. */
typedef struct ndb_callback_reply {
  char *message;       /* Of a failure. Go frees it. */
  uint32_t failure;    /* A number that comes back as ndb_call.callback_failure. */
  bool took_arguments; /* The callback has freed the arguments, as if they were results. */
} ndb_callback_reply;

/* A function that Go may call on any thread, and on several at once, until the call has
 * returned or its iterator has ended. It borrows its arguments. Its results pass to Go,
 * except that handles stay its own. NDB_ERR_CANCELED fails the call whatever Go does. */
typedef struct ndb_callback {
  ndb_status (*invoke)(const struct ndb_callback *, const void *arguments, void *results,
                       ndb_callback_reply *);
  uintptr_t function, context; /* For invoke. */
} ndb_callback;

/* What ndb_call.poll answers. */
enum {
  NDB_CALL_GO_ON = 0,
  NDB_CALL_CANCEL = 1 /* Cancel the context, and return soon even if Go does not stop. */
};

/* One of the results that an operator declares, in the directive's order. */
typedef struct ndb_result {
  /* Go sets these, under NDB_ONLY_SHAPES. A length that depends on the data is -1. */
  int32_t ndim;
  int64_t shape[NDB_MAX_DIMS];
  /* The caller sets these for an array that Go returns. Go copies it to `into`, and returns
   * NULL. If that is NULL, which it cannot be in a batch, Go returns it with this dtype. */
  ndb_array *into;
  ndb_dtype dtype;
} ndb_result;

enum {
  /* Only work out the shapes of the results, which may be NULL among the arguments. A gradient
   * needs no such call: it has the shape of its argument. */
  NDB_ONLY_SHAPES = 1,
  /* The caller lacks 64-bit dtypes. Go converts, and refuses a result that does not fit. */
  NDB_ONLY_32_BITS = 2,
  /* The results have the shapes that Go gave for such arguments, so it need not check them. */
  NDB_HAS_SHAPES = 4
};

/* A framework's call of an operator. Go zeroes the results that are in host memory, and
 * converts the 16-bit floats that are given to the float32 instance of a generic function. */
typedef struct ndb_operation {
  uint32_t flags;
  /* Each tensor has this many leading axes beyond its pattern, each as long as in batch_shape or
   * of length 1. The operator is applied to each item. Shapes in `results` leave them out. */
  int32_t batch_rank;
  const int64_t *batch_shape;
  ndb_result *results; /* May be NULL, unless shapes are asked for or Go returns an array. */
} ndb_operation;

/* The caller's stream, for a function that takes one, or has a GPU body. An array that has no fence
 * is ready on that stream, and is the caller's again in its order. Any other keeps its own order.
 */
typedef struct ndb_gpu {
  int32_t device;
  uintptr_t stream; /* A CUstream, where 1 is the legacy stream and 0 the library's own. */
} ndb_gpu;

typedef struct ndb_call {
  uintptr_t function;
  const void *arguments;
  void *results;
  const ndb_operation *operation; /* Only for an operator, and optional. */
  const ndb_gpu *gpu;             /* NULL for a call on the host. */
  /* If not NULL, called now and then on this thread while Go can be cancelled. If it forks, the
   * child must not return from it. */
  int (*poll)(struct ndb_call *);
  /* Set on failure only. The caller frees both strings, which may be NULL. */
  char *message;
  char *path; /* With NDB_ERR_OS: the file, and errno or 0. */
  int32_t os_error;
  uint32_t callback_failure; /* Of the callback whose error Go returned, or 0. */
} ndb_call;

/* The function with that key, or 0. */
uintptr_t ndb_call_find(const char *key);

/* Runs call->function, which ndb_call_find gave. Any thread. It leaves ndb_last_error alone. */
ndb_status ndb_call_run(ndb_call *call);

/* ndb_call_find and ndb_call_run for generated C, which reports through
 * ndb_last_error. *function starts as 0, and remembers what was found. */
__attribute__((visibility("hidden"))) ndb_status ndb_call_from_c(const char *key,
                                                                 uintptr_t *function,
                                                                 const void *arguments,
                                                                 void *results, const ndb_gpu *gpu);

/* Reports a failure of generated C, and returns status. */
__attribute__((visibility("hidden"))) ndb_status ndb_call_fail(ndb_status status,
                                                               const char *message);

/* This thread's message, in this library even if a program has several. */
__attribute__((visibility("hidden"))) const char *ndb_call_last_error(void);

/* Sets what this library's ndb_last_error returns. Other libraries call it. */
void ndb_call_set_error(const char *message);

#endif
