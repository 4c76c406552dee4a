package ndarray

import (
	"slices"
	"unsafe"

	"github.com/x448/float16"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Element lists the Go types that have a dtype. The types are exact, so that a
// float16 is never taken for a uint16.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float16.Float16 | BFloat16 | float32 | float64 | complex64 | complex128
}

// DTypeOf returns the dtype of T.
func DTypeOf[T Element]() dlpack.DType {
	var zero T
	return dtypeOfValue(zero)
}

// dtypeOfValue returns 0 unless value is an Element.
func dtypeOfValue(value any) dlpack.DType {
	switch value.(type) {
	case bool:
		return dlpack.Bool
	case int8:
		return dlpack.Int8
	case int16:
		return dlpack.Int16
	case int32:
		return dlpack.Int32
	case int64:
		return dlpack.Int64
	case uint8:
		return dlpack.Uint8
	case uint16:
		return dlpack.Uint16
	case uint32:
		return dlpack.Uint32
	case uint64:
		return dlpack.Uint64
	case float16.Float16:
		return dlpack.Float16
	case BFloat16:
		return dlpack.BFloat16
	case float32:
		return dlpack.Float32
	case float64:
		return dlpack.Float64
	case complex64:
		return dlpack.Complex64
	case complex128:
		return dlpack.Complex128
	}
	return 0
}

// sliceAlloc lends the memory of a Go slice. The collector takes it back.
type sliceAlloc struct{ data unsafe.Pointer }

func (s sliceAlloc) AllocData(t *dlpack.Tensor) error {
	t.Data = s.data
	return nil
}

func (sliceAlloc) FreeData(*dlpack.Tensor) {}

// FromSlice returns a row-major array that shares data. The shape must hold exactly
// len(data) elements. With no shape, the array has one axis. The shape of a scalar, which
// is empty but not nil, gives a scalar if data has one element.
//
// Go may not align a small slice to 64 bytes, without which JAX copies it. [Make] does.
func FromSlice[T Element](data []T, shape ...int64) (*Array, error) {
	if isScalar := shape != nil && len(data) == 1; len(shape) == 0 && !isScalar {
		shape = []int64{int64(len(data))}
	}
	if err := checkHolds(shape, DTypeOf[T](), len(data)); err != nil {
		return nil, opError("from slice", err)
	}
	return FromNDAlloc(sliceAlloc{unsafe.Pointer(unsafe.SliceData(data))}, shape, DTypeOf[T](), dlpack.CPU())
}

// checkHolds accepts a shape of exactly count elements.
func checkHolds(shape []int64, dtype dlpack.DType, count int) error {
	want := dlpack.Tensor{DType: dtype, Shape: shape}
	if err := checkShape(shape, want.ElementBits()); err != nil {
		return err
	}
	if n := want.NumElements(); n != int64(count) {
		return errorf(ErrShape, "shape %v holds %d elements, got %d", slices.Clone(shape), n, count)
	}
	return nil
}

// Make returns a new row-major array of zeros on the CPU, and its elements. With no shape
// it is a scalar. The memory is allocated as by [Empty], and so aligned to 64 bytes.
//
// The slice is valid until the array is closed.
func Make[T Element](shape ...int64) (*Array, []T, error) {
	a, err := empty(shape, DTypeOf[T](), dlpack.CPU())
	if err != nil {
		return nil, nil, opError("allocate", err)
	}
	data, err := Data[T](a)
	if err != nil {
		a.drop()
		return nil, nil, err
	}
	if !a.buf.startsZero() {
		clear(data)
	}
	a, err = made(a, nil)
	return a, data, err
}

// Data returns the elements of a contiguous host array of T, without a copy.
// The slice is valid until a is closed. It must not be written if a is read-only.
// Data waits for queued work on pinned and managed memory.
func Data[T Element](a *Array) ([]T, error) {
	if err := a.hold(); err != nil {
		return nil, opError("data", err)
	}
	defer a.drop()
	var zero T
	if err := a.checkSliceable(DTypeOf[T](), unsafe.Alignof(zero)); err != nil {
		return nil, opError("data", err)
	}
	if err := a.settle(); err != nil {
		return nil, opError("data", err)
	}
	return unsafe.Slice((*T)(a.data()), a.NumElements()), nil
}

func (a *Array) checkSliceable(dtype dlpack.DType, alignment uintptr) error {
	switch {
	case !a.device.IsHost():
		return errorf(ErrDevice, "want host memory, got %v: copy it to the cpu first", a.device)
	case a.dtype != dtype:
		return errorf(ErrDType, "want %v, got %v", dtype, a.dtype)
	case !a.IsContiguous():
		return notContiguous(a.shape(), a.strides())
	case uintptr(a.data())%alignment != 0:
		return errorf(ErrShape, "want data aligned to %d bytes, got address %p: clone it first", alignment, a.data())
	}
	return nil
}
