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
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

// lazyDevice is a device such as another module could write: it uses public names only.
// A stream does no work until something waits for it, so a missing wait gives wrong bytes.
type lazyDevice struct {
	memory  map[uintptr][]byte
	last    uintptr
	streams map[ndarray.Stream]*lazyStream
	pending []func()
	waits   int  // By the host.
	isFull  bool // New fences have the optional methods.

	pendingBytes int64 // That such fences have been given.
}

type lazyStream struct {
	work []func()
	done int
}

// lazyPoint is a place in a stream.
type lazyPoint struct {
	stream *lazyStream
	count  int
}

func (p lazyPoint) reach() {
	for s := p.stream; s.done < p.count; {
		s.done++
		s.work[s.done-1]()
	}
}

var (
	lazyDev      = dlpack.Device{Type: dlpack.DeviceHexagon}
	registerLazy = sync.OnceValue(func() *lazyDevice {
		device := &lazyDevice{memory: map[uintptr][]byte{}, streams: map[ndarray.Stream]*lazyStream{}}
		if err := ndarray.RegisterDevice(lazyDev.Type, device); err != nil {
			panic(err)
		}
		return device
	})
	_ ndarray.Fencer = (*lazyDevice)(nil)
)

func (d *lazyDevice) queue(stream ndarray.Stream, work ...func()) lazyPoint {
	if d.streams[stream] == nil {
		d.streams[stream] = new(lazyStream)
	}
	s := d.streams[stream]
	s.work = append(s.work, work...)
	return lazyPoint{s, len(s.work)}
}

func (*lazyDevice) Attribute(dlpack.Device, ndarray.Attribute) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (d *lazyDevice) Alloc(t *dlpack.Tensor, _ string) error {
	d.last++
	t.Handle, d.memory[d.last] = d.last, make([]byte, t.NumBytes())
	return nil
}

func (d *lazyDevice) Free(t *dlpack.Tensor) {
	clear(d.memory[t.Handle])
	delete(d.memory, t.Handle)
}

func (d *lazyDevice) bytes(t *dlpack.Tensor) []byte {
	if t.Device.IsHost() {
		return unsafe.Slice((*byte)(t.Data), t.NumBytes())
	}
	return d.memory[t.Handle][t.ByteOffset:][:t.NumBytes()]
}

func (d *lazyDevice) Copy(dst, src *dlpack.Tensor, stream ndarray.Stream) error {
	to, from := d.bytes(dst), d.bytes(src)
	d.queue(stream, func() { copy(to, from) })
	return nil
}

func (d *lazyDevice) Synchronize(_ dlpack.Device, stream ndarray.Stream) error {
	d.waits++
	d.queue(stream).reach()
	return nil
}

func (d *lazyDevice) NewFence(dlpack.Device) (ndarray.Fence, error) {
	f := &lazyFence{device: d, after: lazyPoint{stream: new(lazyStream)}}
	if d.isFull {
		return &fullFence{lazyFence: f}, nil
	}
	return f, nil
}

func (d *lazyDevice) FreePending() error {
	for len(d.pending) > 0 {
		free := d.pending[0]
		d.pending = d.pending[1:]
		free()
	}
	return nil
}

// add queues a kernel that adds the bytes of src to those of dst.
func (d *lazyDevice) add(stream ndarray.Stream, dst, src *ndarray.Array) error {
	return ndarray.Enqueue(lazyDev, stream, func(tensors []dlpack.Tensor) error {
		to, from := d.bytes(&tensors[0]), d.bytes(&tensors[1])
		d.queue(stream, func() {
			for i := range to {
				to[i] += from[i]
			}
		})
		return nil
	}, dst, src)
}

type lazyFence struct {
	device *lazyDevice
	after  lazyPoint
}

func (f *lazyFence) Wait(_ dlpack.Device, stream ndarray.Stream) error {
	f.device.queue(stream, f.after.reach)
	return nil
}

func (f *lazyFence) Record(_ dlpack.Device, stream ndarray.Stream) error {
	f.after = f.device.queue(stream, f.after.reach)
	return nil
}

func (f *lazyFence) Synchronize() error {
	f.device.waits++
	f.after.reach()
	return nil
}

func (f *lazyFence) Release(free func()) {
	f.device.pending = append(f.device.pending, f.after.reach, free)
}

// fullFence adds optional methods. Producers and consumers work on stream 0.
type fullFence struct {
	*lazyFence
	bytes int64
}

func (f *fullFence) Guard(t *dlpack.Tensor, _ ndarray.NDAlloc) { f.bytes = t.NumBytes() }
func (f *fullFence) Follow(dev dlpack.Device) error            { return f.Wait(dev, 0) }
func (f *fullFence) Export(dev dlpack.Device) error            { return f.Wait(dev, 0) }
func (f *fullFence) Import(dev dlpack.Device) error            { return f.Record(dev, 0) }

func (f *fullFence) Release(free func()) {
	f.device.pendingBytes += f.bytes
	_ = f.Record(lazyDev, 0)
	f.lazyFence.Release(free)
}

func lazyBytes(t tester, values ...uint8) *ndarray.Array {
	return keeper(t)(keeper(t)(ndarray.FromSlice(values)).To(lazyDev))
}

func useLazyDevice(t *testing.T) *lazyDevice {
	device := registerLazy()
	t.Cleanup(func() {
		require.NoError(t, device.FreePending())
		require.Empty(t, device.memory)
		require.Zero(t, ndarray.ReadStats().PendingBytes)
	})
	return device
}

func TestAFencerOrdersWorkAcrossStreamsWithoutWaiting(t *testing.T) {
	device := useLazyDevice(t)
	rapid.Check(t, func(t *rapid.T) {
		want := []uint8{1, 2, 3}
		arrays := []*ndarray.Array{lazyBytes(t, 1), lazyBytes(t, 2), lazyBytes(t, 3)}
		waits := device.waits
		for range 12 {
			order := rapid.Permutation([]int{0, 1, 2}).Draw(t, "order")
			dst, src := order[0], order[1]
			switch stream := rapid.IntRange(-2, 2).Draw(t, "stream"); stream {
			case -2:
				old := arrays[dst]
				arrays[dst] = keeper(t)(old.Clone())
				old.Close()
			case -1:
				require.NoError(t, ndarray.Copy(arrays[dst], arrays[src]))
				want[dst] = want[src]
			default:
				require.NoError(t, device.add(ndarray.Stream(stream), arrays[dst], arrays[src]))
				want[dst] += want[src]
			}
		}
		require.Equal(t, waits, device.waits)
		for i, a := range arrays {
			require.Equal(t, want[i:i+1], elementsOf[uint8](t, keeper(t)(a.To(dlpack.CPU()))))
		}
	})
}

func TestAFencerDelaysAFreeUntilALimitNeedsTheMemory(t *testing.T) {
	device := useLazyDevice(t)
	require.NoError(t, memory.SetLimit(lazyDev, 4))
	defer func() { require.NoError(t, memory.SetLimit(lazyDev, 0)) }()
	sum, term := lazyBytes(t, 1, 2), lazyBytes(t, 10, 20)
	require.NoError(t, device.add(1, sum, term))
	term.Close()
	require.EqualValues(t, 2, ndarray.ReadStats().PendingBytes)
	lazyBytes(t, 0, 0)
	require.Zero(t, ndarray.ReadStats().PendingBytes)
	require.Equal(t, []uint8{11, 22}, elementsOf[uint8](t, keeper(t)(sum.To(dlpack.CPU()))))
}

func TestCarvedArraysShareTheirStoragesFence(t *testing.T) {
	device := useLazyDevice(t)
	storage, err := memory.NewStorage(2, lazyDev)
	require.NoError(t, err)
	defer storage.Close()
	carve := func() *ndarray.Array { return keeper(t)(storage.Carve([]int64{2}, dlpack.Uint8, 0)) }
	written := carve()
	require.NoError(t, device.add(1, written, lazyBytes(t, 3, 4)))
	written.Close()
	require.Equal(t, []uint8{3, 4}, elementsOf[uint8](t, keeper(t)(carve().To(dlpack.CPU()))))
}

func TestCodeThatCannotSeeAFenceFindsTheWorkDone(t *testing.T) {
	device := useLazyDevice(t)
	sum, one := lazyBytes(t, 0), lazyBytes(t, 1)
	require.NoError(t, device.add(1, sum, one))
	tensor, err := sum.Tensor()
	require.NoError(t, err)
	require.Equal(t, []uint8{1}, device.bytes(&tensor))

	require.NoError(t, device.add(1, sum, one))
	exported, err := sum.ToDLPackVersioned()
	if errors.Is(err, errors.ErrUnsupported) {
		return // Without cgo there are no exports.
	}
	require.NoError(t, err)
	seen := slices.Clone(device.bytes(&tensor))
	require.NoError(t, device.add(2, sum, one))
	require.Equal(t, []uint8{2, 3}, append(seen, device.bytes(&tensor)...))
	require.NoError(t, exported.Delete())
}

func TestOptionalMethodsSpareTheHostEveryWait(t *testing.T) {
	device := useLazyDevice(t)
	device.isFull, device.pendingBytes = true, 0
	defer func() { device.isFull = false }()
	sum, one := lazyBytes(t, 0, 1), lazyBytes(t, 1, 1)
	waits := device.waits
	require.NoError(t, device.add(1, sum, one))
	tensor, err := sum.Tensor()
	require.NoError(t, err)
	device.queue(0).reach()
	require.Equal(t, []uint8{1, 2}, device.bytes(&tensor))

	require.NoError(t, device.add(1, sum, one))
	exported, err := sum.ToDLPackVersioned()
	if errors.Is(err, errors.ErrUnsupported) {
		return // Without cgo there are no exports.
	}
	require.NoError(t, err)
	device.queue(0).reach()
	require.Equal(t, []uint8{2, 3}, device.bytes(&tensor))
	require.NoError(t, device.add(2, sum, one))
	require.NoError(t, exported.Delete())
	one.Close()
	require.Equal(t, waits, device.waits)
	require.EqualValues(t, 2, device.pendingBytes)
}

func TestEnqueueRefusesMemoryThatTheStreamCannotOrder(t *testing.T) {
	device := useLazyDevice(t)
	require.ErrorIs(t, device.add(1, lazyBytes(t, 1), counting(t, 1)), ndarray.ErrDevice)
	registerHandle()
	require.ErrorIs(t, ndarray.Enqueue(handleDev, 0, nil, lazyBytes(t, 1)), ndarray.ErrDevice)
}
