package ndarray

import (
	"slices"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Stack copies arrays of one shape and dtype into a new one, along a new axis. A negative
// axis counts from the end of the result. The result is on the device of the first array,
// and in its scope.
func Stack(axis int, arrays ...*Array) (*Array, error) {
	return join("stack", arrays, func(first *Array) (*Array, error) {
		ndim := len(first.shape()) + 1
		if axis < -ndim || axis >= ndim {
			return nil, errorf(ErrShape, "axis %d is out of range for a result of %d axes", axis, ndim)
		}
		axis := (axis + ndim) % ndim
		if err := checkSameShapes(arrays, -1); err != nil {
			return nil, err
		}
		shape := slices.Insert(first.Shape(), axis, int64(len(arrays)))
		return assemble(shape, axis, nil, arrays, func(result *Array, i int) (*Array, error) {
			return result.index(axis, int64(i))
		})
	})
}

// Concat is like [Stack], but joins the arrays along an axis that they have. Their lengths
// may differ along that axis.
func Concat(axis int, arrays ...*Array) (*Array, error) {
	return join("concat", arrays, func(first *Array) (*Array, error) {
		axis, err := resolveAxis(axis, len(first.shape()))
		if err != nil {
			return nil, err
		}
		if err := checkSameShapes(arrays, axis); err != nil {
			return nil, err
		}
		starts := make([]int64, len(arrays)+1)
		for i, a := range arrays {
			if starts[i+1] = starts[i] + a.shape()[axis]; starts[i+1] < 0 {
				return nil, errorf(ErrShape, "the length of axis %d overflows", axis)
			}
		}
		shape := first.Shape()
		shape[axis] = starts[len(arrays)]
		return assemble(shape, axis, nil, arrays, func(result *Array, i int) (*Array, error) {
			return result.slice(axis, starts[i], starts[i+1], 1)
		})
	})
}

// Pad is like [Stack] along axis 0, but the arrays may differ in the length of any axis. Each
// is padded at its end to the greatest length, with a value as for [Array.Fill].
func Pad(value any, arrays ...*Array) (*Array, error) {
	return join("pad", arrays, func(first *Array) (*Array, error) {
		shape := append([]int64{int64(len(arrays))}, first.shape()...)
		for i, a := range arrays {
			if len(a.shape()) != len(first.shape()) {
				return nil, errorf(ErrShape, "array %d has shape %v, want %d axes as array 0 has", i, a.shape(), len(first.shape()))
			}
			for axis, length := range a.shape() {
				shape[1+axis] = max(shape[1+axis], length)
			}
		}
		fill := func(result *Array) error { return result.fill(value) }
		return assemble(shape, len(shape)-1, fill, arrays, func(result *Array, i int) (*Array, error) {
			corner, err := result.index(0, int64(i))
			if err == nil {
				copy(corner.shape(), arrays[i].shape())
			}
			return corner, err
		})
	})
}

// join runs an operation that makes one array of several of one dtype, holding them meanwhile.
func join(op string, arrays []*Array, build func(first *Array) (*Array, error)) (*Array, error) {
	if len(arrays) == 0 {
		return nil, opError(op, errorf(ErrShape, "want at least one array"))
	}
	for i, a := range arrays {
		if a.hold() != nil {
			return nil, opError(op, errorf(ErrClosed, "array %d", i))
		}
		defer a.drop()
		if a.dtype != arrays[0].dtype {
			return nil, opError(op, errorf(ErrDType, "array %d is %v, want %v as array 0 is", i, a.dtype, arrays[0].dtype))
		}
	}
	return arrays[0].derive(op, func() (*Array, error) { return build(arrays[0]) })
}

// checkSameShapes lets the arrays differ along one axis, which may be -1 for none.
func checkSameShapes(arrays []*Array, freeAxis int) error {
	want := arrays[0].Shape()
	for i, a := range arrays {
		if 0 <= freeAxis && freeAxis < len(a.shape()) {
			want[freeAxis] = a.shape()[freeAxis]
		}
		if !slices.Equal(a.shape(), want) {
			return errorf(ErrShape, "array %d has shape %v, which does not fit the %v of array 0", i, a.shape(), arrays[0].shape())
		}
	}
	return nil
}

// assemble makes an array, runs fill on it unless that is nil, and copies each held array to the
// view that placeOf gives. Those views take only a part of cutAxis, and all of each later axis.
func assemble(shape []int64, cutAxis int, fill func(*Array) error, arrays []*Array,
	placeOf func(result *Array, i int) (*Array, error),
) (*Array, error) {
	first, dev := arrays[0], arrays[0].device
	// A driver that moves only plain bytes would carry the whole result for each view with gaps.
	if _, strided := deviceExtra[StridedCopier](first); cutAxis > 0 && !strided && !dev.IsHost() {
		dev = dlpack.CPU()
	}
	result, err := empty(shape, first.dtype, dev)
	if err != nil {
		return nil, err
	}
	defer result.drop()
	if result.endsMidByte() {
		err = result.zero()
	}
	if err == nil && fill != nil {
		err = fill(result)
	}
	for i := 0; err == nil && i < len(arrays); i++ {
		var place *Array
		if place, err = placeOf(result, i); err == nil {
			err = copyHeld(place, arrays[i])
			place.drop()
		}
	}
	switch {
	case err != nil:
		return nil, err
	case dev != first.device:
		return result.cloneTo(first.dtype, first.device)
	}
	result.buf.refs.Add(1) // For the caller.
	return result, nil
}
