package memory_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func TestSetAllocatorSwitches(t *testing.T) {
	d := newDevice(t)
	require.NoError(t, memory.SetAllocator(d.Device, memory.NewPool(nil, 1<<20)))
	dirty := must(empty(100, d.Device))
	require.NoError(t, dirty.Fill(9))
	dirty.Close()
	zeros := must(ndarray.Zeros([]int64{100}, dlpack.Uint8, d.Device))
	assert.Equal(t, make([]byte, 100), bytesOf(zeros))
	assert.EqualValues(t, 1, memory.ReadPoolStats(d.Device).Hits)
	assert.Zero(t, memory.ReadPoolStats(cpu))

	require.NoError(t, memory.SetAllocator(d.Device, nil))
	zeros.Close()
	assert.Zero(t, d.used, "the old pool caches no more")
	assert.ErrorIs(t, memory.SetAllocator(dlpack.Device{Type: dlpack.DeviceMetal}, nil), ndarray.ErrDevice)
	assert.ErrorIs(t, memory.SetAllocator(d.Device, memory.Shared{}), ndarray.ErrDevice)
}

func TestLimitSurvivesAChangeOfAllocator(t *testing.T) {
	ndtest.CheckLeaks(t)
	require.NoError(t, memory.SetLimit(cpu, 1000))
	defer func() { require.NoError(t, memory.SetLimit(cpu, 0)) }()
	a := must(empty(600, cpu))
	require.NoError(t, memory.SetAllocator(cpu, memory.NewPool(nil, 1<<20)))
	defer func() { require.NoError(t, memory.SetAllocator(cpu, nil)) }()
	assert.ErrorContains(t, errorOf(a.Clone()), "out of memory: 600 bytes on cpu would pass the limit of 1000, of which 600 are in use")
	assert.ErrorIs(t, errorOf(memory.EmptyShared([]int64{401}, dlpack.Uint8)), ndarray.ErrOutOfMemory)
	must(empty(400, cpu)).Close()
	assert.EqualValues(t, 1, memory.ReadPoolStats(cpu).Misses)
	a.Close()
	must(empty(1000, cpu)).Close()
	assert.Error(t, memory.SetLimit(cpu, -1))
}

func TestLimitHoldsUnderConcurrencyAndFailure(t *testing.T) {
	d := newDevice(t)
	require.NoError(t, memory.SetLimit(d.Device, 1000))
	d.capacity = 0
	assert.ErrorContains(t, errorOf(empty(1000, d.Device)), "device is full")
	d.capacity = 1 << 20
	s := ndarray.NewScope()
	defer s.Close()
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() { _, _ = s.Adopt(empty(100, d.Device)) })
	}
	wg.Wait()
	assert.Equal(t, 10, s.Len())
}

func TestLimitWaitsForPendingMemoryBeforeRefusing(t *testing.T) {
	d := newDevice(t)
	require.NoError(t, memory.SetLimit(d.Device, 1000))
	d.pending = append(d.pending, must(empty(800, d.Device)))
	must(empty(200, d.Device)).Close()
	assert.False(t, d.pending[0].IsClosed(), "no wait while there is room")
	must(empty(800, d.Device)).Close()
}

func TestAPoolCachesUntilItsLastDeviceLeavesIt(t *testing.T) {
	d, pool := newDevice(t), memory.NewPool(nil, 1<<20)
	for _, dev := range []dlpack.Device{cpu, d.Device, d.Device} {
		require.NoError(t, memory.SetAllocator(dev, pool))
	}
	require.NoError(t, memory.SetAllocator(cpu, nil))
	must(empty(64, d.Device)).Close()
	assert.EqualValues(t, 64, d.used)
	memory.ClearPool(d.Device)
	assert.Zero(t, d.used)
	require.NoError(t, memory.SetAllocator(d.Device, nil))
	must(allocate(pool, 64, d.Device)).Close()
	assert.Zero(t, d.used)
}

type panicking struct{ ndarray.DeviceAlloc }

func (panicking) AllocData(*dlpack.Tensor) error { panic("broken allocator") }

func TestLimitCoversAnyAllocatorAndSurvivesItsPanic(t *testing.T) {
	d := newDevice(t)
	require.NoError(t, memory.SetLimit(d.Device, 1000))
	require.NoError(t, memory.SetAllocator(d.Device, panicking{}))
	assert.ErrorIs(t, errorOf(empty(1001, d.Device)), ndarray.ErrOutOfMemory)
	assert.Panics(t, func() { _, _ = empty(1000, d.Device) })
	require.NoError(t, memory.SetAllocator(d.Device, nil))
	must(empty(1000, d.Device)).Close()
}

func TestALimitedAllocatorCountsTowardsTheLimit(t *testing.T) {
	require.NoError(t, memory.SetLimit(dlpack.CPU(), 100))
	defer func() { require.NoError(t, memory.SetLimit(dlpack.CPU(), 0)) }()
	alloc := memory.Limited(ndarray.DeviceAlloc{}, dlpack.CPU())
	a, err := ndarray.FromNDAlloc(alloc, []int64{60}, dlpack.Uint8, dlpack.CPU())
	require.NoError(t, err)
	defer a.Close()
	_, err = ndarray.Empty([]int64{60}, dlpack.Uint8, dlpack.CPU())
	require.ErrorIs(t, err, ndarray.ErrOutOfMemory)
}
