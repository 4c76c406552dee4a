package ndarray

import (
	"slices"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/layout"
)

// This file has the rules of views, for arrays and blocks alike. Each function completes
// the layout "to" of a view, which starts out as its parent's layout "from", except for
// what its comment names. To move the first element it adds to ByteOffset, which may wrap.

func setRowMajor(shape, strides []int64) {
	stride := int64(1)
	for axis := len(shape) - 1; axis >= 0; axis-- {
		strides[axis] = stride
		stride *= max(shape[axis], 1)
	}
}

// reinterpret reads from's bytes as to's Shape and DType.
func reinterpret(to, from *dlpack.Tensor, byteOffset int64) error {
	if err := checkDType(to.DType); err != nil {
		return err
	}
	to.Padded = from.Padded && to.DType == from.DType
	if err := checkShape(to.Shape, to.ElementBits()); err != nil {
		return err
	}
	if !layout.IsRowMajor(from.Shape, from.Strides) {
		return notContiguous(from.Shape, from.Strides)
	}
	size := to.NumBytes()
	if byteOffset < 0 || byteOffset > from.NumBytes()-size {
		return errorf(ErrShape, "%d bytes at offset %d do not fit in %d bytes", size, byteOffset, from.NumBytes())
	}
	if size > 0 { // An empty view must not point past the end of Go memory.
		to.ByteOffset += uint64(byteOffset)
	}
	setRowMajor(to.Shape, to.Strides)
	return nil
}

func notContiguous(shape, strides []int64) error {
	return errorf(ErrShape, "want a contiguous array, got shape %v with strides %v", shape, strides)
}

// reshape gives from's elements to's Shape, in which it replaces a -1.
func reshape(to, from *dlpack.Tensor) error {
	inferred := slices.Index(to.Shape, -1)
	if inferred >= 0 {
		to.Shape[inferred] = 1
	}
	if err := checkShape(to.Shape, from.ElementBits()); err != nil {
		return err
	}
	have, contiguous := layout.Measure(from.Shape, from.Strides)
	want := to.NumElements()
	if inferred >= 0 && want > 0 && have%want == 0 {
		to.Shape[inferred] = have / want
	} else if inferred >= 0 || want != have {
		if inferred >= 0 {
			to.Shape[inferred] = -1
		}
		return errorf(ErrShape, "cannot fit the %d elements of shape %v to shape %v", have, from.Shape, to.Shape)
	}
	if contiguous {
		setRowMajor(to.Shape, to.Strides)
	} else if !restride(to.Strides, to.Shape, from.Shape, from.Strides) {
		return errorf(ErrShape, "shape %v with strides %v cannot become %v without a copy: make it contiguous first",
			from.Shape, from.Strides, to.Shape)
	}
	return nil
}

// restride finds strides that walk shape in the order of the old, non-empty
// layout. Going outwards, it merges old axes into an evenly spaced run until the
// next new axis divides that run.
func restride(strides, shape, oldShape, oldStrides []int64) bool {
	old := len(oldShape) - 1
	run, step := int64(1), int64(1)
	for axis := len(shape) - 1; axis >= 0; axis-- {
		for ; run%shape[axis] != 0; old-- {
			switch {
			case oldShape[old] == 1:
			case run == 1:
				step = oldStrides[old]
			case oldStrides[old] != run*step:
				return false
			}
			run *= oldShape[old]
		}
		strides[axis] = step
		if run /= shape[axis]; run > 1 {
			step *= shape[axis]
		}
	}
	return true
}

// transpose permutes the axes.
func transpose[Axis int | int64](to, from *dlpack.Tensor, axes []Axis) error {
	ndim := len(from.Shape)
	if len(axes) != 0 && len(axes) != ndim {
		return errorf(ErrShape, "want %d axes, got %v", ndim, slices.Clone(axes))
	}
	var used uint64
	for i := range ndim {
		axis := -1 - i
		if len(axes) != 0 {
			axis = int(axes[i])
		}
		axis, err := resolveAxis(axis, ndim)
		if err != nil || used&(1<<axis) != 0 {
			return errorf(ErrShape, "axes %v are not a permutation of %d axes", slices.Clone(axes), ndim)
		}
		used |= 1 << axis
		to.Shape[i], to.Strides[i] = from.Shape[axis], from.Strides[axis]
	}
	return nil
}

func resolveAxis(axis, ndim int) (int, error) {
	if axis < -ndim || axis >= ndim {
		return 0, errorf(ErrShape, "axis %d is out of range for %d axes", axis, ndim)
	}
	if axis < 0 {
		axis += ndim
	}
	return axis, nil
}

// narrow slices one axis of a view in place, as [Array.Slice] says.
func narrow(t *dlpack.Tensor, axis int, start, stop, step int64) error {
	axis, err := resolveAxis(axis, len(t.Shape))
	if err != nil {
		return err
	}
	n, stride := t.Shape[axis], t.Strides[axis]
	forward := step > 0 && 0 <= start && start <= stop && stop <= n
	backward := step < 0 && -1 <= stop && stop <= start && start < n
	if !forward && !backward {
		return errorf(ErrShape, "start %d, stop %d and step %d do not fit axis %d of length %d", start, stop, step, axis, n)
	}
	var length, skipBits int64
	if start != stop {
		length = 1 + abs((abs(stop-start)-1)/step)
	}
	if length > 0 && t.NumElements() > 0 {
		skipBits = start * stride * t.ElementBits()
	}
	if skipBits%8 != 0 {
		return errorf(ErrShape, "index %d of packed %v does not start on a byte", start, t.DType)
	}
	if t.ByteOffset += uint64(skipBits / 8); int64(t.ByteOffset) < 0 && !t.Device.IsAddressable() {
		return errorf(ErrDevice, "index %d lies before the opaque handle on %v", start, t.Device)
	}
	t.Shape[axis] = length
	if length > 1 {
		t.Strides[axis] = stride * step
	}
	return nil
}
