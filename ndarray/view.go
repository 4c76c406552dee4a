package ndarray

import (
	"slices"

	"github.com/ndbridge/ndbridge/dlpack"
)

// derive runs an operation that makes a new array from a, holding a meanwhile.
func (a *Array) derive(op string, build func() (*Array, error)) (*Array, error) {
	if err := a.hold(); err != nil {
		return nil, opError(op, err)
	}
	defer a.drop()
	derived, err := build()
	if err != nil {
		return nil, opError(op, err)
	}
	derived.joinScopeOf(a)
	return derived, nil
}

// newView returns a row-major array that starts where a does, with a reference
// of its own. The caller holds a.
func (a *Array) newView(shape []int64) *Array {
	v := &Array{buf: a.buf, offset: a.offset, device: a.device, dtype: a.dtype, readOnly: a.readOnly, padded: a.padded}
	v.setShape(shape)
	a.buf.refs.Add(1)
	return v
}

func (a *Array) share() *Array {
	v := a.newView(a.shape())
	copy(v.strides(), a.strides())
	return v
}

// relative is the outline of a new view, with its offset, for a rule of relayout.go to complete.
func (a *Array) relative() dlpack.Tensor {
	t := a.outline()
	t.ByteOffset = uint64(a.offset)
	return t
}

// finishView gives a new view the layout that a rule has completed, or drops it if the rule failed.
func (a *Array) finishView(t *dlpack.Tensor, err error) (*Array, error) {
	if err != nil {
		a.drop()
		return nil, err
	}
	a.offset, a.dtype, a.padded = int64(t.ByteOffset), t.DType, t.Padded
	return a, nil
}

// Share returns a second array with the same layout and buffer. The two are
// closed independently.
func (a *Array) Share() (*Array, error) {
	return a.derive("share", func() (*Array, error) { return a.share(), nil })
}

// AsReadOnly is like [Array.Share], but the result refuses writes.
func (a *Array) AsReadOnly() (*Array, error) {
	return a.derive("as read-only", func() (*Array, error) {
		v := a.share()
		v.readOnly = true
		return v, nil
	})
}

// View reads the bytes of a contiguous array, from byteOffset on, as a
// row-major array of another shape and dtype. The view must lie within a.
func (a *Array) View(shape []int64, dtype dlpack.DType, byteOffset int64) (*Array, error) {
	return a.derive("view", func() (*Array, error) {
		v := a.newView(shape)
		to, from := v.relative(), a.outline()
		to.DType = dtype
		return v.finishView(&to, reinterpret(&to, &from, byteOffset))
	})
}

// Reshape returns a view with the same elements in the same order. One length
// may be -1, to be inferred. It fails where the strides would force a copy:
// call [Array.Contiguous] first.
func (a *Array) Reshape(shape ...int64) (*Array, error) {
	return a.derive("reshape", func() (*Array, error) {
		v := a.newView(shape)
		to, from := v.relative(), a.outline()
		return v.finishView(&to, reshape(&to, &from))
	})
}

// Transpose returns a view whose axis i is axis axes[i] of a. Negative axes
// count from the end. With no axes, it reverses them.
func (a *Array) Transpose(axes ...int) (*Array, error) {
	return a.derive("transpose", func() (*Array, error) {
		v := a.share()
		to, from := v.relative(), a.outline()
		return v.finishView(&to, transpose(&to, &from, axes))
	})
}

// Broadcast returns a read-only view of the given shape, by NumPy's rule: it may add axes in
// front, and repeat along any axis of length 1.
func (a *Array) Broadcast(shape ...int64) (*Array, error) {
	return a.derive("broadcast", func() (*Array, error) {
		t := a.outline()
		if err := checkShape(shape, t.ElementBits()); err != nil {
			return nil, err
		}
		added := len(shape) - len(t.Shape)
		fits := func(have, want int64) bool { return have == want || have == 1 }
		if added < 0 || !slices.EqualFunc(t.Shape, shape[added:], fits) {
			return nil, errorf(ErrShape, "shape %v cannot be repeated to make %v", t.Shape, slices.Clone(shape))
		}
		v := a.newView(shape)
		v.readOnly = true
		clear(v.strides())
		for axis, length := range t.Shape {
			if length == shape[added+axis] {
				v.strides()[added+axis] = t.Strides[axis]
			}
		}
		return v, nil
	})
}
