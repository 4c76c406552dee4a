/* Calls of operators. operator.c is the one road into Go. operator_entry.c decides whether a
 * framework must see a call first, and operator_torch.c has what both need of torch.
 * _operators/operator.py writes the plans that they follow. */
#ifndef NDB_OPERATOR_H
#define NDB_OPERATOR_H

#include "call/call.h"

typedef struct argument_plan {
  PyObject *name, *fallback; /* The default is NULL if there is none. */
  int kind;  /* 't' for a tensor, 'c' for a container of them, 'i' for an integer, or '-'. */
  int place; /* Among the Go function's parameters, or -1 if Go does not get it. */
  int is_optional;
  value_type as_tensor; /* How to read it, if Go does not get it. */
} argument_plan;

typedef struct result_plan {
  int place; /* Among the Go function's parameters, or -1 if Go returns it. */
  int like;  /* For a gradient, the argument whose shape, dtype and device it has. Otherwise -1. */
  int type_parameter; /* Or -1. */
  ndb_dtype dtype;    /* With no lanes and no type parameter, it has that of the first tensor. */
  int is_on_host;     /* Otherwise it is on the device of that argument, or of the first tensor. */
  int is_hidden;      /* Only the backward function gets it. */
  int is_saved;       /* The backward function gets it, and so wants it unrounded. */
} result_plan;

typedef struct shape_memo shape_memo;

typedef struct operator_plan {
  PyObject *go_self; /* That of the Go function's own built-in. */
  const function *function;
  int argument_count, result_count;
  argument_plan *arguments;
  result_plan *results;
  shape_memo *memo;
} operator_plan;

/* How one call is made. */
typedef struct manner {
  PyObject *framework; /* Of the results: an interned name, or None for Array. */
  int batch_rank;
  int is_whole;     /* Whether to give the hidden results too, and the saved ones unrounded. */
  int is_deferred;  /* Whether only to prepare it, as _prepare does. */
  int only_32_bits; /* As NDB_ONLY_32_BITS. */
  bool is_resolved; /* Whether torch has dealt with all that its tensors mean beyond their bytes. */
} manner;

/* Returns None, the one result, or a tuple. *is_unread is set if it failed in reading a value. */
PyObject *run_operator(const operator_plan *, PyObject *const *values, const manner *,
                       bool *is_unread);

/* ---- operator_shapes.c. Nothing here raises. ---- */

enum { MEMO_WORDS = 24 };

/* All that the shapes of the results depend on. One that has overflowed is never remembered. */
typedef struct shape_key {
  int count;
  uint64_t hash;
  int64_t words[MEMO_WORDS];
} shape_key;

static inline void add_to_key(shape_key *key, int64_t word) {
  if (key->count < MEMO_WORDS) key->words[key->count] = word;
  key->count++;
  key->hash = key->hash * 31 + word;
}

/* Free it with PyMem_Free. NULL if memory has run out. */
shape_memo *new_shape_memo(void);
bool recall_shapes(const shape_memo *, const shape_key *, ndb_result *results, int count);
void remember_shapes(shape_memo *, const shape_key *, const ndb_result *results, int count);

/* ---- operator_torch.c. Nothing here raises, but for the first and the last. ---- */

simple_method prepare_torch;

typedef struct torch_survey {
  bool needs_gradient, is_on_gpu, is_elsewhere, is_half;
} torch_survey;

/* Returns whether an object is a tensor of a class that overrides nothing, and notes what it is. */
bool survey_torch(PyObject *object, torch_survey *);
/* Whether a mode, a transform, a tracer, autocast or the profiler may want to see the call. */
bool torch_is_watching(const torch_survey *);
/* Lends such a tensor in host memory for reading, if that is quicker than borrow_tensor. */
ndb_array *lend_resolved(PyObject *object);
/* A row-major tensor on the CPU or a GPU, not initialised. It sets the data of the description.
 * NULL may come without an exception. */
PyObject *new_torch_tensor(ndb_tensor *);

#endif
