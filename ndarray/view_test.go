package ndarray_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

func TestViewsSelectTheRightElements(t *testing.T) {
	keep, a := keeper(t), counting(t, 2, 3)
	require.Equal(t, []int32{0, 3, 1, 4, 2, 5}, elementsOf[int32](t, keep(a.Transpose())))
	require.Equal(t, []int32{0, 2, 3, 5}, elementsOf[int32](t, keep(a.Slice(-1, 0, 3, 2))))
	require.Equal(t, []int32{2, 1, 5, 4}, elementsOf[int32](t, keep(a.Slice(1, 2, 0, -1))))
	require.Equal(t, []int32{1, 4}, elementsOf[int32](t, keep(a.Slice(1, 1, 3, math.MaxInt64))))
	require.Equal(t, []int32{1, 4}, elementsOf[int32](t, keep(a.Slice(1, 1, -1, math.MinInt64))))
	require.Equal(t, []int64{0, 3}, keep(a.Slice(0, 2, 2, 1)).Shape())
	require.Equal(t, []uint8{1, 0, 0, 0, 2}, elementsOf[uint8](t, keep(a.View([]int64{5}, dlpack.Uint8, 4))))
	require.Equal(t, []int64{3, 2}, keep(a.Reshape(-1, 2)).Shape())
	require.True(t, keep(keep(a.AsReadOnly()).Transpose()).IsReadOnly())
}

func TestBadViewsAreRefusedAndHoldNothing(t *testing.T) {
	a := counting(t, 2, 3)
	row, transposed := keeper(t)(a.Slice(0, 0, 1, 1)), keeper(t)(a.Transpose())
	failure := func(_ *ndarray.Array, err error) error { return err }
	for i, err := range []error{
		failure(a.View([]int64{7}, dlpack.Int32, 0)), failure(a.View([]int64{6}, dlpack.Int32, 1)),
		failure(a.View(nil, dlpack.Int32, -4)), failure(a.View(nil, dlpack.Int32, math.MaxInt64)),
		failure(a.View([]int64{1 << 62, 4}, dlpack.Int32, 0)), failure(row.View([]int64{4}, dlpack.Int32, 0)),
		failure(transposed.View([]int64{6}, dlpack.Int32, 0)), failure(transposed.Reshape(6)),
		failure(a.Reshape(4)), failure(a.Reshape(-1, 4)), failure(a.Reshape(-1, -1)), failure(a.Reshape(-1, 0)),
		failure(a.Transpose(0)), failure(a.Transpose(0, 0)), failure(a.Transpose(0, 2)),
		failure(a.Slice(2, 0, 1, 1)), failure(a.Slice(0, 0, 3, 1)), failure(a.Slice(0, -1, 1, 1)),
		failure(a.Slice(0, 0, 1, 0)), failure(a.Slice(0, 1, 0, 1)), failure(a.Slice(0, 2, 0, -1)),
	} {
		require.ErrorIs(t, err, ndarray.ErrShape, i)
	}
	require.Equal(t, 3, a.UseCount())
}

// isStrided reports whether some strides walk offsets in the given shape.
func isStrided(offsets []int32, shape []int64) bool {
	inner := 1
	for _, length := range slices.Backward(shape) {
		for i := range offsets {
			if i/inner%int(length) > 0 && offsets[i]-offsets[i-inner] != offsets[inner]-offsets[0] {
				return false
			}
		}
		inner *= int(length)
	}
	return true
}

func TestReshapeSucceedsExactlyWhenStridesExist(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		view := drawView(t, counting(t, drawShape(t)...))
		var shape []int64
		for rest := view.NumElements(); rest > 1; {
			length := rapid.Int64Range(1, 6).Draw(t, "length")
			for rest%length != 0 && length < rest {
				length++
			}
			if length = min(length, rest); len(shape) > 8 {
				length = rest
			}
			shape, rest = append(shape, length), rest/length
		}
		want := elementsOf[int32](t, view)
		reshaped, err := view.Reshape(shape...)
		require.Equal(t, isStrided(want, shape), err == nil, "%v", err)
		if err == nil {
			require.Equal(t, want, elementsOf[int32](t, keeper(t)(reshaped, err)))
		}
	})
}

func TestContiguityIgnoresUnitAxesAndAcceptsEmpty(t *testing.T) {
	require.True(t, withStrides(t, []int64{1, 3, 1}, []int64{7, 1, 9}).IsContiguous())
	require.True(t, withStrides(t, []int64{0, 3}, []int64{7, 5}).IsContiguous())
	require.False(t, withStrides(t, []int64{2, 3}, []int64{4, 1}).IsContiguous())
}

func TestPackedViewsStartOnAByte(t *testing.T) {
	keep := keeper(t)
	a := keep(keep(ndarray.FromSlice([]uint8{0x21, 0x43, 0x65})).View([]int64{5}, dlpack.Uint4, 0))
	require.EqualValues(t, 3, a.NumBytes())
	require.Equal(t, []uint8{3, 5}, elementsOf[uint8](t, keep(keep(a.Slice(0, 2, 5, 2)).AsType(dlpack.Uint8))))
	_, err := a.Slice(0, 1, 5, 1)
	require.ErrorContains(t, err, "does not start on a byte")
}

func TestViewsAllocateOnceAndSmallCopiesNever(t *testing.T) {
	a, b := counting(t, 2, 3, 4), counting(t, 2, 3, 4)
	for name, view := range map[string]func() (*ndarray.Array, error){
		"Share":     a.Share,
		"Reshape":   func() (*ndarray.Array, error) { return a.Reshape(6, -1) },
		"Transpose": func() (*ndarray.Array, error) { return a.Transpose(2, 0, 1) },
		"Slice":     func() (*ndarray.Array, error) { return a.Slice(1, 0, 3, 2) },
		"View":      func() (*ndarray.Array, error) { return a.View([]int64{4}, dlpack.Uint8, 4) },
	} {
		require.LessOrEqual(t, testing.AllocsPerRun(100, func() {
			v, _ := view()
			v.Close()
		}), 2.0, name)
	}
	// Under the race detector a sync.Pool forgets at random, which spoils an average.
	least := math.Inf(1)
	for range 50 {
		least = min(least, testing.AllocsPerRun(1, func() { _ = ndarray.Copy(a, b) }))
	}
	require.Zero(t, least)
}
