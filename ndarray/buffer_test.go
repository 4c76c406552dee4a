package ndarray_test

import (
	"errors"
	"math"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/ndarray"
)

func TestLastReferenceFreesOnceWithTheTensorAsAllocated(t *testing.T) {
	before := ndarray.ReadStats()
	alloc := &talliedAlloc{edit: func(t *dlpack.Tensor) error {
		t.Context, t.ByteOffset = "mine", 8
		return nil
	}}
	a, err := ndarray.FromNDAlloc(alloc, []int64{2, 3}, dlpack.Float32, dlpack.CPU())
	require.NoError(t, err)
	view, err := a.Transpose()
	require.NoError(t, err)
	require.Equal(t, a.BufferID(), view.BufferID())
	require.Equal(t, 2, a.UseCount())
	require.Equal(t, before.LiveBytes+24, ndarray.ReadStats().LiveBytes)
	require.Equal(t, before.LiveBuffers+1, ndarray.ReadStats().LiveBuffers)

	a.Shape()[0] = 99
	a.Close()
	a.Close()
	require.Zero(t, alloc.frees.Load())
	require.NoError(t, view.Fill(1))
	view.Close()
	require.EqualValues(t, 1, alloc.frees.Load())
	require.Equal(t, []any{"mine", uint64(8), []int64{2, 3}}, []any{alloc.freed.Context, alloc.freed.ByteOffset, alloc.freed.Shape})
	require.Equal(t, before.LiveBytes, ndarray.ReadStats().LiveBytes)
	require.GreaterOrEqual(t, ndarray.ReadStats().PeakBytes, before.LiveBytes+24)
}

func TestEveryAllocationIsFreedOnceWhenMakingFails(t *testing.T) {
	failure := errors.New("no")
	for name, c := range map[string]struct {
		edit func(*dlpack.Tensor)
		err  error
		want error
	}{
		"error":          {func(*dlpack.Tensor) {}, failure, failure},
		"no data":        {func(t *dlpack.Tensor) { t.Data = nil }, nil, ndarray.ErrMalformed},
		"edited shape":   {func(t *dlpack.Tensor) { t.Shape[0] = 9 }, nil, ndarray.ErrMalformed},
		"edited dtype":   {func(t *dlpack.Tensor) { t.DType = dlpack.Int8 }, nil, ndarray.ErrMalformed},
		"too few steps":  {func(t *dlpack.Tensor) { t.Strides = []int64{} }, nil, ndarray.ErrShape},
		"stride too big": {func(t *dlpack.Tensor) { t.Strides[0] = math.MaxInt64 }, nil, ndarray.ErrShape},
	} {
		before := ndarray.ReadStats()
		alloc := &talliedAlloc{edit: func(t *dlpack.Tensor) error { c.edit(t); return c.err }}
		_, err := ndarray.FromNDAlloc(alloc, []int64{2}, dlpack.Float32, dlpack.CPU())
		require.ErrorIs(t, err, c.want, name)
		require.Equal(t, alloc.allocs.Load(), alloc.frees.Load(), name)
		require.Equal(t, before, ndarray.ReadStats(), name)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	for _, c := range []struct {
		shape []int64
		dtype dlpack.DType
		dev   dlpack.Device
		want  error
	}{
		{[]int64{-1}, dlpack.Int8, dlpack.CPU(), ndarray.ErrShape},
		{[]int64{1 << 40, 1 << 40}, dlpack.Int8, dlpack.CPU(), ndarray.ErrShape},
		{make([]int64, 65), dlpack.Int8, dlpack.CPU(), ndarray.ErrShape},
		{[]int64{1 << 55}, dlpack.Int8, dlpack.CPU(), ndarray.ErrOutOfMemory},
		{nil, 0, dlpack.CPU(), ndarray.ErrDType},
		{nil, dlpack.Int8, dlpack.Device{Type: dlpack.DeviceMetal}, ndarray.ErrDevice},
	} {
		_, err := ndarray.Zeros(c.shape, c.dtype, c.dev)
		require.ErrorIs(t, err, c.want)
	}
	_, err := ndarray.FromNDAlloc(nil, nil, dlpack.Int8, dlpack.CPU())
	require.ErrorContains(t, err, "nil")
	_, err = ndarray.FromNDAlloc(ndarray.DeviceAlloc{MemoryScope: "texture"}, nil, dlpack.Int8, dlpack.CPU())
	require.ErrorContains(t, err, `"texture"`)
}

func TestCPUMemoryIsAlignedAndZerosAreZero(t *testing.T) {
	for _, size := range []int64{0, 1, 63, 64, 65, 1024, 1025, 1 << 20, 4<<20 - 1, 4 << 20, 9<<20 + 1, 32 << 20} {
		for range 2 { // The second may get the memory that the first has dirtied.
			a, err := ndarray.Zeros([]int64{size}, dlpack.Uint8, dlpack.CPU())
			require.NoError(t, err)
			require.True(t, a.IsAligned(64), size)
			require.True(t, size < 4<<20 || runtime.GOOS != "linux" || checked.On || a.IsAligned(2<<20), size)
			data, err := ndarray.Data[uint8](a)
			require.NoError(t, err)
			require.True(t, string(data) == string(make([]byte, size)), size)
			require.NoError(t, a.Fill(255))
			a.Close()
		}
	}
}

func TestFromSliceSharesAndDataChecks(t *testing.T) {
	keep := keeper(t)
	values := []float16.Float16{1, 2, 3, 4, 5, 6}
	a := keep(ndarray.FromSlice(values, 2, 3))
	data, err := ndarray.Data[float16.Float16](a)
	require.NoError(t, err)
	require.Equal(t, unsafe.SliceData(values), unsafe.SliceData(data))
	require.Equal(t, []int64{0}, keep(ndarray.FromSlice[bool](nil)).Shape())

	_, err = ndarray.FromSlice(values, 4)
	require.ErrorIs(t, err, ndarray.ErrShape)
	_, err = ndarray.Data[uint16](a)
	require.ErrorContains(t, err, "want uint16, got float16")
	_, err = ndarray.Data[float16.Float16](keep(a.Transpose()))
	require.ErrorIs(t, err, ndarray.ErrShape)
	_, err = ndarray.Data[int32](keep(counting(t, 4).View([]int64{1}, dlpack.Int32, 1)))
	require.ErrorContains(t, err, "aligned")
}

func TestClosedNilAndZeroArraysGiveErrClosed(t *testing.T) {
	open, closed := counting(t, 2), counting(t, 2)
	closed.Close()
	second := func(_ any, err error) error { return err }
	for _, a := range []*ndarray.Array{closed, nil, new(ndarray.Array)} {
		require.True(t, a.IsClosed())
		require.NotEmpty(t, a.String())
		for i, err := range []error{
			second(a.Share()), second(a.Reshape(2)), second(a.Transpose()), second(a.Slice(0, 0, 1, 1)),
			second(a.View(nil, dlpack.Int8, 0)), second(a.Contiguous()), second(a.AsType(dlpack.Int8)),
			second(a.To(dlpack.CPU())), second(a.Tensor()), second(a.Hash()), second(ndarray.Data[int32](a)),
			second(ndarray.Equal(open, a)), a.Fill(0), a.FillRandom(0), a.CopyToBytes(nil), a.CopyFromBytes(nil),
			ndarray.Copy(a, open), ndarray.Copy(open, a),
		} {
			require.ErrorIs(t, err, ndarray.ErrClosed, i)
		}
	}
	require.Equal(t, 1, open.UseCount())
}

func TestOperationsRacingWithCloseFinishOrFail(t *testing.T) {
	for range 300 {
		alloc := new(talliedAlloc)
		a, err := ndarray.FromNDAlloc(alloc, []int64{64}, dlpack.Int32, dlpack.CPU())
		require.NoError(t, err)
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() {
				if view, err := a.Slice(0, 0, 64, 2); err != nil {
					assert.ErrorIs(t, err, ndarray.ErrClosed)
				} else {
					assert.Zero(t, alloc.frees.Load())
					view.Close()
				}
			})
			group.Go(func() { a.Close() })
		}
		group.Wait()
		require.EqualValues(t, 1, alloc.frees.Load())
	}
}
