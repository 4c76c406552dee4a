package ndarray

import (
	"iter"
	"slices"
)

// Slice returns a view of the indices start, start+step, ... before stop along
// one axis; a negative axis counts from the end. The bounds are checked, not
// clamped: for an axis of length n, a positive step needs 0 <= start <= stop <= n
// and a negative one -1 <= stop <= start < n. A view of packed elements must
// start on a byte.
func (a *Array) Slice(axis int, start, stop, step int64) (*Array, error) {
	return a.derive("slice", func() (*Array, error) { return a.slice(axis, start, stop, step) })
}

// SliceClamped is [Array.Slice] with the bounds of NumPy's a[start:stop:step]. A negative
// bound counts from the end, and one beyond the axis stops at its edge. So [math.MaxInt64]
// and [math.MinInt64] stand for the bounds that NumPy lets you leave out.
func (a *Array) SliceClamped(axis int, start, stop, step int64) (*Array, error) {
	return a.derive("slice", func() (*Array, error) {
		axis, err := resolveAxis(axis, len(a.shape()))
		if err != nil {
			return nil, err
		}
		n := a.shape()[axis]
		clamp := func(bound, lowest, highest int64) int64 {
			if bound < 0 {
				bound += n
			}
			return min(max(bound, lowest), highest)
		}
		if step < 0 {
			start = clamp(start, -1, n-1)
			return a.slice(axis, start, clamp(stop, -1, start), step)
		}
		start = clamp(start, 0, n)
		return a.slice(axis, start, clamp(stop, start, n), step)
	})
}

// slice is Slice for a held array.
func (a *Array) slice(axis int, start, stop, step int64) (*Array, error) {
	v := a.share()
	t := v.relative()
	return v.finishView(&t, narrow(&t, axis, start, stop, step))
}

// Index returns a view of one index along an axis, and drops that axis. A negative axis or
// index counts from the end.
func (a *Array) Index(axis int, index int64) (*Array, error) {
	return a.derive("index", func() (*Array, error) {
		axis, err := resolveAxis(axis, len(a.shape()))
		if err != nil {
			return nil, err
		}
		return a.index(axis, index)
	})
}

// index is Index for a held array and an axis in range.
func (a *Array) index(axis int, index int64) (*Array, error) {
	index, err := a.resolveIndex(axis, index)
	if err != nil {
		return nil, err
	}
	v, err := a.slice(axis, index, index+1, 1)
	if err != nil {
		return nil, err
	}
	stride := len(v.shape()) + axis
	v.dims = slices.Delete(slices.Delete(v.dims, stride, stride+1), axis, axis+1)
	return v, nil
}

func (a *Array) resolveIndex(axis int, index int64) (int64, error) {
	n := a.shape()[axis]
	if index < -n || index >= n {
		return 0, errorf(ErrShape, "index %d is out of range for axis %d of length %d", index, axis, n)
	}
	if index < 0 {
		index += n
	}
	return index, nil
}

// Rows yields a view of each index along the first axis. It closes each row after the body of
// the loop; to keep one, call [Array.Share]. An error ends the sequence.
func (a *Array) Rows() iter.Seq2[*Array, error] {
	return func(yield func(*Array, error) bool) {
		if err := a.hold(); err != nil {
			yield(nil, opError("rows", err))
			return
		}
		a.drop()
		if len(a.shape()) == 0 {
			yield(nil, opError("rows", errorf(ErrShape, "a scalar has no rows")))
			return
		}
		lend := func(row *Array, err error) bool {
			defer row.Close()
			return yield(row, err) && err == nil
		}
		for i := range a.shape()[0] {
			if !lend(a.Index(0, i)) {
				return
			}
		}
	}
}
