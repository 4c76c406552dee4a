package ndarray

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/layout"
	"github.com/ndbridge/ndbridge/internal/panics"
	"github.com/ndbridge/ndbridge/ndarray/internal/kernel"
)

// Copy writes the elements of src to dst, which must have the same shape. They
// may differ in strides, dtype and device. If they overlap, the result is that
// of copying through a temporary. A destination that is read-only, or in which
// two indices reach one element, is refused.
//
// Between the devices of a [Fencer], such as CUDA, Copy only queues the work.
// Whatever uses the arrays next comes after it. Host memory is free to use as
// soon as Copy returns.
func Copy(dst, src *Array) error { return queue{}.copy(dst, src) }

func (q queue) copy(dst, src *Array) error {
	if err := src.hold(); err != nil {
		return opError("copy", err)
	}
	defer src.drop()
	if err := dst.hold(); err != nil {
		return opError("copy", err)
	}
	defer dst.drop()
	var to, from dlpack.Tensor
	dst.describeIn(&to)
	src.describeIn(&from)
	if err := checkCopy(&to, &from); err != nil {
		return opError("copy", err)
	}
	return opError("copy", q.copyChecked(dst, src, &to, &from))
}

// write runs an operation that changes a's elements, holding a meanwhile.
func (a *Array) write(op string, change func() error) error {
	if err := a.hold(); err != nil {
		return opError(op, err)
	}
	defer a.drop()
	t := a.outline()
	if err := checkWritable(&t); err != nil {
		return opError(op, err)
	}
	return opError(op, change())
}

// checkCopy has every reason for which a copy is refused.
func checkCopy(dst, src *dlpack.Tensor) error {
	if err := checkWritable(dst); err != nil {
		return err
	}
	if !slices.Equal(dst.Shape, src.Shape) {
		return errorf(ErrShape, "the destination has shape %v, the source %v", dst.Shape, src.Shape)
	}
	return checkCast(dst.DType, src.DType)
}

func checkWritable(t *dlpack.Tensor) error {
	if t.ReadOnly {
		return ErrReadOnly
	}
	if layout.OverlapsItself(t.Shape, t.Strides) {
		return errorf(ErrShape, "the destination overlaps itself: shape %v, strides %v", t.Shape, t.Strides)
	}
	return nil
}

func checkCast(dst, src dlpack.DType) error {
	if kernel.CanCast(dst, src) {
		return nil
	}
	return cmp.Or(checkDType(src), checkDType(dst), errorf(ErrDType, "cannot convert %v to %v", src, dst))
}

// copyHeld copies between held arrays of one shape, whose destination is fit
// for writing.
func copyHeld(dst, src *Array) error { return queue{}.copyHeld(dst, src) }

func (q queue) copyHeld(dst, src *Array) error {
	if err := checkCast(dst.dtype, src.dtype); err != nil {
		return err
	}
	var to, from dlpack.Tensor
	dst.describeIn(&to)
	src.describeIn(&from)
	return q.copyChecked(dst, src, &to, &from)
}

// copyChecked is copyHeld once the cast is known to exist. to and from describe the arrays.
func (q queue) copyChecked(dst, src *Array, to, from *dlpack.Tensor) error {
	switch {
	case to.NumElements() == 0:
		return nil
	case mayOverlap(to, from):
		return q.copyByWayOf(dst, src, src)
	case !dst.device.IsHost() || !src.device.IsHost():
		return q.transfer(dst, src)
	}
	if err := dst.settle(); err != nil {
		return err
	}
	if err := src.settle(); err != nil {
		return err
	}
	return copyOnHost(to, from)
}

// copyOnHost runs the kernels, on tensors that pass checkCopy and do not overlap.
func copyOnHost(dst, src *dlpack.Tensor) error {
	return panics.OnFault(func() { kernel.Copy(dst.Shape, operandOf(dst), operandOf(src)) })
}

func operandOf(t *dlpack.Tensor) kernel.Operand {
	return kernel.Operand{Data: t.Data, Strides: t.Strides, DType: t.DType, Padded: t.Padded}
}

// mayOverlap compares addresses, since separate buffers can share memory.
func mayOverlap(a, b *dlpack.Tensor) bool {
	aAt, bAt := int64(address(a)), int64(address(b))
	if !a.Device.IsAddressable() || !b.Device.IsAddressable() {
		if a.Device != b.Device || a.Handle != b.Handle {
			return false
		}
		aAt, bAt = int64(a.ByteOffset), int64(b.ByteOffset)
	}
	return spanOf(a).From(aAt).Overlaps(spanOf(b).From(bAt))
}

// cloneTo returns a new row-major copy of a held array.
func (a *Array) cloneTo(dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	return queue{}.clone(a, dtype, dev)
}

func (q queue) clone(a *Array, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	if err := checkCast(dtype, a.dtype); err != nil {
		return nil, err
	}
	clone, err := empty(a.shape(), dtype, dev)
	if err != nil {
		return nil, err
	}
	if clone.endsMidByte() {
		err = clone.zero() // The spare bits must not show what the memory held before.
	}
	if err == nil {
		err = q.copyHeld(clone, a)
	}
	if err != nil {
		clone.drop()
		return nil, err
	}
	return clone, nil
}

// endsMidByte reports whether packed elements leave part of their last byte unused.
func (a *Array) endsMidByte() bool {
	t := a.outline()
	return t.NumElements()*t.ElementBits()%8 != 0
}

// Clone returns a row-major copy of a, on the same device.
func (a *Array) Clone() (*Array, error) {
	return a.derive("clone", func() (*Array, error) { return a.cloneTo(a.dtype, a.device) })
}

// AsType returns a row-major copy of a, converted to dtype.
func (a *Array) AsType(dtype dlpack.DType) (*Array, error) {
	return a.derive("convert", func() (*Array, error) { return a.cloneTo(dtype, a.device) })
}

// Contiguous returns a row-major array with a's elements: a view if a is
// contiguous, otherwise a copy. Either must be closed.
func (a *Array) Contiguous() (*Array, error) {
	return a.derive("make contiguous", func() (*Array, error) {
		if a.IsContiguous() {
			return a.newView(a.shape()), nil
		}
		return a.cloneTo(a.dtype, a.device)
	})
}

// To returns an array on dev with a's elements: a view if a is there already,
// otherwise a row-major copy. Either must be closed.
func (a *Array) To(dev dlpack.Device) (*Array, error) {
	return a.derive("move", func() (*Array, error) {
		if a.device == dev {
			return a.share(), nil
		}
		return a.cloneTo(a.dtype, dev)
	})
}

// CopyFromBytes sets a's elements from their row-major bytes, in the host's
// byte order. data must have exactly [Array.NumBytes] bytes.
func (a *Array) CopyFromBytes(data []byte) error {
	return a.write("copy from bytes", func() error {
		src, err := a.overBytes(data)
		if err != nil {
			return err
		}
		defer src.buf.recycle()
		return copyHeld(a, src)
	})
}

// CopyToBytes is the reverse of [Array.CopyFromBytes].
func (a *Array) CopyToBytes(data []byte) error {
	if err := a.hold(); err != nil {
		return opError("copy to bytes", err)
	}
	defer a.drop()
	dst, err := a.overBytes(data)
	if err == nil {
		defer dst.buf.recycle()
		err = copyHeld(dst, a)
	}
	return opError("copy to bytes", err)
}

// overBytes reads data as a row-major array of a's shape and dtype.
func (a *Array) overBytes(data []byte) (*Array, error) {
	if int64(len(data)) != a.NumBytes() {
		return nil, errorf(ErrShape, "want %d bytes, got %d", a.NumBytes(), len(data))
	}
	v := scratch(unsafe.Pointer(unsafe.SliceData(data)), a.shape(), a.dtype)
	v.padded = a.padded
	return v, nil
}

// scratch lays a row-major array over the caller's memory, as an operand of one
// copy. It owns nothing: it starts out held, and is never dropped or handed out.
// Its buffer may be recycled once the copy has returned.
func scratch(data unsafe.Pointer, shape []int64, dtype dlpack.DType) *Array {
	b := spareBuffers.Get().(*buffer)
	a := &b.first
	a.buf, a.device, a.dtype, b.tensor.Data = b, dlpack.CPU(), dtype, data
	b.refs.Store(1)
	a.setShape(shape)
	return a
}
