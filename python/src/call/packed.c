/* The arguments of a Go function as plain bytes, for a program that is compiled now and run
 * later. They hold no address, so a compiler may store them. */
#include "call/call.h"

/* Two bytearrays. */
typedef struct packer {
  PyObject *arguments, *gaps;
} packer;

/* Appends zeroed, aligned room to a bytearray, and returns its offset. */
static Py_ssize_t grow(PyObject *bytes, size_t size) {
  Py_ssize_t end = PyByteArray_Size(bytes), start = (end + 7) & ~7;
  if (PyByteArray_Resize(bytes, start + size) < 0) return -1;
  memset(PyByteArray_AsString(bytes) + end, 0, start + size - end);
  return start;
}

static void store(packer *p, size_t offset, const void *data, size_t size) {
  if (size) memcpy(PyByteArray_AsString(p->arguments) + offset, data, size);
}

static int add_gap(packer *p, const packed_gap *gap) {
  Py_ssize_t at = grow(p->gaps, sizeof *gap);
  if (at >= 0) memcpy(PyByteArray_AsString(p->gaps) + at, gap, sizeof *gap);
  return at < 0 ? -1 : 0;
}

/* Makes room for what the pointer at offset points to, and returns the offset of that room. */
static Py_ssize_t add_target(packer *p, size_t offset, size_t size) {
  Py_ssize_t target = grow(p->arguments, size + 1); /* An empty list is not nil. */
  if (target < 0 || add_gap(p, &(packed_gap){.offset = offset, .tensor = -1}) < 0) return -1;
  store(p, offset, &target, sizeof target);
  return target;
}

static Py_ssize_t add_span(packer *p, size_t offset, size_t count, size_t size) {
  store(p, offset + offsetof(ndb_span, count), &count, sizeof count);
  return add_target(p, offset, count * size);
}

static int pack_value(packer *, const value_type *, const char *place, size_t offset);

static int pack_span(packer *p, const value_type *type, const ndb_span *span, size_t offset) {
  if (span->count == NDB_SPAN_OF_TENSOR) {
    PyErr_SetString(PyExc_TypeError, "want a list, since the call is being compiled");
    return -1;
  }
  size_t size = type->inner ? type->inner->size : 1;
  Py_ssize_t target = add_span(p, offset, span->count, size);
  if (target < 0) return -1;
  if (!type->inner || type->inner->dtype.lanes) {
    store(p, target, span->data, span->count * size);
    return 0;
  }
  for (size_t at = 0; at < span->count * size; at += size)
    if (pack_value(p, type->inner, (const char *)span->data + at, target + at) < 0) return -1;
  return 0;
}

/* Copies what put_argument wrote, and all that it points to. */
static int pack_value(packer *p, const value_type *type, const char *place, size_t offset) {
  if (type->dtype.lanes) {
    store(p, offset, place, type->size);
    return 0;
  }
  if (type->code == '(') {
    for (const value_type *member = type->inner; member; member = member->next)
      if (pack_value(p, member, place + member->offset, offset + member->offset) < 0) return -1;
    return 0;
  }
  const char *pointee = *(const char *const *)place;
  if (!pointee) return 0;
  if (strchr("sy[{", type->code)) return pack_span(p, type, (const ndb_span *)place, offset);
  if (type->code == '*') {
    Py_ssize_t target = add_target(p, offset, type->inner->size);
    return target < 0 ? -1 : pack_value(p, type->inner, pointee, target);
  }
  PyErr_SetString(PyExc_TypeError,
                  "a compiled call cannot hold a Go object, a callback, or a tensor within "
                  "another value");
  return -1;
}

static bool is_tensor_type(const value_type *type) { return strchr("AW", type->code); }

static int pack_tensor(packer *p, PyObject *tensor, size_t offset, bool is_returned) {
  packed_gap gap = {.offset = offset, .is_returned = is_returned};
  PyObject *dtype;
  if (tensor == Py_None) return 0;
  if (!PyArg_ParseTuple(tensor, "iOi", &gap.tensor, &dtype, &gap.ndim) ||
      parse_dtype(dtype, &gap.dtype) < 0)
    return -1;
  if (gap.dtype.bits % 8 == 0) return add_gap(p, &gap);
  PyErr_Format(PyExc_TypeError, "a compiled call cannot take %S", dtype);
  return -1;
}

static int pack_tensors(packer *p, PyObject *list, size_t offset) {
  if (list == Py_None) return 0;
  Py_ssize_t count = PyList_Size(list);
  Py_ssize_t target = count < 0 ? -1 : add_span(p, offset, count, sizeof(ndb_array *));
  for (Py_ssize_t i = 0; target >= 0 && i < count; i++)
    if (pack_tensor(p, PyList_GetItem(list, i), target + i * sizeof(ndb_array *), false) < 0)
      return -1;
  return target < 0 ? -1 : 0;
}

static int pack_argument(packer *p, const value_type *type, PyObject *value, loans *held) {
  if (is_tensor_type(type)) return pack_tensor(p, value, type->offset, false);
  if (type->code == '[' && is_tensor_type(type->inner)) return pack_tensors(p, value, type->offset);
  char *place = keep_memory(held, 1, type->size);
  if (!place || put_argument(type, value, place, held) < 0) return -1;
  return pack_value(p, type, place, type->offset);
}

PyObject *pack_arguments(const char *title, const value_type *types, PyObject *values,
                         PyObject *returned) {
  packer p = {PyByteArray_FromStringAndSize("", 0), PyByteArray_FromStringAndSize("", 0)};
  loans held;
  begin_loans(&held);
  bool ok = p.arguments && p.gaps && grow(p.arguments, types->size) >= 0;
  Py_ssize_t index = 0;
  for (const value_type *type = types->inner; ok && type; type = type->next) {
    PyObject *value = PyList_GetItem(values, index++);
    ok = value && pack_argument(&p, type, value, &held) == 0;
    if (!ok) blame(title, type, &held);
  }
  end_loans(&held);
  for (index = 0; ok && index < PyList_Size(returned); index++)
    ok = pack_tensor(&p, PyList_GetItem(returned, index), index, true) == 0;
  PyObject *packed = ok ? PyTuple_Pack(2, p.arguments, p.gaps) : NULL;
  Py_XDECREF(p.arguments);
  Py_XDECREF(p.gaps);
  return packed;
}
