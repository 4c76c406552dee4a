package ndarray

/*
#include <stdlib.h>

// C.malloc itself ends the process when it fails.
static void *try_malloc(size_t size) { return malloc(size); }
*/
import "C"

import "unsafe"

// minMapped is the size from which an allocation gets a mapping of its own, which starts out
// zero. Below it, glibc's malloc reuses freed memory, and so spares the faults of fresh pages.
const minMapped = 32 << 20

// heapAlloc returns nil when memory has run out.
func heapAlloc(size int64) unsafe.Pointer { return C.try_malloc(C.size_t(size)) }

func heapFree(chunk unsafe.Pointer) { C.free(chunk) }
