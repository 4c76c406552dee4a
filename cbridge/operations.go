package cbridge

// #include "entry.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

//export ndbGoTo
func ndbGoTo(b *C.ndb_array, device C.ndb_device, out **C.ndb_array) uint32 {
	return derive(b, out, func(a *ndarray.Array) (*ndarray.Array, error) { return a.To(goDevice(device)) })
}

//export ndbGoCopy
func ndbGoCopy(dstBlock, srcBlock *C.ndb_array) (status uint32) {
	defer cabi.Recover(&status)
	return report(arrayHooks.CopyBlocks(goBlock(dstBlock), goBlock(srcBlock)))
}

func load[T ndarray.Element](p unsafe.Pointer) any { return *(*T)(p) }

var scalarLoaders = map[dlpack.DType]func(unsafe.Pointer) any{
	dlpack.Bool: load[bool], dlpack.Float32: load[float32], dlpack.Float64: load[float64],
	dlpack.Int8: load[int8], dlpack.Int16: load[int16], dlpack.Int32: load[int32], dlpack.Int64: load[int64],
	dlpack.Uint8: load[uint8], dlpack.Uint16: load[uint16], dlpack.Uint32: load[uint32], dlpack.Uint64: load[uint64],
	dlpack.Complex64: load[complex64], dlpack.Complex128: load[complex128],
}

//export ndbGoFill
func ndbGoFill(b *C.ndb_array, value unsafe.Pointer, dtype C.ndb_dtype) uint32 {
	return with(b, func(a *ndarray.Array) error {
		load, ok := scalarLoaders[goDType(dtype)]
		if !ok {
			return fmt.Errorf("fill: %w: want a C scalar type for the value, got %v", ndarray.ErrDType, goDType(dtype))
		}
		return a.Fill(load(value))
	})
}

//export ndbGoCopyFromBytes
func ndbGoCopyFromBytes(b *C.ndb_array, data *byte, size int) uint32 {
	return with(b, func(a *ndarray.Array) error { return a.CopyFromBytes(unsafe.Slice(data, size)) })
}

//export ndbGoCopyToBytes
func ndbGoCopyToBytes(b *C.ndb_array, data *byte, size int) uint32 {
	return with(b, func(a *ndarray.Array) error { return a.CopyToBytes(unsafe.Slice(data, size)) })
}

//export ndbGoString
func ndbGoString(b *C.ndb_array, out **C.char) uint32 {
	return with(b, func(a *ndarray.Array) error {
		if *out = cString(a.String()); *out == nil {
			return fmt.Errorf("string: %w", ndarray.ErrOutOfMemory)
		}
		return nil
	})
}

//export ndbGoSetNumThreads
func ndbGoSetNumThreads(count int) int { return ndarray.SetNumThreads(count) }
