package cbridge

/*
#include "entry.h"

static inline ndb_status call_alloc_data(ndb_ndalloc *alloc, ndb_tensor *tensor) {
  return alloc->alloc_data(alloc->context, tensor);
}
static inline void call_free_data(ndb_ndalloc *alloc, ndb_tensor *tensor) {
  if (alloc->free_data) alloc->free_data(alloc->context, tensor);
}
*/
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/ndarray"
)

// The functions below get a request, which is a block that holds the wanted shape, dtype
// and device, and bind it. That saves a call back into C to allocate one.

func bind(b *block.Block, a *ndarray.Array, err error) uint32 {
	if err == nil {
		err = arrayHooks.MoveToBlock(a, b)
	}
	return report(err)
}

//export ndbGoEmpty
func ndbGoEmpty(wanted *C.ndb_array) (status uint32) {
	defer cabi.Recover(&status)
	b := goBlock(wanted)
	a, err := arrayHooks.EmptyFor(b)
	return bind(b, a, err)
}

//export ndbGoZeros
func ndbGoZeros(wanted *C.ndb_array) (status uint32) {
	defer cabi.Recover(&status)
	b := goBlock(wanted)
	a, err := arrayHooks.ZerosFor(b)
	return bind(b, a, err)
}

//export ndbGoAsType
func ndbGoAsType(wanted, src *C.ndb_array) (status uint32) {
	defer cabi.Recover(&status)
	return report(arrayHooks.ConvertBlock(goBlock(wanted), goBlock(src)))
}

// ndbGoFromNDAlloc takes request, a block of C memory, even when it fails.
//
//export ndbGoFromNDAlloc
func ndbGoFromNDAlloc(wanted *C.ndb_array, request *C.ndb_alloc_request) (status uint32) {
	defer cabi.Recover(&status)
	b, alloc := goBlock(wanted), &callbackAlloc{request: request}
	a, err := ndarray.FromNDAlloc(alloc, b.Shape(), b.Tensor.DType, b.Tensor.Device)
	if err != nil {
		alloc.dispose()
	}
	return bind(b, a, err)
}

// callbackAlloc makes one allocation through a C program's callbacks.
type callbackAlloc struct{ request *C.ndb_alloc_request }

func (c *callbackAlloc) AllocData(t *dlpack.Tensor) error {
	raw := (*dlpack.RawTensor)(unsafe.Pointer(&c.request.tensor))
	dims := unsafe.Slice((*int64)(&c.request.dims[0]), 2*dlpack.MaxDims)
	shape, strides := dims[:len(t.Shape)], dims[dlpack.MaxDims:][:len(t.Shape)]
	copy(shape, t.Shape)
	copy(strides, t.Strides)
	raw.Device, raw.DType, raw.NDim = t.Device, t.DType, int32(len(t.Shape))
	raw.Shape, raw.Strides = &dims[0], &dims[dlpack.MaxDims]

	if status := cabi.Status(C.call_alloc_data(&c.request.alloc, &c.request.tensor)); status != cabi.OK {
		return fmt.Errorf("alloc_data failed with %w", status)
	}
	if !t.Device.IsHost() {
		t.Handle = raw.Data
	} else if !C.ndb_has_no_data(&c.request.tensor) {
		t.Data = c.request.tensor.data
	}
	// Passed on as they are, so that a callback that changed too much is refused.
	t.Device, t.DType, t.ByteOffset = raw.Device, raw.DType, raw.ByteOffset
	t.Shape, t.Strides = slices.Clone(shape), nil
	if raw.Strides != nil {
		t.Strides = slices.Clone(unsafe.Slice(raw.Strides, len(shape)))
	}
	return nil
}

func (c *callbackAlloc) FreeData(*dlpack.Tensor) {
	C.call_free_data(&c.request.alloc, &c.request.tensor)
	c.dispose()
}

func (c *callbackAlloc) dispose() {
	C.free(unsafe.Pointer(c.request))
	c.request = nil
}
