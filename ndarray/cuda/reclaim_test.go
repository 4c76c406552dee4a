//go:build cgo

package cuda_test

import (
	"runtime"
	"testing"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/tests/cuda/sim"
)

// churn allocates and overwrites, so that any memory that is free gets reused.
func (f *fixture) churn() {
	for range 3 {
		f.filled(gpu, -7)
	}
}

func (f *fixture) exportAndDrop(a *ndarray.Array) {
	m := must(a.ToDLPackVersioned())
	a.Close()
	f.NoError(m.Delete())
}

func TestIdleMemoryIsReusedAtOnce(t *testing.T) {
	f := setUp(t)
	a := f.empty(gpu)
	var address uintptr
	note := func(tensors []dlpack.Tensor) error {
		address = tensors[0].Handle
		return nil
	}
	f.NoError(f.stream(gpu).Use(note, a))
	f.read(a)
	a.Close()
	f.Zero(ndarray.ReadStats().PendingBytes)
	f.Equal(address, must(f.empty(gpu).Tensor()).Handle)
}

func TestAPooledAllocationMakesNoDriverCall(t *testing.T) {
	sim.Only(t)
	f := setUp(t)
	f.empty(gpu).Close()
	before := sim.Count("calls")
	f.empty(gpu).Close()
	f.Equal(before, sim.Count("calls"))
}

func TestMemoryOutlivesOurOwnWork(t *testing.T) {
	for name, alloc := range map[string]ndarray.NDAlloc{"plain": ndarray.DeviceAlloc{}, "pool": memory.NewPool(nil, 0)} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			src, dst, s := f.keep(ndarray.FromNDAlloc(alloc, []int64{length}, dlpack.Int32, gpu)), f.empty(gpu), f.slowStream()
			f.NoError(fillOn(s, src, 1))
			f.NoError(s.Copy(dst, src))
			src.Close()
			f.EqualValues(4*length, ndarray.ReadStats().PendingBytes)
			f.churn()
			f.Equal(all(1), f.read(dst))
			f.empty(gpu)
			f.Zero(ndarray.ReadStats().PendingBytes, "the next call frees it")
		})
	}
}

func TestMemoryOutlivesWorkOnItsAddress(t *testing.T) {
	f := setUp(t)
	a := f.filled(gpu, 1)
	values := f.rawRead(f.slow(must(cuda.DefaultStream(gpu))), must(a.Tensor()).Handle)
	a.Close()
	f.NoError(f.stream(gpu).Copy(f.empty(gpu), f.keep(ndarray.FromSlice(all(-7)))))
	f.Equal(all(1), values())
}

func TestMemoryOutlivesAConsumersWork(t *testing.T) {
	reclaims := map[string]func(*fixture){
		"below the threshold": func(*fixture) {},
		"trim":                func(f *fixture) { f.NoError(cuda.Trim()) },
		"above the threshold": func(f *fixture) {
			for range 300 {
				f.exportAndDrop(f.empty(gpu))
			}
		},
	}
	for name, reclaim := range reclaims {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			a := f.filled(gpu, 1)
			m := must(a.ToDLPackVersioned())
			a.Close()
			values := f.rawRead(f.slowStream(), m.Tensor.Data) // Not on the stream of the export.
			f.NoError(m.Delete())
			f.EqualValues(4*length, ndarray.ReadStats().PendingBytes)
			reclaim(f)
			for range 100 {
				f.churn()
			}
			f.Equal(all(1), values())
		})
	}
}

func TestExportedMemoryOutlivesKnownWork(t *testing.T) {
	f := setUp(t)
	f.exportAndDrop(f.empty(gpu))
	f.NoError(cuda.Trim())
	for _, s := range []*cuda.Stream{legacyStream(), must(cuda.DefaultStream(gpu)), f.stream(gpu)} {
		a := f.filled(gpu, 1)
		m := must(a.ToDLPackVersioned())
		switch f.slow(s); s.Handle() {
		case legacyStream().Handle():
			f.increase(s, uint64(m.Tensor.Data), 1)
		case must(cuda.DefaultStream(gpu)).Handle():
			f.increase(s, uint64(must(a.Tensor()).Handle), 1)
		default:
			f.increase(s, a, 1)
		}
		a.Close()
		f.NoError(m.Delete())
		f.NoError(must(ndarray.LookupDevice(dlpack.DeviceCUDA)).(ndarray.Fencer).FreePending())
		f.True(must(s.IsDone()))
	}
}

func TestPinnedMemoryOutlivesAConsumerOnAnotherGPU(t *testing.T) {
	f := setUp(t)
	dev := f.secondGPU()
	a, dst, s := f.filled(cuda.Pinned(), 1), f.filled(dev, 0), f.slow(f.stream(dev))
	f.rawCopy(s, must(dst.Tensor()), must(a.Tensor()))
	f.exportAndDrop(a)
	f.NoError(cuda.Trim())
	f.True(must(s.IsDone()))
}

func TestADeleterMakesNoDriverCall(t *testing.T) {
	sim.Only(t)
	f := setUp(t)
	a := f.empty(gpu)
	f.NoError(a.Fill(1))
	m := must(a.ToDLPack())
	a.Close()
	before := sim.Count("calls")
	f.NoError(m.Delete())
	f.Equal(before, sim.Count("calls"))
}

func TestAnUntouchedImportGoesBackAtOnce(t *testing.T) {
	f := setUp(t)
	tensor, address := f.foreign(1)
	f.increase(f.slow(legacyStream()), uint64(address), 1)
	f.exportAndDrop(f.keep(ndarray.FromDLPackVersioned(tensor.Managed())))
	f.Equal(1, tensor.Deletions())
	f.NoError(legacyStream().Synchronize())
}

func TestAnImportOutlivesOurWork(t *testing.T) {
	f := setUp(t)
	tensor, _ := f.foreign(1)
	a, dst, s := f.keep(ndarray.FromDLPackVersioned(tensor.Managed())), f.empty(gpu), f.stream(gpu)
	release := f.hold(s)
	f.NoError(s.Copy(dst, a))
	a.Close()
	f.churn()
	f.Zero(tensor.Deletions())
	f.EqualValues(1, ndarray.ReadStats().LiveImports)
	release()
	f.NoError(s.Synchronize())
	f.Equal(1, tensor.Deletions())
}

func TestPendingMemoryIsBounded(t *testing.T) {
	releases := map[string]func(*fixture, *ndarray.Array){
		"busy":     func(_ *fixture, a *ndarray.Array) { a.Close() },
		"exported": (*fixture).exportAndDrop,
	}
	for name, release := range releases {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			for range 1500 {
				a := f.empty(gpu)
				f.NoError(a.Fill(1))
				release(f, a)
				f.LessOrEqual(ndarray.ReadStats().PendingBytes, int64(1024*4*length))
			}
		})
	}
}

func TestOutOfMemoryReclaimsAndRecovers(t *testing.T) {
	f := setUp(t)
	info := must(cuda.ReadDeviceInfo(gpu))
	bytes := func(n int64) (*ndarray.Array, error) { return ndarray.Empty([]int64{n}, dlpack.Uint8, gpu) }
	_, err := bytes(2 * info.TotalBytes)
	f.ErrorIs(err, ndarray.ErrOutOfMemory)
	f.ErrorContains(err, "bytes on cuda:0")
	for range 3 {
		a := f.keep(bytes(info.FreeBytes / 10 * 6))
		f.NoError(fillOn(f.slowStream(), f.keep(a.View([]int64{1}, dlpack.Uint8, 0)), 1))
		f.NoError(f.scope.Close())
		f.scope = ndarray.NewScope()
	}
}

func TestAFullGPUStillWaitsForConsumers(t *testing.T) {
	sim.Only(t)
	f := setUp(t)
	a, s := f.filled(gpu, 1), f.slowStream()
	m := must(a.ToDLPackVersioned())
	a.Close()
	values := f.rawRead(s, m.Tensor.Data)
	for free := must(cuda.ReadDeviceInfo(gpu)).FreeBytes; free > 0; free &= free - 1 {
		f.keep(ndarray.Empty([]int64{free & -free}, dlpack.Uint8, gpu)) // The pool does not round these.
	}
	f.NoError(m.Delete())
	f.filled(gpu, -7)
	f.Equal(all(1), values())
}

func TestALimitReclaimsBeforeItRefuses(t *testing.T) {
	f := setUp(t)
	f.NoError(memory.SetLimit(gpu, 6*length))
	defer func() { f.NoError(memory.SetLimit(gpu, 0)) }()
	for range 3 {
		f.exportAndDrop(f.empty(gpu))
	}
}

func TestACaptureSurvives(t *testing.T) {
	f := setUp(t)
	a, busy, exported, s := f.filled(gpu, 1), f.empty(gpu), f.empty(gpu), f.stream(gpu)
	f.NoError(busy.Fill(1))
	m := must(exported.ToDLPack())
	exported.Close()
	runtime.LockOSThread() // A capture must end on the thread that began it.
	defer runtime.UnlockOSThread()
	f.Zero(sim.BeginCapture(s.Handle()))

	for _, err := range []error{s.Copy(a, a), s.Use(nil, a), s.Synchronize()} {
		f.ErrorIs(err, ndarray.ErrDevice)
		f.ErrorContains(err, "captured")
	}
	f.NoError(m.Delete())
	busy.Close()
	f.keep(ndarray.Zeros([]int64{12345}, dlpack.Int32, gpu))
	f.Zero(sim.EndCapture(s.Handle()))
}
