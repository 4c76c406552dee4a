package engine

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

// Loan holds the inputs of one call to an engine in this process: alive even if the
// caller closes them, and pinned, so that C may have their addresses.
type Loan struct {
	inputs []lentInput
	pinner runtime.Pinner
}

type lentInput struct {
	array      *ndarray.Array
	start, end uintptr
}

// Share lends a's elements with the given strides, or row-major if those are nil.
// It lends a copy if a lies otherwise, is misaligned or is not in host memory.
func (l *Loan) Share(a *ndarray.Array, strides []int64) (dlpack.Tensor, error) {
	if !a.Device().IsHost() || !hasStrides(a, strides) || !a.IsAligned(max(a.DType().Bits()/8, 1)) {
		return l.Copy(a, strides)
	}
	held, err := a.Retain()
	if err != nil {
		return dlpack.Tensor{}, err
	}
	return l.add(held)
}

// Copy is like Share, but always lends a copy, which the engine may write to.
func (l *Loan) Copy(a *ndarray.Array, strides []int64) (dlpack.Tensor, error) {
	own, err := emptyStrided(a.Shape(), strides, a.DType())
	if err != nil {
		return dlpack.Tensor{}, err
	}
	if err := ndarray.Copy(own, a); err != nil {
		own.Close()
		return dlpack.Tensor{}, err
	}
	return l.add(own)
}

func (l *Loan) add(a *ndarray.Array) (dlpack.Tensor, error) {
	t, err := a.Tensor()
	if err != nil {
		a.Close()
		return t, err
	}
	l.pinner.Pin(t.Data)
	size := reach(t.Shape, t.Strides, t.DType)
	l.inputs = append(l.inputs, lentInput{a, uintptr(t.Data), uintptr(t.Data) + uintptr(size)})
	return t, nil
}

// End gives the inputs back. The Loan can then serve another call.
func (l *Loan) End() {
	l.pinner.Unpin()
	for _, in := range l.inputs {
		in.array.Close()
	}
	clear(l.inputs)
	l.inputs = l.inputs[:0]
}

// Output returns an array over memory that an engine has made, and sees that free is
// called once, even if it fails. The array counts towards the memory limit. If the memory
// lies in an input, the array is a copy.
func (l *Loan) Output(data unsafe.Pointer, shape, strides []int64, dtype dlpack.DType, free func()) (*ndarray.Array, error) {
	at := uintptr(data)
	var within lentInput // Inputs may overlap, so it is the one that reaches furthest.
	for _, in := range l.inputs {
		if in.start <= at && at < in.end && in.end > within.end {
			within = in
		}
	}
	alloc := &lender{data: data, strides: slices.Clone(strides), free: free}
	if within.array == nil {
		return alloc.array(memory.Limited(alloc, dlpack.CPU()), shape, dtype, dlpack.CPU())
	}
	a, err := alloc.array(alloc, shape, dtype, dlpack.CPU())
	if err != nil {
		return nil, err
	}
	defer a.Close()
	if at+uintptr(reach(shape, a.Strides(), dtype)) > within.end {
		return nil, fmt.Errorf("%w: it is a view %v of an input %v, which is too short for it", ndarray.ErrShape, a.Shape(), within.array.Shape())
	}
	return a.Clone()
}

// DeviceOutput is [Loan.Output] for row-major memory on a device, which lies in no input.
func DeviceOutput(address uintptr, shape []int64, dtype dlpack.DType, dev dlpack.Device, free func()) (*ndarray.Array, error) {
	alloc := &lender{handle: address, free: free}
	return alloc.array(memory.Limited(alloc, dev), shape, dtype, dev)
}

// lender is the NDAlloc of memory that exists already.
type lender struct {
	data    unsafe.Pointer
	handle  uintptr
	strides []int64
	free    func()
}

// array returns an array from alloc, which is l or wraps it. If it fails, it frees the memory.
func (l *lender) array(alloc ndarray.NDAlloc, shape []int64, dtype dlpack.DType, dev dlpack.Device) (*ndarray.Array, error) {
	a, err := ndarray.FromNDAlloc(alloc, shape, dtype, dev)
	if err != nil {
		l.FreeData(nil)
	}
	return a, err
}

func (l *lender) AllocData(t *dlpack.Tensor) error {
	t.Data, t.Handle, t.Strides = l.data, l.handle, l.strides
	return nil
}

// FreeData may be called twice, since a failed FromNDAlloc may or may not have called it.
func (l *lender) FreeData(*dlpack.Tensor) {
	if free := l.free; free != nil {
		l.free = nil
		free()
	}
}

func hasStrides(a *ndarray.Array, want []int64) bool {
	if want == nil || a.NumElements() == 0 {
		return a.IsContiguous()
	}
	shape := a.Shape()
	for axis, stride := range a.Strides() {
		if stride != want[axis] && shape[axis] > 1 {
			return false
		}
	}
	return true
}

// reach returns how many bytes a layout spans. Only axes of length 1 may step backwards.
func reach(shape, strides []int64, dtype dlpack.DType) int64 {
	last := int64(0)
	for axis, length := range shape {
		if length == 0 {
			return 0
		}
		last += (length - 1) * strides[axis]
	}
	return (last + 1) * int64(dtype.Bits()/8)
}

func emptyStrided(shape, strides []int64, dtype dlpack.DType) (*ndarray.Array, error) {
	if strides == nil {
		return ndarray.Empty(shape, dtype, dlpack.CPU())
	}
	flat, err := ndarray.Empty([]int64{reach(shape, strides, dtype)}, dlpack.Uint8, dlpack.CPU())
	if err != nil {
		return nil, err
	}
	t, _ := flat.Tensor() // It is open, and on the CPU.
	alloc := &lender{data: t.Data, strides: slices.Clone(strides), free: func() { flat.Close() }}
	return alloc.array(alloc, shape, dtype, dlpack.CPU())
}
