/* Gives torch a view of its own tensor, for pinned memory that its allocator has provided.
 * cuda_pinned.h says why. Every other way to torch is as right, but ends in a wait for the GPU. */
#include "exchange/gpu.h"
#include "exchange/torch_private.h"

/* The stable way to a Python object, from torch 2.14 on. */
static int32_t (*to_object)(void *tensor, void *type, void **object);

static bool can_wrap(void) {
  if (find_torch_private()) return true;
  if (!to_object) to_object = torch_symbol("torch_tensor_to_pyobject");
  return to_object;
}

static PyObject *wrap(void *tensor) {
  void *object;
  if (torch_private.is_usable) return torch_private.wrap(tensor);
  return to_object(tensor, NULL, &object) ? PyErr_NoMemory() : object;
}

/* Replaces the tensor with an import of it, which also keeps torch from moving the memory, and has
 * autograd told of our writes. */
static int import_tensor(ndb_pinned *pinned) {
  int32_t (*destroy)(void *) = torch_symbol("aoti_torch_delete_tensor_object");
  PyObject *whole = wrap(pinned->tensor);
  ndb_array *import = whole ? import_object(whole, &(import_request){.copy = CHOICE_NO}) : NULL;
  Py_XDECREF(whole);
  if (!import) return -1;
  if (pinned->import) { /* Another thread came first. */
    release_block(import);
    return 0;
  }
  void *tensor = pinned->tensor;
  pinned->import = import;
  pinned->tensor = NULL;
  destroy(tensor);
  return 0;
}

PyObject *view_of_pinned(ndb_array *block) {
  ndb_cuda_fence *fence = ndb_block_fence(block);
  if (!fence || !fence->pinned || !can_wrap()) Py_RETURN_NONE;
  if (wait_on_host(fence, block->tensor.device) < 0 ||
      (!fence->pinned->import && import_tensor(fence->pinned) < 0))
    return NULL;
  ndb_block_retain(block);
  PyObject *array = wrap_block(block), *whole = source_of(fence->pinned->import);
  PyObject *view =
      array ? CALL_PYTHON("ndbridge._frameworks._pinned", "view_of_bytes", whole, array) : NULL;
  Py_XDECREF(array);
  return view;
}
