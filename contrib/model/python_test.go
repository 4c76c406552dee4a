//go:build cgo && linux

package model_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/python"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

func (f fixture) start(function string, options ...python.Option) model.Model {
	return f.opened(startFunction(f.Context(), function, options...))
}

// action is the input of the function act.
func (f fixture) action(words ...string) model.Tensors {
	return model.Tensors{"action": f.own(ndarray.FromSlice([]byte(strings.Join(words, " "))))}
}

// ids returns the process ids of a worker of act, and of any child that the action starts.
func (f fixture) ids(m model.Model, words ...string) []int64 {
	return values[int64](f.run(m, f.action(words...))["output0"])
}

func (f fixture) eventually(condition func() bool) {
	f.Helper()
	require.Eventually(f, condition, time.Minute, 5*time.Millisecond)
}

func (f fixture) awaitEnd(ids []int64) {
	for _, id := range ids {
		f.eventually(func() bool {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
			return err != nil || strings.Contains(string(status), ") Z ")
		})
	}
}

// hang starts a call that never returns by itself, and returns once it is running.
func (f fixture) hang(ctx context.Context, m model.Model) <-chan error {
	marker, result := filepath.Join(f.TempDir(), "hanging"), make(chan error, 1)
	inputs := f.action("hang", marker)
	go func() { result <- errorOf(m.Run(ctx, inputs)) }()
	f.eventually(func() bool { return errorOf(os.Stat(marker)) == nil })
	return result
}

func TestWorkerSurvivesExceptions(t *testing.T) {
	f := newFixture(t)
	m := f.start("act")
	first := f.ids(m, "print")
	f.refuses(m, f.action("raise"), model.ErrFailed, "Traceback", "functions.py", "KeyError: 'on purpose'")
	f.refuses(m, f.action("exit"), model.ErrFailed, "SystemExit: 4")
	f.refuses(m, f.action("text"), nil, "want numbers or bools")
	f.refuses(m, f.action("masked"), nil, "lose its mask")
	f.refuses(m, f.action("object"), nil, "output 'bad'", "got object")
	f.refuses(m, model.Tensors{"action": f.own(ndarray.Zeros([]int64{2}, dlpack.Int4, dlpack.CPU()))}, ndarray.ErrDType)
	require.Equal(t, first, f.ids(m))
}

func TestWorkerIsReplaced(t *testing.T) {
	f := newFixture(t)
	m := f.start("act", python.WithKillAfter(50*time.Millisecond))
	for _, end := range []func(id int){
		func(int) { f.refuses(m, f.action("crash"), model.ErrWorkerLost, "exit status 3") },
		func(int) { f.refuses(m, f.action("fork and crash"), model.ErrWorkerLost, "exit status 3") },
		func(id int) { // While idle, which fails no call.
			require.NoError(t, syscall.Kill(id, syscall.SIGKILL))
		},
		func(id int) {
			result := f.hang(t.Context(), m)
			require.NoError(t, syscall.Kill(id, syscall.SIGKILL))
			require.ErrorContains(t, <-result, "signal: killed")
		},
		func(int) {
			ctx, cancel := context.WithCancel(t.Context())
			result := f.hang(ctx, m)
			queued, stop := context.WithTimeout(t.Context(), time.Millisecond)
			defer stop()
			require.ErrorIs(t, errorOf(m.Run(queued, f.action())), context.DeadlineExceeded)
			cancel()
			require.ErrorIs(t, <-result, context.Canceled)
		},
	} {
		before := f.ids(m, "child")
		end(int(before[0]))
		f.awaitEnd(before)
		require.NotEqual(t, before[0], f.ids(m)[0])
	}
	require.EqualValues(t, 5, m.(interface{ Restarts() int64 }).Restarts())
}

func TestFailedReplacementIsReportedAndRetried(t *testing.T) {
	f, marker := newFixture(t), filepath.Join(t.TempDir(), "broken")
	m := f.start("act", python.WithEnv("BROKEN_IF_EXISTS="+marker))
	require.NoError(t, os.WriteFile(marker, nil, 0o600))
	f.refuses(m, f.action("crash"), model.ErrWorkerLost, "exit status 3")
	f.refuses(m, f.action(), model.ErrWorkerLost, "replace a worker", "broken on purpose")
	require.NoError(t, os.Remove(marker))
	f.eventually(func() bool {
		outputs, err := m.Run(t.Context(), f.action())
		return outputs.Close() == nil && err == nil
	})
}

// occupy starts a call that runs until release is called, and returns once it is running.
func (f fixture) occupy(ctx context.Context, m model.Model) (result <-chan error, release func()) {
	mine, other, ended := filepath.Join(f.TempDir(), "mine"), filepath.Join(f.TempDir(), "other"), make(chan error, 1)
	inputs := f.action("meet", mine, other)
	go func() {
		outputs, err := m.Run(ctx, inputs)
		ended <- cmp.Or(err, outputs.Close())
	}()
	f.eventually(func() bool { return errorOf(os.Stat(mine)) == nil })
	return ended, func() { require.NoError(f, os.WriteFile(other, nil, 0o600)) }
}

func TestACancelledCallReturnsAndItsWorkerFinishes(t *testing.T) {
	f := newFixture(t)
	m := f.start("act", python.WithKillAfter(time.Hour))
	before := f.ids(m)
	ctx, cancel := context.WithCancel(t.Context())
	result, release := f.occupy(ctx, m)
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	release()
	require.Equal(t, before, f.ids(m))
}

// watched is a context that tells when a call starts to wait on it.
type watched struct {
	context.Context
	waiting func()
}

func (w watched) Done() <-chan struct{} {
	w.waiting()
	return w.Context.Done()
}

func TestCloseAnswersQueuedCalls(t *testing.T) {
	f := newFixture(t)
	m := f.start("act", python.WithKillAfter(time.Hour))
	result, release := f.occupy(t.Context(), m)
	var queued, group sync.WaitGroup
	for range 5 {
		queued.Add(1)
		group.Go(func() {
			outputs, err := m.Run(watched{t.Context(), sync.OnceFunc(queued.Done)}, f.action())
			assert.NoError(t, cmp.Or(err, outputs.Close()))
		})
	}
	queued.Wait()
	group.Go(func() { assert.NoError(t, m.Close()) })
	f.eventually(func() bool { return !errors.Is(errorOf(m.Run(t.Context(), nil)), model.ErrInput) })
	release()
	require.NoError(t, <-result)
	group.Wait()
}

func TestOneModelNeverServesTwoVersions(t *testing.T) {
	files := map[string]string{
		"served.py": "import os\nWEIGHT = int(open('weight.txt').read())\n" +
			"def f(x):\n    import late\n    return WEIGHT + late.BIAS if x else os._exit(1)\n",
		"late.py": "BIAS = 1\n", "weight.txt": "1",
	}
	f, dir := newFixture(t), t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for name, text := range files {
		write(name, text)
	}
	m := f.opened(python.Start(t.Context(), "served:f", python.WithDir(dir), python.WithEnv("PYTHONDONTWRITEBYTECODE=1")))
	good, crash := model.Tensors{"x": scalar(f, true)}, model.Tensors{"x": scalar(f, false)}
	for name, text := range files {
		require.Equal(t, []int64{2}, values[int64](f.run(m, good)["output0"]))
		write(name, strings.ReplaceAll(text, "1", "2"))
		f.refuses(m, crash, model.ErrWorkerLost)
		f.refuses(m, good, model.ErrWorkerLost, strings.TrimSuffix(name, ".py")+" has changed")
		write(name, text)
		f.eventually(func() bool {
			outputs, err := m.Run(t.Context(), good)
			return cmp.Or(err, outputs.Close()) == nil
		})
	}
}

// writeFiles returns a new folder with the given files.
func (f fixture) writeFiles(files map[string]string) string {
	dir := f.TempDir()
	for name, text := range files {
		require.NoError(f, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(f, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

// crashing is a function that returns its module's WEIGHT, unless x is false.
const crashing = "\nimport os\ndef f(x):\n    return WEIGHT if x else os._exit(1)\n"

func TestAReplacementMayReadACacheButNoLaterCheckpoint(t *testing.T) {
	f := newFixture(t)
	dir := f.writeFiles(map[string]string{"1.weight": "1", "served.py": `from pathlib import Path
WEIGHT = int(max(Path().glob("*.weight")).read_text())
Path("cache").read_text() if Path("cache").exists() else Path("cache").write_text("made")` + crashing})
	m := f.opened(python.Start(t.Context(), "served:f", python.WithDir(dir)))
	good, crash := model.Tensors{"x": scalar(f, true)}, model.Tensors{"x": scalar(f, false)}
	f.refuses(m, crash, model.ErrWorkerLost)
	require.Equal(t, []int64{1}, values[int64](f.run(m, good)["output0"]))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "2.weight"), []byte("2"), 0o600))
	f.refuses(m, crash, model.ErrWorkerLost)
	f.refuses(m, good, model.ErrWorkerLost, "2.weight has changed")
}

func TestAReplacementReadsNoEarlierCheckpoint(t *testing.T) {
	f := newFixture(t)
	dir := f.writeFiles(map[string]string{"1.weight": "1", "2.weight": "2", "served.py": `from pathlib import Path
WEIGHT = int(max(Path().glob("*.weight")).read_text())` + crashing})
	m := f.opened(python.Start(t.Context(), "served:f", python.WithDir(dir)))
	require.NoError(t, os.Remove(filepath.Join(dir, "2.weight")))
	f.refuses(m, model.Tensors{"x": scalar(f, false)}, model.ErrWorkerLost)
	f.refuses(m, model.Tensors{"x": scalar(f, true)}, model.ErrWorkerLost, "1.weight has changed")
}

func TestWeightsThatNativeCodeReadsArePartOfTheVersion(t *testing.T) {
	for _, load := range []string{"safetensors.numpy.load_file", "ndbridge.load"} {
		f := newFixture(t)
		dir := f.writeFiles(map[string]string{
			"served.py": "import ndbridge, safetensors.numpy\nWEIGHT = int(" + load + `("w.safetensors")["w"])` + crashing,
		})
		save := func(weight int64) {
			require.NoError(t, ndfile.Save(filepath.Join(dir, "w.safetensors"), &ndfile.File{Tensors: model.Tensors{"w": scalar(f, weight)}}))
		}
		save(1)
		m := f.opened(python.Start(t.Context(), "served:f", python.WithDir(dir)))
		good, crash := model.Tensors{"x": scalar(f, true)}, model.Tensors{"x": scalar(f, false)}
		f.refuses(m, crash, model.ErrWorkerLost)
		require.Equal(t, []int64{1}, values[int64](f.run(m, good)["output0"]))
		save(2)
		f.refuses(m, crash, model.ErrWorkerLost)
		f.refuses(m, good, model.ErrWorkerLost, "w.safetensors has changed")
	}
}

func TestTheDataOfAnInstalledModuleIsPartOfItsVersion(t *testing.T) {
	const beside, large = "site-packages/served/weight.txt", "site-packages/weights/large.txt"
	for _, changed := range []string{beside, large, "work/weight.txt"} {
		f := newFixture(t)
		dir := f.writeFiles(map[string]string{
			beside: "1", large: strings.Repeat("1", 1<<20), "work/weight.txt": "3",
			"site-packages/served/__init__.py": `from pathlib import Path
here = Path(__file__).parent
WEIGHT = sum(int(p.read_text()[0]) for p in (here / "weight.txt", here.parent / "weights/large.txt", Path("weight.txt")))` + crashing,
		})
		m := f.opened(python.Start(t.Context(), "served:f", python.WithDir(dir+"/work"), python.WithEnv("PYTHONPATH="+dir+"/site-packages")))
		require.NoError(t, os.WriteFile(filepath.Join(dir, changed), bytes.Repeat([]byte("2"), 1<<20), 0o600))
		f.refuses(m, model.Tensors{"x": scalar(f, false)}, model.ErrWorkerLost)
		f.refuses(m, model.Tensors{"x": scalar(f, true)}, model.ErrWorkerLost, filepath.Base(changed), "has changed")
	}
}

func TestWorkersRunInParallel(t *testing.T) {
	f := newFixture(t)
	m, a, b := f.start("act", python.WithWorkers(2)), filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	var group sync.WaitGroup
	var first, second []int64
	group.Go(func() { first = f.ids(m, "meet", a, b) })
	group.Go(func() { second = f.ids(m, "meet", b, a) })
	group.Wait()
	require.NotEqual(t, first, second)
}

func TestCloseEndsAHungWorkerAndLeavesNothing(t *testing.T) {
	f := newFixture(t)
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	require.NoError(t, f.start("act").Close()) // Go opens a few for good.
	before := descriptors()
	m := f.start("act", python.WithKillAfter(50*time.Millisecond))
	ids := f.ids(m, "child")
	result := f.hang(t.Context(), m)
	require.NoError(t, m.Close())
	require.ErrorIs(t, <-result, ndarray.ErrClosed)
	f.awaitEnd(ids)
	require.Equal(t, before, descriptors())
}

func TestNoWorkerOutlivesItsParent(t *testing.T) {
	f := newFixture(t)
	if os.Getenv("BE_THE_PARENT") != "" {
		m := f.start("act")
		ids := f.ids(m, "child")
		result := f.hang(t.Context(), m)
		fmt.Println(ids[0], ids[1])
		t.Fatal(<-result)
	}
	parent, ids := inNewProcess(t, "BE_THE_PARENT=1", "TMPDIR="+t.TempDir()), make([]int64, 2)
	output := bufio.NewReader(must(parent.StdoutPipe()))
	require.NoError(t, parent.Start())
	must(fmt.Fscan(output, &ids[0], &ids[1]))
	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	f.awaitEnd(ids)
}

func TestStartRefusals(t *testing.T) {
	newFixture(t)
	for function, wanted := range map[string]string{
		"functions":      `want "module:function"`,
		"absent:f":       "No module named 'absent'",
		"os:absent":      "no attribute 'absent'",
		"os:sep":         "is a str",
		"math:factorial": "positional-only",
	} {
		m, err := python.Start(t.Context(), function)
		assert.Nil(t, m)
		assert.ErrorContains(t, err, wanted)
	}
	assert.ErrorContains(t, errorOf(startFunction(t.Context(), "act", python.WithWorkers(0))), "at least 1 worker")
	assert.ErrorContains(t, errorOf(startFunction(t.Context(), "act", python.WithInterpreter("false"))), "exit status 1")

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "slow.py"), []byte("import time; time.sleep(600)"), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, errorOf(python.Start(ctx, "slow:f", python.WithDir(dir))), context.DeadlineExceeded)
}

func TestEveryDTypeAndSizeComesBack(t *testing.T) {
	f := newFixture(t)
	m, inputs := f.start("echo"), model.Tensors{}
	for _, dtype := range []dlpack.DType{
		dlpack.Bool, dlpack.Int8, dlpack.Int64, dlpack.Uint16, dlpack.Float16, dlpack.BFloat16, dlpack.Float8E4M3FN, dlpack.Float64, dlpack.Complex64,
	} {
		for _, shape := range [][]int64{{}, {0, 2}, {3, 5}, {70_000}} {
			a := f.own(ndarray.Empty(shape, dtype, dlpack.CPU()))
			require.NoError(t, a.FillRandom(1))
			inputs[fmt.Sprint(dtype, shape, "é\n")] = a
		}
	}
	for i := range 100 { // More than the tray holds, and more than stay mapped.
		inputs[fmt.Sprint(i)] = f.counting(float32(i), 16_000)
	}
	for range 3 {
		outputs := f.run(m, inputs)
		require.Len(t, outputs, len(inputs))
		for name, a := range inputs {
			require.True(t, must(ndarray.Equal(a, outputs[name])), name)
		}
		require.NoError(t, outputs.Close())
	}
	require.Empty(t, f.run(m, nil))
}

func TestOutputNames(t *testing.T) {
	f := newFixture(t)
	m := f.start("forms")
	require.Equal(t, []string{"x", "scale (optional)"}, described(m.Inputs()))
	got := map[string][]float64{}
	for name, a := range f.run(m, model.Tensors{"x": f.counting(1, 2)}) {
		got[name] = values[float64](a)
	}
	require.Equal(t, map[string][]float64{"output0": {2, 4}, "output2.inner.0": {1.5}, "output2.inner.1": {2, 1}}, got)
}

func TestAnInputThatPythonKeepsIsNotReused(t *testing.T) {
	f := newFixture(t)
	for _, size := range []int64{4, 100_000} {
		m, first := f.start("keep"), f.counting(0, size)
		for i := range 3 {
			outputs := f.run(m, model.Tensors{"x": f.counting(float32(i), size)})
			require.Equal(t, values[float32](first), values[float32](outputs["output0"]))
			require.NoError(t, outputs.Close())
		}
	}
}

func TestSharedMemoryIsPooledOrPassedAsItIs(t *testing.T) {
	f := newFixture(t)
	m, plain := f.start("scribble"), f.counting(0, 100_000)
	shared := f.own(f.own(memory.EmptyShared([]int64{100_001}, dlpack.Float32)).Slice(0, 1, 100_001, 1))
	require.NoError(t, ndarray.Copy(shared, plain))
	segments := func() int {
		return strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "memfd:ndbridge")
	}
	before := segments()
	for made, x := range []*ndarray.Array{shared, plain} {
		for range 5 {
			outputs := f.run(m, model.Tensors{"x": x})
			require.Equal(t, values[float32](f.counting(1, 100_000)), values[float32](outputs["output0"]))
			require.NoError(t, outputs.Close())
		}
		require.Equal(t, before+made+1, segments())
	}
}

func TestAnIdleWorkerKeepsNoMemoryThatGoHasFreed(t *testing.T) {
	f := newFixture(t)
	m := f.start("zeros")
	outputs := f.run(m, model.Tensors{"size": scalar(f, int64(257<<20)), "unused": f.own(memory.EmptyShared([]int64{1 << 20}, dlpack.Uint8))})
	maps := fmt.Sprintf("/proc/%d/maps", values[int64](outputs["output0"])[0])
	for _, segments := range []int{2, 1} { // The tray, and at first the output, which is too large for the pool.
		f.eventually(func() bool { return bytes.Count(must(os.ReadFile(maps)), []byte("memfd:ndbridge")) == segments })
		require.NoError(t, outputs.Close())
	}
}

func TestTorchAndJAX(t *testing.T) {
	f := newFixture(t)
	m := f.opened(python.Start(t.Context(), "frameworks:mixed", python.WithDir("testdata"), python.WithEnv("JAX_PLATFORMS=cpu")))
	for _, n := range []int64{0, 2, 40_000} {
		x := f.counting(0, n, 2)
		brain := f.own(ndarray.Empty([]int64{n}, dlpack.BFloat16, dlpack.CPU()))
		require.NoError(t, brain.Fill(3))
		outputs := f.run(m, model.Tensors{"plain": x, "brain": brain, "other": x})
		require.True(t, must(ndarray.Equal(f.own(x.Transpose()), outputs["output0"])))
		require.NoError(t, brain.Fill(6))
		require.True(t, must(ndarray.Equal(brain, outputs["output1"])))
		require.Equal(t, values[float32](f.counting(1, n, 2)), values[float32](outputs["output2"]))
		require.Equal(t, []complex64{1 - 2i}, values[complex64](outputs["output3"]))
	}
	good := model.Tensors{"plain": f.counting(0, 1, 2), "brain": f.counting(0, 1), "other": scalar(f, int64(-1<<31))}
	require.Equal(t, []int64{1 - 1<<31}, values[int64](f.run(m, good)["output2"]))
	for _, wide := range []*ndarray.Array{scalar(f, int64(1<<31)), scalar(f, uint64(1<<40)), scalar(f, 1e300)} {
		f.refuses(m, with(good, "other", wide), model.ErrInput, `"other"`, "jax_enable_x64")
	}
}
