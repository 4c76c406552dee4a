package ndarray

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/lent"
)

// In is a tensor that an exported function reads: row-major elements of T in
// host memory. The caller's tensor is copied only if its layout is another.
//
// It is borrowed until the function returns, or until the iterator that the
// function returns has ended. To keep the elements for longer, call [In.Share].
// Once it is no longer borrowed, Data and Shape panic and Share fails,
// each with [ErrClosed].
type In[T Element] lent.Elements[T, *Array]

// Out is a tensor that an exported function writes in place: row-major elements
// of T in host memory. It is never a copy, and overlaps no other argument. It is
// borrowed, as an [In] is.
type Out[T Element] lent.Elements[T, *Array]

// NewIn returns an In over data, for calling an exported function from Go. The
// shape is as for [FromSlice]. There is nothing to close.
func NewIn[T Element](data []T, shape ...int64) (In[T], error) {
	var locate func() unsafe.Pointer
	if checked.On && len(data) > 0 {
		bytes := unsafe.Slice((*byte)(unsafe.Pointer(&data[0])), len(data)*int(unsafe.Sizeof(data[0])))
		locate = (&readOnlyTwin{original: bytes, place: callersPlace(0)}).locate
	}
	elements, err := lendSlice(data, shape, locate)
	return In[T](elements), err
}

// NewOut is [NewIn] for an Out.
func NewOut[T Element](data []T, shape ...int64) (Out[T], error) {
	elements, err := lendSlice(data, shape, nil)
	return Out[T](elements), err
}

// Data returns the elements, which must not be written. Call it once, outside your loop.
func (in In[T]) Data() []T { return lent.Elements[T, *Array](in).Read() }

// Data returns the elements. Call it once, outside your loop.
func (out Out[T]) Data() []T { return lent.Elements[T, *Array](out).Data() }

// stackDims is the room that Shape reserves. Being constant, it stays on the
// stack of a caller that does not keep the result.
const stackDims = 8

// Shape returns a copy of the length of each axis.
func (in In[T]) Shape() []int64 {
	return lent.Elements[T, *Array](in).AppendShape(make([]int64, 0, stackDims))
}

// Shape returns a copy of the length of each axis.
func (out Out[T]) Shape() []int64 {
	return lent.Elements[T, *Array](out).AppendShape(make([]int64, 0, stackDims))
}

// Share returns a read-only array that keeps the elements alive until it is
// closed. Call it while in is still borrowed.
func (in In[T]) Share() (*Array, error) {
	a, err := Out[T](in).Share()
	if err != nil {
		return nil, err
	}
	a.readOnly = true
	return a, nil
}

// Share returns an array that keeps the elements alive until it is closed. Call
// it while out is still borrowed.
func (out Out[T]) Share() (*Array, error) {
	a, err := lent.Elements[T, *Array](out).Share()
	return a, opError("share", err)
}

// sliceSource is the one tensor behind NewIn or NewOut, whose loan never ends.
type sliceSource[T Element] struct {
	data  []T
	shape []int64
}

func (s sliceSource[T]) Shape(int) []int64         { return s.shape }
func (s sliceSource[T]) Share(int) (*Array, error) { return FromSlice(s.data, s.shape...) }

func lendSlice[T Element](data []T, shape []int64, locate func() unsafe.Pointer) (lent.Elements[T, *Array], error) {
	a, err := FromSlice(data, shape...)
	if err != nil {
		return lent.Elements[T, *Array]{}, err
	}
	defer a.Close()
	return lent.New(data, &lent.Lender[*Array]{Source: sliceSource[T]{data, a.Shape()}, Locate: locate}, 0), nil
}
