package cuda

// #include "private/cuda_fence.h"
import "C"

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
)

// torchMemory is the Context of pinned memory from torch: see include/private/cuda_pinned.h.
type torchMemory struct{ c *C.ndb_pinned }

// pinThroughTorch reports whether t is pinned memory, and torch's allocator has provided it.
func pinThroughTorch(t *dlpack.Tensor) bool {
	if t.Device.Type != dlpack.DeviceCUDAHost || t.NumBytes() == 0 || !C.ndb_pinned_is_offered() {
		return false
	}
	pinned := C.ndb_pinned_new(pinningGPU(C.int(t.Device.ID)), C.int64_t(t.NumBytes()))
	if pinned != nil {
		t.Data, t.Context = pinned.data, torchMemory{pinned}
	}
	return pinned != nil
}

func (m torchMemory) free() {
	if imported := C.ndb_pinned_free(m.c); imported != nil {
		(*block.Block)(unsafe.Pointer(imported)).Release()
	}
}

// pinningGPU keeps pinned memory that names no GPU from starting a context on GPU 0, which
// would take hundreds of MiB there for each process of a job. Any context can pin and unpin.
func pinningGPU(named C.int) C.int {
	for id := C.int(0); named == 0; id++ {
		var inUse C.bool
		if C.ndb_cuda_in_use(id, &inUse).code != 0 { // Past the last one.
			break
		}
		if inUse {
			return id
		}
	}
	return named
}
