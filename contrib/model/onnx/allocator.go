//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"runtime/cgo"
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

// largeBlocks serves allocator.c. It is emptied when a model is closed, and stays empty while none is open.
var (
	largeBlocks  = memory.NewPool(nil, 256<<20)
	openSessions atomic.Int64
)

//export ndbOrtTake
func ndbOrtTake(size C.size_t) (unsafe.Pointer, C.uintptr_t) {
	t := &dlpack.Tensor{Device: dlpack.CPU(), DType: dlpack.Uint8, Shape: []int64{int64(size)}, Strides: []int64{1}}
	if largeBlocks.AllocData(t) != nil {
		return nil, 0
	}
	return t.Data, C.uintptr_t(cgo.NewHandle(t))
}

//export ndbOrtGiveBack
func ndbOrtGiveBack(block C.uintptr_t) {
	handle := cgo.Handle(block)
	largeBlocks.FreeData(handle.Value().(*dlpack.Tensor))
	handle.Delete()
	if openSessions.Load() == 0 {
		largeBlocks.Clear()
	}
}
