/* Tensors on their way in and out: DLPack, buffers, CUDA streams, and the quick ways to
 * read NumPy's and torch's objects. */
#ifndef NDB_EXCHANGE_H
#define NDB_EXCHANGE_H

#include "array/array.h"
#include "exchange/ranges.h"

/* Python.h comes first. */
#include "private/cuda_fence.h"

/* ==== For the layers above ==== */

int init_import(void);
extern PyMethodDef exchange_functions[], cuda_functions[];

keyword_method array_dlpack, array_to_dlpack;
simple_method array_dlpack_device, array_torch, array_numpy;
int array_getbuffer(PyObject *, Py_buffer *, int);
void array_releasebuffer(PyObject *, Py_buffer *);
/* The value of Array.__dlpack_c_exchange_api__. */
PyObject *own_table_capsule(void);

/* The block of any tensor or buffer, for a call during which the caller keeps the object.
 * With in_place, a producer that would have to copy is refused, and note_write_to must follow.
 * Without it, a tensor that requires grad is lent read-only while gradients are off. */
ndb_array *borrow_tensor(PyObject *object, bool in_place);
/* Tells autograd that we have written to an object's block, which may be NULL if it is unknown. */
int note_write_to(PyObject *object, const ndb_array *block);
/* The same for an Array, a block_capsule, or a torch tensor whose block is not at hand. */
int note_write(PyObject *object);
/* After a call that borrowed a producer's tensor, makes the producer wait for our work. */
int order_hand_back(PyObject *producer, ndb_array *block);
/* Ends borrow_tensor's loan. Go may have kept the block. NULL is ignored. */
void return_tensor(PyObject *object, ndb_array *block);
/* Makes a borrowed block safe from whatever Python code does to its object. Never raises. */
void keep_loan(PyObject *object, ndb_array *block);

/* The tensor that a block was first imported from, borrowed, or NULL if that is not known. */
PyObject *source_of(ndb_array *block);
/* A framework's own view of source, with the layout of a borrowed block over its memory. Returns
 * None if source is NULL or another framework's, or has no such view. */
PyObject *view_of_source(PyObject *framework, ndb_array *block, PyObject *source);
/* An object with its own reference to a borrowed block. */
PyObject *block_capsule(ndb_array *block);

/* Refuses what would lose its meaning as a number. */
int check_number(PyObject *object, bool may_be_complex);

/* ==== Within this layer ==== */

/* ---- table.c: DLPack's C exchange table ---- */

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

/* The usable table that this very type defines, or NULL. Never raises. */
const exchange_table *exchange_table_of(PyObject *type);
/* Takes one of our own exports, and makes a tensor of the table's library from it. */
PyObject *hand_to_table(ndb_versioned *managed, const exchange_table *table);

/* ---- export.c ---- */

extern const char legacy_capsule_name[], versioned_capsule_name[];

typedef struct export_request {
  bool versioned;
  bool ignores_read_only; /* The consumer would write to read-only memory. */
  bool needs_alignment;   /* To 64 bytes. */
  bool unordered;         /* The consumer synchronizes by itself, and names no stream. */
  choice copy;
  ndb_device device;
  PyObject *stream; /* NULL stands for None. */
} export_request;

/* A managed tensor of a borrowed block, or of a copy where the request calls for one. */
void *export_block(ndb_array *block, const export_request *);
PyObject *export_capsule(ndb_array *block, const export_request *);

/* ---- producer.c: what has been learnt about a type of tensor ---- */

typedef enum producer_kind {
  PRODUCER_OTHER,
  PRODUCER_TORCH,  /* torch.Tensor or a subclass. */
  PRODUCER_NUMPY,  /* ndarray or a subclass, but for the next. */
  PRODUCER_MASKED, /* NumPy's MaskedArray. */
  PRODUCER_TIME,   /* NumPy's scalars of time. */
  PRODUCER_REAL,   /* NumPy's bool, integer and float scalars. */
} producer_kind;

/* What a library's tensors are. If untold, only a versioned capsule can make one writable. */
typedef enum mutability { UNTOLD, MUTABLE, IMMUTABLE } mutability;

typedef struct producer {
  PyTypeObject *type;
  const exchange_table *table; /* NULL unless the type itself defines one. */
  keyword_method *host_dlpack; /* __dlpack__ of a built-in type with buffers, like ndarray. */
  producer_kind kind;
  mutability mutability;
  bool has_views; /* Whether its module in _frameworks can make views. */
} producer;

/* Never raises. */
producer producer_of(PyObject *tensor);
/* Notes that the type's tensors can be outside host memory after all. */
void producer_leaves_host(PyObject *tensor);

/* ---- numpy.c, torch_read.c. Only those that return int can raise. ---- */

enum { QUICK_DIMS = 8 };

/* What a quick path has read from a tensor in host memory. It has not been validated. */
typedef struct description {
  ndb_tensor tensor; /* With at most QUICK_DIMS axes. */
  uint64_t flags;
  int64_t strides[QUICK_DIMS]; /* For tensor.strides to point to. */
} description;

extern PyTypeObject *numpy_type; /* ndarray, once one has been seen, if its ABI is known. */
producer_kind numpy_kind_of(PyTypeObject *);
/* Whether it is an instance of numpy_type, as the next four need. */
bool is_numpy_array(PyObject *object);
/* False asks for the general import. */
bool describe_numpy(PyObject *array, description *out);
bool numpy_is_read_only(PyObject *array);
void *numpy_data(PyObject *array);
/* The block that an array was made from, borrowed, or NULL. */
ndb_array *block_under_numpy(PyObject *array);

/* Whether torch has been imported. */
bool find_torch(void);
bool is_torch_type(PyTypeObject *);
bool is_torch_tensor(PyObject *object);
/* torch's table if it has one, for NULL or a subclass that is known to override nothing. */
const exchange_table *torch_table_for(PyTypeObject *);
/* For any object. False asks for the general import. */
bool describe_torch(PyObject *object, bool is_input, description *out);
/* True if _frameworks.prepare is known to pass the object as it is, should it have memory. */
bool is_plain_torch_tensor(PyObject *object);
/* Refuses a view of a torch tensor that has no memory. */
int check_has_storage(PyObject *tensor, const ndb_tensor *described);
/* The object's detached twin, if it is a plain tensor that is quickly seen to equal the block. */
PyObject *detach_if_same(PyObject *object, const ndb_array *block);

/* ---- torch_storage.c ---- */

typedef struct guarded guarded;

typedef struct storage_hold {
  void *allocation;
  guarded *guarded;
} storage_hold;

/* Keeps a tensor's present memory alive. release_storage must follow, even after a failure. */
int hold_storage(PyObject *tensor, ndb_device device, storage_hold *out);
void release_storage(storage_hold *);

/* ---- writes.c ---- */

/* A torch tensor whose version counter is bumped by any write of ours to its addresses. */
typedef struct watch {
  range addresses;
  PyObject *tensor;
  struct torch_counter *counter; /* In place of the tensor, or NULL. */
  uint32_t version;              /* What the counter said as the present write began. */
} watch;

/* The caller keeps the watch and the tensor until it calls unwatch_import. */
void watch_import(watch *, PyObject *tensor, const ndb_array *block);
void unwatch_import(watch *);
/* Watches a new tensor until an alias is released, which only the caller and that tensor hold. */
int watch_export(PyObject *tensor, ndb_array *alias);

/* ---- keep.c ---- */

typedef struct keeper keeper;

/* Makes a borrowed block of an object last. A quick block becomes a full import even on failure. */
int keep_import(PyObject *object, ndb_array *block);
/* For each quick block that is made or freed. The first returns false for lack of memory. */
bool reserve_keeper(void);
void drop_reserved_keeper(void);
/* The block in a block_capsule, borrowed. NULL for any other object. */
ndb_array *block_in_capsule(PyObject *object);

/* ---- import.c, buffer.c, borrow.c ---- */

typedef struct import_request {
  choice copy, writable;
  const ndb_device *device; /* NULL keeps the producer's. */
  bool any_protocol;        /* Also buffers and the other protocols of asarray. */
  bool is_loan;             /* It is for one call, and return_tensor will follow. */
  bool is_input;            /* It is a loan that is only read. */
  bool is_unordered; /* The caller works on the producer's own stream, so a GPU needs no fence. */
} import_request;

/* The block of an Array, a DLPack tensor or a capsule, with every check made. */
ndb_array *import_object(PyObject *object, const import_request *);
/* Takes managed, even on failure. */
ndb_array *import_managed(ndb_managed managed);
ndb_array *import_buffer(PyObject *object);
/* The block of an Array that a memoryview shows, borrowed, or NULL. Never raises. */
ndb_array *block_under_memoryview(PyObject *memoryview);
/* These give a quick block, which must be kept or given to return_tensor, or else NULL with no
 * exception. */
ndb_array *lend_described(const description *);
ndb_array *borrow_quickly(PyObject *object, bool is_input);

/* ---- cupy.c ---- */

/* Mends a producer's description in place, before it is validated. */
void restore_negative_strides(ndb_tensor *tensor);

/* ---- alias.c ---- */

/* A block for a tensor that lies within the memory of a borrowed block. */
ndb_array *make_alias(ndb_array *block, const ndb_tensor *tensor, uint64_t flags);
/* Takes block, and returns one over the same memory with other flags and a dtype
 * of the same width. NULL passes through. */
ndb_array *relabel_block(ndb_array *block, ndb_dtype dtype, uint64_t flags);
/* A block over the same memory as a borrowed one, under another device's name. */
ndb_array *relabel_device(ndb_array *block, ndb_device device);

/* ---- stream.c: ordering on devices. None of it is called for the CPU. ---- */

/* Raises BufferError for a failure. Returns 0 or -1. */
int check_cuda(ndb_cuda_result result);
/* Finds or makes the block's fence, which is NULL off CUDA and on a machine without it. */
int find_fence(ndb_array *block, ndb_cuda_fence **out);
/* The number of the extension's stream on a GPU. */
PyObject *own_stream_number(int device);

typedef struct import_order {
  CUstream stream; /* The argument for __dlpack__; 0 to omit it. */
  bool can_copy;   /* The tensor is on a GPU that ndbridge drives. */
  bool entered;
} import_order;

/* Prepares a call of the __dlpack__ of a tensor on this device. If it succeeds, end_import must
 * follow on the same thread. */
int begin_import(PyObject *tensor, ndb_device device, bool is_unordered, import_order *out);
void end_import(import_order *);
/* Takes a newly imported block, and returns one that carries its ordering. table is
 * the unsynchronized source; if NULL, the producer was called as begin_import says. */
ndb_array *order_import(ndb_array *block, const exchange_table *table);
/* The same for a producer whose work is on a stream of the block's device. */
ndb_array *order_import_from(ndb_array *block, CUstream stream);
/* The same for a raw capsule, whose producer is taken to use the legacy stream. */
ndb_array *order_capsule(ndb_array *block);
/* Raises the error for a consumer's bad `stream` argument. */
int refuse_stream(const char *want, PyObject *stream);
/* Makes a consumer's stream wait. stream is as in export_request. */
int order_export(ndb_array *block, PyObject *stream);
/* Makes the current stream of the table's library wait. */
int order_for_table(ndb_array *block, const exchange_table *table);
/* Waits until the host may touch the memory. */
int order_for_host(ndb_array *block);
/* The entry of our own table. May be called without the GIL. */
int current_work_stream(int32_t device_type, int32_t device_id, void **out);

#endif
