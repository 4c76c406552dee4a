/* Reads the types in a function's key, and lays them out as C would. */
#include "call/call.h"

typedef struct parser {
  const char *at;
  value_type *unused;
  PyObject *makers;
  Py_ssize_t makers_used;
} parser;

static size_t round_up(size_t n, size_t multiple) { return (n + multiple - 1) & -multiple; }

static size_t size_of(char code) {
  static const char *const codes_by_size[] = {"?bB", "hH", "iIf", "qQdFAWMo*", "Dsy[{"};
  for (size_t i = 0; code && i < sizeof codes_by_size / sizeof *codes_by_size; i++)
    if (strchr(codes_by_size[i], code)) return (size_t)1 << i;
  return code == 'c' ? sizeof(ndb_callback) : 0;
}

static value_type *new_type(parser *p, char code) {
  static const char *const codes_by_family[] = {[NDB_INT] = "bhiq",
                                                [NDB_UINT] = "BHIQ",
                                                [NDB_FLOAT] = "fd",
                                                [NDB_COMPLEX] = "FD",
                                                [NDB_BOOL] = "?"};
  value_type *type = p->unused++;
  type->code = code == 'M' ? 'A' : code;
  type->written = code == 'M' || code == 'W';
  type->size = size_of(code);
  type->align = code == 'F' ? sizeof(float) : Py_MIN(type->size, sizeof(uint64_t));
  for (size_t i = 0; i < sizeof codes_by_family / sizeof *codes_by_family; i++)
    if (codes_by_family[i] && strchr(codes_by_family[i], code))
      type->dtype = (ndb_dtype){i, 8 * type->size, 1};
  return type;
}

static value_type *parse_type(parser *);

/* Reads members up to the character that ends them. */
static value_type *parse_struct(parser *p, char end) {
  value_type *type = new_type(p, '(');
  type->align = 1;
  for (value_type **link = &type->inner; *p->at != end; link = &(*link)->next, type->count++) {
    value_type *member = *link = parse_type(p);
    if (!member) return NULL;
    member->offset = round_up(type->size, member->align);
    type->size = member->offset + member->size;
    type->align = Py_MAX(type->align, member->align);
  }
  p->at++;
  type->size = round_up(type->size, type->align);
  return type;
}

/* Reads "(arguments)(results)". */
static value_type *parse_signature(parser *p) {
  value_type *arguments = *p->at++ == '(' ? parse_struct(p, ')') : NULL;
  return arguments && *p->at++ == '(' && (arguments->next = parse_struct(p, ')')) ? arguments
                                                                                  : NULL;
}

static value_type *parse_named_struct(parser *p) {
  PyObject *maker = PyList_GetItem(p->makers, p->makers_used++);
  value_type *type = maker ? parse_struct(p, ')') : NULL;
  if (!type) return NULL;
  type->maker = maker;
  for (value_type *member = type->inner; member; member = member->next)
    member->optional = !member->dtype.lanes && member->code != 's';
  return type;
}

static value_type *parse_type(parser *p) {
  char code = *p->at++;
  if (code == '(') return parse_named_struct(p);
  if (!size_of(code)) return NULL;
  value_type *type = new_type(p, code);
  switch (code) {
    case 'o':
      return (type->maker = PyList_GetItem(p->makers, p->makers_used++)) ? type : NULL;
    case 'y':
      type->inner = new_type(p, 'B');
      return type;
    case '[':
      return (type->inner = parse_type(p)) && *p->at++ == ']' ? type : NULL;
    case '{':
      return (type->inner = parse_struct(p, '}')) && type->inner->count == 2 ? type : NULL;
    case '*':
      return (type->inner = parse_type(p)) ? type : NULL;
    case 'c':
      return (type->inner = parse_signature(p)) ? type : NULL;
    default:
      return type;
  }
}

value_type *parse_key(const char *key, PyObject *makers, const parameter *parameters, int count) {
  const char *codes = key + strcspn(key, "(");
  value_type *types = PyMem_Calloc(2 * strlen(codes) + 1, sizeof *types);
  if (!types) return (void *)PyErr_NoMemory();
  parser p = {codes, types, makers, 0};
  if (!parse_signature(&p) || *p.at || types->count != count) {
    PyMem_Free(types);
    return (void *)PyErr_Format(PyExc_ValueError, "cannot read the signature %s", key);
  }
  /* The types within an argument lie between it and the next. */
  for (value_type *type = types->inner; type; type = type->next, parameters++) {
    type->optional = parameters->optional;
    for (value_type *part = type; part < (type->next ? type->next : types->next); part++) {
      part->parameter = parameters->name;
      if (parameters->read_only && part->code == 'A') part->written = false;
    }
  }
  return types;
}
