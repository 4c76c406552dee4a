package ndarray

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/layout"
)

// inlineDims is the number of axes that an Array stores without a second
// allocation.
const inlineDims = 4

// Array is a tensor: a dtype, a shape and strides over a buffer of elements on some
// device. Close it when you are done, with defer or through a [Scope].
//
// To get one:
//
//   - [Make] allocates zeros, and also returns them as a slice to fill.
//   - [Empty] and [Zeros] allocate any dtype on any device.
//   - [FromSlice] shares a Go slice, and [FromRows] and [PadRows] copy a slice of slices.
//   - [FromDLPackVersioned] takes another library's tensor, and [FromNDAlloc] your own memory.
//
// To read its elements, call [Data], [ToSlice] or [At].
//
// The layout never changes, and stays readable after Close. An Array must not be copied.
// A nil or zero Array counts as closed. Only reading the layout of nil panics.
type Array struct {
	offersHooks
	buf      *buffer
	dims     []int64 // The shape, then the strides.
	offset   int64   // Bytes from the buffer's Data or Handle to the first element.
	device   dlpack.Device
	dtype    dlpack.DType
	closed   atomic.Bool
	member   membership
	readOnly bool
	padded   bool
	inline   [2 * inlineDims]int64
}

// setShape gives a new array a copy of shape, and row-major strides.
func (a *Array) setShape(shape []int64) {
	var dims []int64
	if n := 2 * len(shape); n <= len(a.inline) {
		dims = a.inline[:n]
	} else {
		dims = make([]int64, n)
	}
	stride := int64(1)
	for axis := len(shape) - 1; axis >= 0; axis-- {
		length := shape[axis]
		dims[axis], dims[len(shape)+axis] = length, stride
		stride *= max(length, 1)
	}
	a.dims = dims
}

func (a *Array) shape() []int64   { return a.dims[: len(a.dims)/2 : len(a.dims)/2] }
func (a *Array) strides() []int64 { return a.dims[len(a.dims)/2 : len(a.dims) : len(a.dims)] }

// hold takes a reference for the length of an operation; drop returns it.
func (a *Array) hold() error {
	if a == nil || a.buf == nil {
		return absentError{}
	}
	if a.closed.Load() || !a.buf.tryRetain() {
		return ErrClosed
	}
	return nil
}

func (a *Array) drop() { a.buf.Release() }

// outline describes a without its address. The slices are a's own.
func (a *Array) outline() dlpack.Tensor {
	return dlpack.Tensor{
		Device: a.device, DType: a.dtype, Shape: a.shape(), Strides: a.strides(),
		ReadOnly: a.readOnly, Padded: a.padded,
	}
}

// describe adds the address to the layout. The caller holds a reference.
func (a *Array) describe() dlpack.Tensor {
	var t dlpack.Tensor
	a.describeIn(&t)
	return t
}

// describeIn is describe for hot paths, where copying the result shows.
func (a *Array) describeIn(t *dlpack.Tensor) {
	t.Device, t.DType, t.ReadOnly, t.Padded = a.device, a.dtype, a.readOnly, a.padded
	t.Shape, t.Strides = a.shape(), a.strides()
	base := &a.buf.tensor
	switch {
	case a.device.IsHost():
		t.Data = a.data()
	case a.device.IsAddressable():
		t.Handle = base.Handle + uintptr(a.offset)
	default:
		t.Handle, t.ByteOffset = base.Handle, uint64(a.offset)
	}
	t.Context = base.Context
}

// data returns the first element of a held host array.
func (a *Array) data() unsafe.Pointer {
	if a.buf.tensor.Data == nil {
		return nil
	}
	return unsafe.Add(a.buf.tensor.Data, a.offset)
}

// Tensor describes a, for code that needs its address. On an addressable device
// ByteOffset is 0. The address is valid until a is closed.
//
// Host memory is ready to use. Memory with a [FollowingFence], such as CUDA's, is ready for
// work on its driver's default stream, and later operations and exports follow that work.
// On any other device, Tensor waits for earlier work: to queue more, use [Enqueue].
func (a *Array) Tensor() (dlpack.Tensor, error) {
	if err := a.hold(); err != nil {
		return dlpack.Tensor{}, opError("describe", err)
	}
	defer a.drop()
	if err := a.lendAddress(); err != nil {
		return dlpack.Tensor{}, opError("describe", err)
	}
	t := a.describe()
	t.Shape, t.Strides = a.Shape(), a.Strides()
	return t, nil
}

// Close drops a's reference to its buffer. Later calls do nothing, and so does
// closing nil. The error is always nil.
func (a *Array) Close() error {
	if a != nil && a.buf != nil && a.closed.CompareAndSwap(false, true) {
		a.leaveScope()
		a.drop()
	}
	return nil
}

// IsClosed reports whether a has been closed.
func (a *Array) IsClosed() bool { return a == nil || a.buf == nil || a.closed.Load() }

// Shape returns a copy of the length of each axis.
func (a *Array) Shape() []int64 { return slices.Clone(a.shape()) }

// Strides returns a copy of the step along each axis, in elements.
func (a *Array) Strides() []int64 { return slices.Clone(a.strides()) }

// DType returns the element type.
func (a *Array) DType() dlpack.DType { return a.dtype }

// Device returns the device that holds the elements.
func (a *Array) Device() dlpack.Device { return a.device }

// NumElements returns the product of the shape.
func (a *Array) NumElements() int64 {
	t := a.outline()
	return t.NumElements()
}

// NumBytes returns the size of the elements when stored without gaps.
func (a *Array) NumBytes() int64 {
	t := a.outline()
	return t.NumBytes()
}

// BufferID identifies a's buffer. Views share it, and it is never reused.
func (a *Array) BufferID() uint64 {
	if a == nil || a.buf == nil {
		return 0
	}
	return a.buf.id
}

// UseCount returns the number of references to a's buffer: arrays, exports and
// running operations.
func (a *Array) UseCount() int {
	if a == nil || a.buf == nil {
		return 0
	}
	return int(a.buf.refs.Load())
}

// IsReadOnly reports whether writing to a is refused.
func (a *Array) IsReadOnly() bool { return a.readOnly }

// IsContiguous reports whether the elements are row-major with no gaps. Axes of
// length 1 are ignored, and an empty array is contiguous.
func (a *Array) IsContiguous() bool { return layout.IsRowMajor(a.shape(), a.strides()) }

// IsAligned reports whether the first element lies at a multiple of alignment
// bytes. Behind an opaque handle, only the offset is known and tested.
// A closed array is not aligned.
func (a *Array) IsAligned(alignment int) bool {
	if alignment <= 0 || a.hold() != nil {
		return false
	}
	defer a.drop()
	t := a.describe()
	at := uintptr(t.ByteOffset)
	if a.device.IsAddressable() {
		at = address(&t)
	}
	return at%uintptr(alignment) == 0
}

// address returns Data or Handle, whichever t uses.
func address(t *dlpack.Tensor) uintptr {
	if t.Device.IsHost() {
		return uintptr(t.Data)
	}
	return t.Handle
}

// spanOf returns the bytes that t touches, counted from its first element.
func spanOf(t *dlpack.Tensor) layout.Span { return layout.SpanOf(t.Shape, t.Strides, t.ElementBits()) }
