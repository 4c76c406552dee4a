//go:build cgo

package cuda

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/layout"
	"github.com/ndbridge/ndbridge/ndarray"
)

// In is a tensor that a kernel reads: row-major elements of T in a GPU's memory. Pass it to
// [Stream.Launch] for a pointer. It carries no order of its own, so a launch on it needs no
// event and can be captured into a graph.
//
// One that ndbridge lends is ready on the stream that it came with, until the function that got
// it returns. After that, Launch fails and its methods panic, each with [ndarray.ErrClosed].
type In[T ndarray.Element] struct{ tensor }

// Out is an [In] that a kernel may write.
type Out[T ndarray.Element] struct{ tensor }

// NewIn returns an In over a tensor that [Stream.Use] has described, for calling a GPU function
// from Go. It is valid on that stream until Use returns.
func NewIn[T ndarray.Element](t dlpack.Tensor) (In[T], error) {
	described, err := describeAs(&t, ndarray.DTypeOf[T]())
	return In[T]{described}, opError("lend", err)
}

// NewOut is [NewIn] for an Out.
func NewOut[T ndarray.Element](t dlpack.Tensor) (Out[T], error) {
	if t.ReadOnly {
		return Out[T]{}, opError("lend", ndarray.ErrReadOnly)
	}
	in, err := NewIn[T](t)
	return Out[T](in), err
}

// tensor is the inside of an In or an Out.
type tensor struct {
	address uintptr
	shape   []int64
	device  dlpack.Device
	loan    *loan // Nil if the user answers for the memory.
}

// loan is a time during which memory may be used on one stream.
type loan struct {
	stream uintptr
	ended  atomic.Bool
}

var errLoanEnded = fmt.Errorf("%w: a cuda.In or cuda.Out was used after the function that got it had returned", ndarray.ErrClosed)

func describeAs(t *dlpack.Tensor, dtype dlpack.DType) (tensor, error) {
	at := uintptr(address(t))
	switch {
	case t.DType != dtype:
		return tensor{}, fmt.Errorf("%w: want %v, got %v", ndarray.ErrDType, dtype, t.DType)
	case !slices.Contains(deviceTypes, t.Device.Type):
		return tensor{}, fmt.Errorf("%w: want memory that a GPU can address, got %v", ndarray.ErrDevice, t.Device)
	case !isPacked(t):
		return tensor{}, fmt.Errorf("%w: want a contiguous, aligned tensor, got strides %v at %#x", ndarray.ErrShape, t.Strides, at)
	}
	return tensor{address: at, shape: t.Shape, device: t.Device}, nil
}

// isPacked reports whether t is row-major, and aligned so that a GPU can load its elements whole.
func isPacked(t *dlpack.Tensor) bool {
	return (t.Strides == nil || layout.IsRowMajor(t.Shape, t.Strides)) && int64(address(t))%(t.ElementBits()/8) == 0
}

// Len returns the number of elements.
func (t tensor) Len() int64 {
	t.mustBeLent()
	if t.address == 0 {
		return 0
	}
	return (&dlpack.Tensor{Shape: t.shape}).NumElements()
}

// Shape returns a copy of the length of each axis.
func (t tensor) Shape() []int64 {
	t.mustBeLent()
	return slices.Clone(t.shape)
}

// Pointer returns the first element's address on the GPU, for a library such as cuBLAS.
func (t tensor) Pointer() uintptr {
	t.mustBeLent()
	return t.address
}

func (t tensor) hasEnded() bool { return t.loan != nil && t.loan.ended.Load() }

func (t tensor) mustBeLent() {
	if t.hasEnded() {
		panic(errLoanEnded)
	}
}

// addressOn returns t's address for a launch on s.
func (t tensor) addressOn(s *Stream) (uintptr, error) {
	switch {
	case t.hasEnded():
		return 0, errLoanEnded
	case t.device.Type == dlpack.DeviceCUDA && t.device != s.device:
		return 0, fmt.Errorf("%w: want a tensor on the stream's %v, got %v", ndarray.ErrDevice, s.device, t.device)
	case t.loan != nil && t.loan.stream != s.handle:
		return 0, fmt.Errorf("%w: the tensor is ready only on the stream that it came with", ndarray.ErrDevice)
	}
	return t.address, nil
}
