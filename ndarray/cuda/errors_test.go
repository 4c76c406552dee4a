//go:build cgo

package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
	"github.com/ndbridge/ndbridge/tests/cuda/sim"
)

func second[T any](_ T, err error) error { return err }

func TestInfoAndAttributes(t *testing.T) {
	f := setUp(t)
	info, api := must(cuda.ReadDeviceInfo(gpu)), must(ndarray.LookupDevice(dlpack.DeviceCUDA))
	f.NotEmpty(info.Name)
	f.Positive(info.Major * info.Multiprocessors * info.DriverVersion)
	f.Equal(info.TotalBytes, must(api.Attribute(gpu, ndarray.AttrTotalMemory)))
	f.True(f.empty(gpu).IsAligned(int(must(api.Attribute(gpu, ndarray.AttrAlignment)))))
	f.keep(ndarray.Empty([]int64{32 << 20}, dlpack.Uint8, gpu))
	f.LessOrEqual(must(api.Attribute(gpu, ndarray.AttrFreeMemory)), info.FreeBytes-32<<20)
	f.ErrorIs(second(api.Attribute(gpu, 99)), errors.ErrUnsupported)
}

func TestBadInputIsRefused(t *testing.T) {
	f := setUp(t)
	a, host, s, closed := f.filled(gpu, 1), f.empty(dlpack.CPU()), f.stream(gpu), f.stream(gpu)
	f.NoError(closed.Close())
	one, grid := []int64{1}, cuda.GridFor(1)
	for _, c := range []struct {
		err, kind error
		says      string
	}{
		{second(ndarray.Empty(one, dlpack.Int32, dlpack.CUDA(99))), ndarray.ErrDevice, "no cuda:99"},
		{second(cuda.NewStream(dlpack.CUDA(-1))), ndarray.ErrDevice, "no cuda:-1"},
		{second(cuda.ReadDeviceInfo(dlpack.CPU())), ndarray.ErrDevice, "got cpu"},
		{second(ndarray.Data[int32](a)), ndarray.ErrDevice, "copy it to the cpu"},
		{second(ndarray.FromNDAlloc(ndarray.DeviceAlloc{MemoryScope: "texture"}, one, dlpack.Int32, gpu)), ndarray.ErrDevice, "texture"},
		{s.Copy(host, host), ndarray.ErrDevice, "got cpu"},
		{s.Copy(nil, a), ndarray.ErrClosed, "nil"},
		{s.Use(nil, host), ndarray.ErrDevice, "cannot reach"},
		{s.Wait(nil), ndarray.ErrClosed, "event"},
		{closed.Copy(a, a), ndarray.ErrClosed, "stream"},
		{(*cuda.Stream)(nil).Synchronize(), ndarray.ErrClosed, "stream"},
		{new(cuda.Event).Synchronize(), ndarray.ErrClosed, "event"},
		{s.Launch(nil, grid), ndarray.ErrClosed, "kernel"},
		{s.Launch(increaseKernel, grid, a, 1, 1), ndarray.ErrDType, "argument 1"},
		{s.Launch(increaseKernel, grid, []int32{1}, 1, 1), ndarray.ErrDType, "argument 0"},
		{s.Launch(delayKernel, cuda.Grid{}, uint32(0)), ndarray.ErrDevice, "cuLaunchKernel"},
		{s.Launch(cuda.NewKernel("not PTX", "f"), grid), ndarray.ErrDevice, "compile f"},
		{s.Launch(cuda.NewKernel(sim.PTX, "missing"), grid), ndarray.ErrDevice, "find missing"},
	} {
		f.ErrorIs(c.err, c.kind)
		f.ErrorContains(c.err, c.says)
	}
	f.Equal(all(1), f.read(a))
}

func TestKernelArgumentsAreChecked(t *testing.T) {
	f := setUp(t)
	if must(cuda.ReadDeviceInfo(gpu)).DriverVersion < 12040 {
		t.Skip("this driver does not describe a kernel's parameters")
	}
	a, s, grid := f.filled(gpu, 1), f.stream(gpu), cuda.GridFor(1)
	err := s.Launch(increaseKernel, grid, a)
	f.ErrorIs(err, ndarray.ErrShape)
	f.ErrorContains(err, "takes 3 arguments, got 1")
	err = s.Launch(increaseKernel, grid, a, uint32(1), uint8(1))
	f.ErrorIs(err, ndarray.ErrDType)
	f.ErrorContains(err, "argument 2: want 4 bytes, got 1")
}

// tour makes every kind of driver call. If it succeeds, its values were right.
func tour(t *testing.T) (err error) {
	scope := ndarray.NewScope()
	defer func() { err = errors.Join(err, scope.Close()) }()
	defer func() {
		if cause := recover(); cause != nil {
			err = cause.(error)
		}
	}()
	ok := func(err error) { must(0, err) }
	must(cuda.ReadDeviceInfo(gpu))
	s := must(cuda.NewStream(gpu))
	ok(scope.Attach(s))
	values := []int32{1, 2, 3, 4}
	a := must(must(scope.Adopt(ndarray.FromSlice(values, 2, 2))).To(gpu))
	ok(s.Launch(increaseKernel, cuda.Grid{Blocks: [3]uint32{1}, Threads: [3]uint32{4}}, a, uint32(4), uint32(1)))
	pinned := must(scope.Empty([]int64{2, 2}, dlpack.Int32, cuda.Pinned()))
	ok(s.Copy(pinned, must(a.Transpose())))
	far := must(must(must(pinned.To(cuda.Managed())).To(gpu)).To(dlpack.CUDA(1)))
	ok(must(far.Slice(0, 0, 1, 1)).Fill(9))
	back := must(scope.Adopt(ndarray.FromDLPack(must(far.ToDLPack()))))
	must(back.Tensor())
	event := must(s.Record())
	ok(scope.Attach(event))
	ok(errors.Join(s.Wait(event), event.Synchronize(), second(s.IsDone())))
	require.Equal(t, []int32{9, 9, 3, 5}, must(ndarray.Data[int32](must(back.To(dlpack.CPU())))))
	ok(scope.Close())
	return cuda.Trim()
}

func checkFailedTour(f *fixture, call, code int) (reached bool) {
	before := sim.Count("calls")
	sim.Fail(call, code)
	err := tour(f.T)
	reached = sim.Count("calls")-before >= call
	sim.Fail(0, 0)
	if err != nil && !errors.Is(err, ndarray.ErrOutOfMemory) {
		f.ErrorIs(err, ndarray.ErrDevice, "call %d", call)
	}
	f.NoError(cuda.Trim())
	f.Empty(sim.Finish(), "call %d: %v", call, err)
	f.Zero(sim.Count("allocations")+sim.Count("contexts"), "call %d: %v", call, err)
	f.Zero(ndarray.ReadStats().LiveBuffers, "call %d: %v", call, err)
	return reached
}

func TestAFaultAtEveryDriverCall(t *testing.T) {
	sim.Only(t)
	f := setUp(t)
	f.NoError(tour(t))
	streams, codes, call := sim.Count("streams"), []int{2, 4, 201, 700, 719}, 1
	for checkFailedTour(f, call, codes[call%len(codes)]) {
		call++
	}
	f.Greater(call, 100)
	f.Equal(streams, sim.Count("streams"))
	f.NoError(tour(t))
}

func TestAFailedCopyLeavesHostMemoryAlone(t *testing.T) {
	sim.Only(t)
	f := setUp(t)
	a, host := f.filled(gpu, 1), f.empty(dlpack.CPU())
	for call := range 30 {
		sim.Fail(call+1, 719)
		_ = ndarray.Copy(host, a)
		f.Zero(sim.Count("queued"), "call %d", call+1)
	}
	sim.Fail(0, 0)
}

// inChild runs tests in a process of their own, where the driver has yet to be loaded.
func inChild(t *testing.T, pattern string, environment ...string) {
	child := exec.Command(must(os.Executable()), "-test.run="+pattern, "-test.timeout=2m")
	child.Env = slices.Concat(os.Environ(), environment, []string{"GORACE=atexit_sleep_ms=0"})
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestAFaultAtEveryCallOfTheFirstUse(t *testing.T) {
	sim.Only(t)
	if call, err := strconv.Atoi(os.Getenv("FAILING_CALL")); err == nil {
		f := setUp(t)
		sim.Fail(call, 719)
		s, err := cuda.DefaultStream(gpu)
		if err == nil {
			err = s.Launch(delayKernel, cuda.GridFor(1), uint32(0))
		}
		sim.Fail(0, 0)
		f.True(err == nil || errors.Is(err, ndarray.ErrDevice), "%v", err)
		f.NoError(tour(t))
		return
	}
	for call := range 32 {
		inChild(t, "^"+t.Name()+"$", fmt.Sprint("FAILING_CALL=", call+1))
	}
}

func TestADriverWithoutOptionalSymbols(t *testing.T) {
	sim.Only(t)
	inChild(t, "Outlives", "LD_LIBRARY_PATH="+filepath.Join(os.Getenv("CUDASIM_DIR"), "old"))
}

func TestADriverWithOrWithoutAFreeThatWaits(t *testing.T) {
	sim.Only(t)
	for _, waits := range []string{"0", "1"} {
		inChild(t, "Outlives|FullGPU|AtEveryDriverCall", "CUDASIM_FREE_WAITS="+waits)
	}
}

func TestAFreeThatWaitsByChanceIsNotTrusted(t *testing.T) {
	sim.Only(t)
	inChild(t, "OutlivesAConsumersWork/trim|OutlivesAConsumersWork/above", "CUDASIM_FREE_WAITS=0", "CUDASIM_SLOW_FREES=2")
}

func TestKnownWorkDoesNotDependOnAFree(t *testing.T) {
	sim.Only(t)
	inChild(t, "OutlivesKnownWork", "CUDASIM_FREE_WAITS=0", "CUDASIM_SLOW_FREES=3") // It passes the check.
}

func TestAGPUWithoutConcurrentManagedAccess(t *testing.T) {
	sim.Only(t)
	inChild(t, "ManagedMemoryBesideOtherWork", "CUDASIM_CONCURRENT_MANAGED=0")
}

func TestAMachineWithoutCUDA(t *testing.T) {
	sim.Only(t)
	if reason := os.Getenv("WANT_REASON"); reason != "" {
		for _, dev := range []dlpack.Device{gpu, cuda.Pinned(), cuda.Managed()} {
			err := second(ndarray.Zeros([]int64{1}, dlpack.Int32, dev))
			require.ErrorIs(t, err, ndarray.ErrDevice)
			require.Regexp(t, "CUDA is not available: .*"+reason, err)
		}
		require.ErrorContains(t, second(cuda.DeviceCount()), reason)
		require.NoError(t, cuda.Trim())
		require.NoError(t, must(ndarray.Zeros([]int64{1}, dlpack.Int32, dlpack.CPU())).Close())

		tensor := sim.NewForeign(0x1000, 0, 4)
		a := must(ndarray.FromDLPackVersioned(tensor.Managed()))
		require.ErrorContains(t, a.Fill(1), reason)
		m := must(a.ToDLPack())
		require.EqualValues(t, 0x1000, m.Tensor.Data, "a tensor still passes through")
		require.NoError(t, errors.Join(a.Close(), m.Delete()))
		require.Equal(t, 1, tensor.Deletions())
		return
	}
	// A broken library hides any real one.
	broken := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(broken, "libcuda.so.1"), nil, 0o600))
	for setting, reason := range map[string]string{
		"LD_LIBRARY_PATH=" + broken: "libcuda.so.1",
		"CUDASIM_INIT_ERROR=34":     "stub",
		"CUDASIM_INIT_ERROR=100":    "no device",
		"CUDASIM_DEVICES=0":         "no device",
		"CUDASIM_INIT_ERROR=803":    "does not match",
		"CUDASIM_INIT_ERROR=804":    "does not match",
	} {
		inChild(t, "^"+t.Name()+"$", setting, "WANT_REASON="+reason)
	}
}
