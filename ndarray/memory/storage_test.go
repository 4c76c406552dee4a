package memory_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func TestStorageIsCountedOnceAndFreedLast(t *testing.T) {
	ndtest.CheckLeaks(t)
	before := ndarray.ReadStats().LiveBytes
	storage := must(memory.NewStorage(256, cpu))
	first := must(storage.Carve([]int64{4}, dlpack.Float32, 0))
	second := must(storage.Carve([]int64{2, 4}, dlpack.Int64, 192))
	start, rest := must(first.Tensor()), must(second.Tensor())
	assert.EqualValues(t, 192, uintptr(rest.Data)-uintptr(start.Data))
	assert.Zero(t, rest.ByteOffset)

	require.NoError(t, storage.Close())
	assert.ErrorIs(t, errorOf(storage.Carve(nil, dlpack.Int8, 0)), ndarray.ErrClosed)
	first.Close()
	assert.Equal(t, before+256, ndarray.ReadStats().LiveBytes)
	require.NoError(t, second.Fill(1))
	second.Close()
	assert.Equal(t, before, ndarray.ReadStats().LiveBytes)
}

func TestStorageChecksBoundsAndAlignment(t *testing.T) {
	for _, dev := range []dlpack.Device{cpu, newDevice(t).Device} {
		storage := must(memory.NewStorage(64, dev))
		for offset, why := range map[int64]string{-4: "do not fit", 52: "do not fit", math.MaxInt64: "do not fit", 2: "not aligned to 4"} {
			err := errorOf(storage.Carve([]int64{4}, dlpack.Float32, offset))
			assert.ErrorIs(t, err, ndarray.ErrShape)
			assert.ErrorContains(t, err, why)
		}
		must(storage.Carve([]int64{4}, dlpack.Float32, 48)).Close()
		must(storage.Carve([]int64{0}, dlpack.Float32, 64)).Close()
		assert.ErrorIs(t, errorOf(storage.CarveInMemoryScope("nowhere", []int64{4}, dlpack.Float32, 0)), ndarray.ErrDevice)
		require.NoError(t, storage.Close())
	}
}

func TestAPanicInAllocViewKeepsNoReference(t *testing.T) {
	storage := must(memory.NewStorage(64, newDevice(t).Device))
	defer storage.Close()
	assert.Panics(t, func() { _, _ = storage.CarveInMemoryScope("broken", nil, dlpack.Uint8, 0) })
}

func TestStorageBehindAnOpaqueHandle(t *testing.T) {
	d := newDevice(t)
	storage := must(memory.NewStorage(64, d.Device))
	plain := must(storage.Carve([]int64{4}, dlpack.Uint8, 16))
	described := must(plain.Tensor())
	assert.EqualValues(t, 1, described.Handle, "the offset is not folded in")
	assert.EqualValues(t, 16, described.ByteOffset)
	require.NoError(t, plain.CopyFromBytes([]byte{1, 2, 3, 4}))

	texture := must(storage.CarveInMemoryScope("texture", []int64{2}, dlpack.Uint8, 18))
	assert.Equal(t, 1, d.liveViews)
	require.NoError(t, storage.Close())
	plain.Close()
	assert.Equal(t, []byte{3, 4}, bytesOf(texture))
	texture.Close()
	assert.Zero(t, d.liveViews)
}

func TestCarvedArraysJoinTheScopeOfTheirStorage(t *testing.T) {
	s, storage := ndarray.NewScope(), must(memory.NewStorage(64, cpu))
	earlier := must(storage.Carve([]int64{2}, dlpack.Int8, 0))
	defer earlier.Close()
	assert.NoError(t, s.Attach(storage))
	outside := ndarray.ReadScopeStats().CreatedOutside
	later := must(storage.Carve([]int64{2}, dlpack.Int8, 2))
	assert.Equal(t, outside, ndarray.ReadScopeStats().CreatedOutside)
	s.Close()
	assert.True(t, later.IsClosed())
	assert.NoError(t, earlier.Fill(1))
}
