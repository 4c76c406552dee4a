package ndarray_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// handleDevice keeps its memory behind opaque handles, and copies only when synchronized.
type handleDevice struct {
	memory map[uintptr][]byte
	last   uintptr
	scope  string
	queued []func()
	broken error
}

var (
	handleDev      = dlpack.Device{Type: dlpack.DevicePrivate + 900}
	registerHandle = sync.OnceValue(func() *handleDevice {
		device := &handleDevice{memory: map[uintptr][]byte{}}
		if err := ndarray.RegisterDevice(handleDev.Type, device); err != nil {
			panic(err)
		}
		return device
	})
)

func (*handleDevice) Attribute(dlpack.Device, ndarray.Attribute) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (d *handleDevice) Alloc(t *dlpack.Tensor, scope string) error {
	d.last++
	t.Handle, d.scope, d.memory[d.last] = d.last, scope, slices.Repeat([]byte{0xee}, int(t.NumBytes()))
	return nil
}

func (d *handleDevice) Free(t *dlpack.Tensor) { delete(d.memory, t.Handle) }

func (d *handleDevice) bytes(t *dlpack.Tensor) []byte {
	if t.Device.IsHost() {
		return unsafe.Slice((*byte)(t.Data), t.NumBytes())
	}
	return d.memory[t.Handle][t.ByteOffset:][:t.NumBytes()]
}

func (d *handleDevice) Copy(dst, src *dlpack.Tensor, _ ndarray.Stream) error {
	if d.broken == nil {
		to, from := d.bytes(dst), d.bytes(src)
		d.queued = append(d.queued, func() { copy(to, from) })
	}
	return d.broken
}

func (d *handleDevice) Synchronize(dlpack.Device, ndarray.Stream) error {
	for _, work := range d.queued {
		work()
	}
	d.queued = nil
	return nil
}

func TestAnyLayoutReachesAnOpaqueDeviceAndComesBack(t *testing.T) {
	device := registerHandle()
	rapid.Check(t, func(t *rapid.T) {
		keep, host := keeper(t), counting(t, drawShape(t)...)
		remote := keep(host.To(handleDev))
		view := drawView(t, remote)
		selected := elementsOf[int32](t, keep(view.To(dlpack.CPU())))
		require.NoError(t, view.Fill(-1.0))
		for i, value := range elementsOf[int32](t, keep(remote.To(dlpack.CPU()))) {
			require.Equal(t, slices.Contains(selected, int32(i)), value == -1)
			require.Contains(t, []int32{-1, int32(i)}, value)
		}
	})
	require.Empty(t, device.memory)
}

func TestDeviceErrorsLeaveNothingAllocated(t *testing.T) {
	device, host := registerHandle(), counting(t, 2, 3)
	device.broken = errors.New("link down")
	defer func() { device.broken = nil }()
	before := ndarray.ReadStats().LiveBuffers
	_, err := host.To(handleDev)
	require.ErrorIs(t, err, device.broken)
	_, err = ndarray.Zeros([]int64{3}, dlpack.Int8, handleDev)
	require.ErrorIs(t, err, device.broken)
	require.Equal(t, before, ndarray.ReadStats().LiveBuffers)
}

func TestRegistryAndMemoryScopes(t *testing.T) {
	device := registerHandle()
	a := keeper(t)(ndarray.FromNDAlloc(ndarray.DeviceAlloc{MemoryScope: "texture"}, []int64{2}, dlpack.Int8, handleDev))
	require.Equal(t, "texture", device.scope)
	_, err := ndarray.Data[int8](a)
	require.ErrorIs(t, err, ndarray.ErrDevice)
	require.ErrorContains(t, ndarray.RegisterDevice(dlpack.DeviceCPU, device), "already")

	cpu, err := ndarray.LookupDevice(dlpack.DeviceCPU)
	require.NoError(t, err)
	alignment, err := cpu.Attribute(dlpack.CPU(), ndarray.AttrAlignment)
	require.NoError(t, err)
	require.EqualValues(t, 64, alignment)
}
