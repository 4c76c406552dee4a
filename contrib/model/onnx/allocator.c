// clang-format off
//go:build unix
// clang-format on

// The host memory of all sessions. In ONNX Runtime's arena, the smallest output would keep all of a
// closed session's memory alive. Here each allocation stands alone. Large ones come from a pool
// in Go, since malloc would map them afresh for each run.

#include "_cgo_export.h"
#include "api.h"

// Each allocation starts with the pool's handle for it, or 0. Kernels may read a little past its
// end.
enum { HEADER = 64, SLACK = 64, LARGE = 4 << 20 };

static void *after_header(char *start, uintptr_t handle) {
  if (!start) return NULL;
  *(uintptr_t *)start = handle;
  return start + HEADER;
}

// ONNX Runtime does not check for NULL. Its own allocator throws instead, which fails the run.
static void *reserve(OrtAllocator *self, size_t size) {
  size_t padded = size > PTRDIFF_MAX ? size : HEADER + size;
  ndb_ort_allocator *plain = (ndb_ort_allocator *)ndb_ort_default_allocator;
  return after_header(plain->Alloc(ndb_ort_default_allocator, padded), 0);
}

static void *allocate(OrtAllocator *self, size_t size) {
  if (size >= LARGE && size < PTRDIFF_MAX / 2) {
    struct ndbOrtTake_return taken = ndbOrtTake(HEADER + size + SLACK);
    if (taken.r1) return after_header(taken.r0, taken.r1);
  }
  return reserve(self, size);
}

static void release(OrtAllocator *self, void *data) {
  if (!data) return;
  uintptr_t *start = (uintptr_t *)((char *)data - HEADER);
  if (*start)
    ndbOrtGiveBack(*start);
  else
    ((ndb_ort_allocator *)ndb_ort_default_allocator)->Free(ndb_ort_default_allocator, start);
}

static const OrtMemoryInfo *describe(const OrtAllocator *self) { return ndb_ort_host; }

OrtAllocator *ndb_ort_pooled_allocator(void) {
  static ndb_ort_allocator pooled = {18, allocate, release, describe, reserve};
  return (OrtAllocator *)&pooled;
}
