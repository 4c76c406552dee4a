//go:build cgo

package cuda_test

import (
	"strings"
	"testing"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
	"github.com/ndbridge/ndbridge/tests/cuda/sim"
)

var addKernel = cuda.NewKernel([]byte(sim.PTX), "add_to")

// addTwice is a GPU function as users write one: y += 2 * x, by way of scratch memory.
func addTwice(s *cuda.Stream, x cuda.In[int32], y cuda.Out[int32]) error {
	return cuda.Scratch(s, x.Len(), func(doubled cuda.Out[int32]) error {
		if err := s.Launch(addKernel, cuda.GridFor(x.Len()), x, x, doubled, x.Len()); err != nil {
			return err
		}
		return s.Launch(addKernel, cuda.GridFor(x.Len()), doubled, y, y, x.Len())
	})
}

func TestAGPUFunctionCanBeCalledFromGo(t *testing.T) {
	f := setUp(t)
	x, y, s := f.filled(gpu, 1), f.filled(gpu, 10), f.stream(gpu)
	f.increase(f.slowStream(), x, 2)
	f.NoError(s.Use(func(t []dlpack.Tensor) error {
		in := must(cuda.NewIn[int32](t[0]))
		f.Equal([]int64{length}, in.Shape())
		f.Equal(t[0].Handle, in.Pointer())
		return addTwice(s, in, must(cuda.NewOut[int32](t[1])))
	}, x, y))
	f.Equal(all(16), f.read(y))
	f.NoError(s.Synchronize())
}

func TestALaunchMakesThreeDriverCallsOnAnyGPU(t *testing.T) {
	sim.Only(t)
	f := setUp(t)
	for _, dev := range []dlpack.Device{gpu, f.secondGPU()} {
		s := f.stream(dev)
		launch := func([]dlpack.Tensor) error { return s.Launch(delayKernel, cuda.GridFor(1), uint32(0)) }
		f.NoError(s.Use(launch))
		before := sim.Count("calls")
		f.NoError(s.Use(launch))
		f.Equal(3, sim.Count("calls")-before)
	}
}

func TestUseMakesItsGPUCurrentAndNests(t *testing.T) {
	f := setUp(t)
	first, second := f.stream(gpu), f.stream(f.secondGPU())
	f.NoError(first.Use(func([]dlpack.Tensor) error {
		outer := sim.CurrentContext()
		f.NotZero(outer)
		f.NoError(second.Use(func([]dlpack.Tensor) error {
			f.NotEqual(outer, sim.CurrentContext())
			f.slow(first)
			f.slow(second)
			return nil
		}))
		f.Panics(func() { _ = second.Use(func([]dlpack.Tensor) error { panic("in the work") }) })
		f.Equal(outer, sim.CurrentContext())
		f.slow(second)
		return nil
	}))
}

func TestLaunchesAndScratchAreCapturedAndReplayed(t *testing.T) {
	f := setUp(t)
	x, y, s := f.filled(gpu, 1), f.filled(gpu, 10), f.stream(gpu)
	f.NoError(s.Use(func(t []dlpack.Tensor) error {
		f.Zero(sim.BeginCapture(s.Handle()))
		err := addTwice(s, must(cuda.NewIn[int32](t[0])), must(cuda.NewOut[int32](t[1])))
		f.Zero(sim.EndCaptureAndReplay(s.Handle(), 3))
		return err
	}, x, y))
	f.Equal(all(16), f.read(y))
}

func TestBadTensorsAreRefused(t *testing.T) {
	f := setUp(t)
	a, s := f.filled(gpu, 1), f.stream(gpu)
	describe := func(a *ndarray.Array, err error) dlpack.Tensor { return must(f.keep(a, err).Tensor()) }
	whole, readOnly, misaligned := describe(a.Share()), describe(a.Share()), describe(a.Share())
	readOnly.ReadOnly, misaligned.ByteOffset = true, 2
	launch := func(s *cuda.Stream, data any) error {
		return s.Launch(increaseKernel, cuda.GridFor(1), data, uint32(0), uint32(0))
	}
	var kept cuda.Out[int32]
	onAnotherStream := cuda.Scratch(s, 0, func(scratch cuda.Out[int32]) error {
		kept = scratch
		f.Zero(scratch.Len())
		return launch(f.stream(gpu), scratch)
	})
	f.Panics(func() { kept.Pointer() })
	nothing := func(cuda.Out[int32]) error { return nil }
	for says, c := range map[string][2]error{
		"want float32":          {errorIn(cuda.NewIn[float32](whole)), ndarray.ErrDType},
		"strides [2]":           {errorIn(cuda.NewIn[int32](describe(a.Slice(0, 0, length, 2)))), ndarray.ErrShape},
		"aligned":               {errorIn(cuda.NewIn[int32](misaligned)), ndarray.ErrShape},
		"got cpu":               {errorIn(cuda.NewIn[int32](describe(ndarray.FromSlice(all(1))))), ndarray.ErrDevice},
		"read-only":             {errorIn(cuda.NewOut[int32](readOnly)), ndarray.ErrReadOnly},
		"stream that it came":   {onAnotherStream, ndarray.ErrDevice},
		"had returned":          {launch(s, kept), ndarray.ErrClosed},
		"*cuda.Out":             {launch(s, &kept), ndarray.ErrDType},
		"-1 elements":           {cuda.Scratch(s, -1, nothing), ndarray.ErrShape},
		"bytes on cuda:0":       {cuda.Scratch(s, 1<<40, nothing), ndarray.ErrOutOfMemory},
		"stream is closed or n": {cuda.Scratch(nil, 1, nothing), ndarray.ErrClosed},
	} {
		f.ErrorIs(c[0], c[1], says)
		f.ErrorContains(c[0], says)
	}
	f.NoError(s.Synchronize())
}

func errorIn[T any](_ T, err error) error { return err }

func TestALaunchCanHaveMuchSharedMemory(t *testing.T) {
	f := setUp(t)
	a, s, grid := f.filled(gpu, 0), f.stream(gpu), cuda.GridFor(length)
	kernel := cuda.NewKernel(sim.PTX, "increase")
	for _, grid.SharedBytes = range []uint32{16, 60 << 10, 1 << 10, 64 << 10} { // Every GPU has 64 KiB.
		f.NoError(s.Launch(kernel, grid, a, uint32(length), uint32(1)))
	}
	f.Equal(all(4), f.read(a))
	for _, grid.SharedBytes = range []uint32{1 << 20, 1<<32 - 1} {
		f.ErrorContains(s.Launch(kernel, grid, a, uint32(length), uint32(1)), "bytes of shared memory")
	}
}

func TestAnImageThatIsCutShortIsRefused(t *testing.T) {
	f := setUp(t)
	huge := strings.Repeat("\xff", 100)
	for _, image := range []string{"\x7fELF", "\x7fELF" + huge, "\x50\xed\x55\xba", "\x50\xed\x55\xba" + huge} {
		f.ErrorContains(f.stream(gpu).Launch(cuda.NewKernel(image, "f"), cuda.GridFor(1)), "cut short")
	}
	f.ErrorContains(f.stream(gpu).Launch(cuda.NewKernel("", "f"), cuda.GridFor(1)), "empty")
}

func BenchmarkLaunch(b *testing.B) {
	s := must(cuda.NewStream(gpu))
	defer s.Close()
	b.ReportAllocs()
	must(0, cuda.Scratch(s, 1, func(x cuda.Out[int32]) error {
		for b.Loop() {
			must(0, s.Launch(addKernel, cuda.GridFor(1), x, x, x, x.Len()))
		}
		return nil
	}))
}
