/* The quickest safe way to take a tensor, worked out once per type. */
#include "exchange/exchange.h"

enum { CACHE_SIZE = 16 };
static producer cache[CACHE_SIZE]; /* Each holds a reference to its type. */
static int oldest;

/* The C function behind a built-in __dlpack__, or NULL. The limited API has no
 * vectorcall, and a call by tuple and dict costs as much as the rest of an import. */
static keyword_method *direct_dlpack(PyObject *tensor) {
  PyObject *method = PyObject_GetAttr(tensor, names.__dlpack__);
  bool direct = method && PyCFunction_CheckExact(method) &&
                PyCFunction_GetFlags(method) == FASTCALL_KEYWORDS &&
                PyCFunction_GetSelf(method) == tensor;
  PyCFunction function = direct ? PyCFunction_GetFunction(method) : NULL;
  Py_XDECREF(method);
  clear_error();
  return (keyword_method *)(void (*)(void))function;
}

/* Returns false if Python could not answer, as for lack of memory. */
static bool ask_about_library(producer *found) {
  PyObject *type = (PyObject *)found->type;
  if (!PyObject_HasAttr(type, names.__dlpack__)) return true;
  PyObject *traits = CALL_PYTHON("ndbridge._frameworks", "traits", type);
  if (!traits) {
    clear_error();
    return false;
  }
  PyObject *is_mutable = PyTuple_GetItem(traits, 1);
  found->has_views = PyTuple_GetItem(traits, 0) == Py_True;
  if (is_mutable != Py_None) found->mutability = is_mutable == Py_True ? MUTABLE : IMMUTABLE;
  Py_DECREF(traits);
  return true;
}

static producer inspect_type(PyObject *tensor) {
  PyTypeObject *type = Py_TYPE(tensor);
  PyObject *object = (PyObject *)type;
  producer found = {.type = type, .table = exchange_table_of(object)};
  found.kind = is_torch_type(type) ? PRODUCER_TORCH : numpy_kind_of(type);
  if (!found.table) found.table = torch_table_for(type);
  /* CuPy's arrays have buffers too, for managed memory, but must go through begin_import. */
  if (PyType_GetFlags(type) & Py_TPFLAGS_IMMUTABLETYPE && PyObject_CheckBuffer(tensor) &&
      !PyObject_HasAttrString(tensor, "__dict__") &&
      !PyObject_HasAttrString(object, "__cuda_array_interface__"))
    found.host_dlpack = direct_dlpack(tensor);
  return found;
}

producer producer_of(PyObject *tensor) {
  for (producer *known = cache; known < cache + CACHE_SIZE; known++)
    if (known->type == Py_TYPE(tensor)) return *known;
  producer found = inspect_type(tensor);
  if (!ask_about_library(&found)) return found;
  PyObject *evicted = (PyObject *)cache[oldest].type;
  Py_INCREF((PyObject *)found.type);
  cache[oldest] = found;
  oldest = (oldest + 1) % CACHE_SIZE;
  Py_XDECREF(evicted);
  return found;
}

void producer_leaves_host(PyObject *tensor) {
  for (producer *known = cache; known < cache + CACHE_SIZE; known++)
    if (known->type == Py_TYPE(tensor)) known->host_dlpack = NULL;
}

int check_number(PyObject *object, bool may_be_complex) {
  if (PyFloat_Check(object) || PyLong_Check(object) || producer_of(object).kind == PRODUCER_REAL)
    return 0;
  PyObject *complex = may_be_complex ? Py_True : Py_False;
  return discard_result(CALL_PYTHON("ndbridge._array.elements", "check_number", object, complex));
}
