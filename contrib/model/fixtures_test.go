//go:build cgo && linux

package model_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/python"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

var root = must(filepath.Abs("../.."))

func TestMain(m *testing.M) {
	// The engines find their libraries through the python3 on the PATH.
	_ = os.Setenv("PATH", filepath.Join(root, ".venv/bin")+":"+os.Getenv("PATH"))
	os.Exit(m.Run())
}

var made sync.Map

// modelFile returns the path of a model that testdata/make_models.py can write.
func modelFile(name string) string {
	folder := filepath.Join(root, "build/models")
	once, _ := made.LoadOrStore(filepath.Ext(name), sync.OnceFunc(func() {
		for _, pattern := range []string{"testdata/*.py", root + "/python/ndbridge/_export/*.py"} {
			for _, script := range must(filepath.Glob(pattern)) {
				must(os.Stat(script)) // So that Go's test cache sees a change.
			}
		}
		script := exec.Command(filepath.Join(root, ".venv/bin/python"), "testdata/make_models.py", filepath.Ext(name)[1:], folder)
		if output, err := script.CombinedOutput(); err != nil {
			log.Fatalf("make the models: %v\n%s", err, output)
		}
	}))
	once.(func())()
	return filepath.Join(folder, name)
}

func startFunction(ctx context.Context, name string, options ...python.Option) (model.Model, error) {
	return python.Start(ctx, "functions:"+name, append(options, python.WithDir("testdata"))...)
}

// fixture closes what a test makes, and then fails the test if a buffer is left.
type fixture struct {
	*testing.T
	scope *ndarray.Scope
}

func newFixture(t *testing.T) fixture {
	ndtest.CheckLeaks(t)
	f := fixture{t, ndarray.NewScope()}
	t.Cleanup(func() { require.NoError(t, f.scope.Close()) })
	return f
}

func (f fixture) own(a *ndarray.Array, err error) *ndarray.Array {
	f.Helper()
	a, err = f.scope.Adopt(a, err)
	require.NoError(f, err)
	return a
}

func (f fixture) opened(m model.Model, err error) model.Model {
	f.Helper()
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, m.Close()) })
	return m
}

func (f fixture) run(m model.Model, inputs model.Tensors) model.Tensors {
	f.Helper()
	outputs, err := m.Run(f.Context(), inputs)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, outputs.Close()) })
	return outputs
}

// refuses checks that a run fails with an error of some kind, which mentions the words.
func (f fixture) refuses(m model.Model, inputs model.Tensors, kind error, words ...string) {
	f.Helper()
	outputs, err := m.Run(f.Context(), inputs)
	require.Nil(f, outputs)
	require.Error(f, err)
	if kind != nil {
		require.ErrorIs(f, err, kind)
	}
	kinds := 0
	for _, kind := range []error{model.ErrInput, model.ErrFailed, model.ErrWorkerLost} {
		if errors.Is(err, kind) {
			kinds++
		}
	}
	require.LessOrEqual(f, kinds, 1)
	for _, word := range words {
		require.ErrorContains(f, err, word)
	}
}

// counting returns float32 elements that count up from first.
func (f fixture) counting(first float32, shape ...int64) *ndarray.Array {
	size := int64(1)
	for _, length := range shape {
		size *= length
	}
	data := make([]float32, size)
	for i := range data {
		data[i] = first + float32(i)
	}
	return f.own(ndarray.FromSlice(data, append([]int64{}, shape...)...))
}

func scalar[T ndarray.Element](f fixture, value T) *ndarray.Array {
	return f.own(ndarray.FromSlice([]T{value}, []int64{}...))
}

// values returns a copy of the elements, converted to T.
func values[T ndarray.Element](a *ndarray.Array) []T {
	converted := must(a.AsType(ndarray.DTypeOf[T]()))
	defer converted.Close()
	return append([]T{}, must(ndarray.Data[T](converted))...)
}

func described(specs []model.Spec) (texts []string) {
	for _, spec := range specs {
		texts = append(texts, spec.String())
	}
	return texts
}

// inOwnProcess reports whether this process is the test's own. If not, it runs the test in one.
func inOwnProcess(t *testing.T, env ...string) bool {
	if os.Getenv("OWN_PROCESS") == t.Name() {
		return true
	}
	output, err := inNewProcess(t, append(env, "OWN_PROCESS="+t.Name())...).CombinedOutput()
	require.NoError(t, err, string(output))
	return false
}

// inNewProcess returns a command that runs the present test again, with more in its environment.
func inNewProcess(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func address(a *ndarray.Array) unsafe.Pointer { return must(a.Tensor()).Data }
