/* The array observer, allocators, leak reports and pickling. The rules of shim.h apply. */
#ifndef NDB_SHIM_MEMORY_H
#define NDB_SHIM_MEMORY_H

#include "shim.h"

int init_memory(PyObject *module);

extern PyMethodDef observer_functions[], span_functions[];

#endif
