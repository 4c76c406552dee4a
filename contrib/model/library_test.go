//go:build cgo && linux

package model_test

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model/aoti"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/contrib/model/python"
)

// installed returns a file of a Python environment's packages.
func installed(t *testing.T, environment, pattern string) string {
	found := must(filepath.Glob(filepath.Join(environment, "lib/*/site-packages", pattern)))
	require.NotEmpty(t, found, "%s lacks %s", environment, pattern)
	return found[0]
}

const onnxLibrary = "onnxruntime/capi/libonnxruntime.so*"

func TestLibrariesWithoutPython(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	f, onnxFile, aotiFile := newFixture(t), modelFile("common.onnx"), modelFile("common.pt2")
	t.Setenv("PATH", "")
	require.ErrorContains(t, errorOf(onnx.Open(onnxFile)), "pip install onnxruntime")
	require.ErrorContains(t, errorOf(aoti.Open(aotiFile)), "pip install torch")
	require.ErrorContains(t, errorOf(python.Start(t.Context(), "a:b")), "install Python")
	require.ErrorIs(t, errorOf(onnx.Open(onnxFile, onnx.WithLibrary("missing.so"))), fs.ErrNotExist)
	require.ErrorContains(t, errorOf(onnx.Open(onnxFile, onnx.WithLibrary(onnxFile))), "want ONNX Runtime")

	t.Setenv("NDBRIDGE_LIBTORCH", installed(t, root+"/.venv", "torch/lib/libtorch.so"))
	inputs := f.batch(2, 1)
	assertRight(t, inputs, f.run(f.opened(aoti.Open(aotiFile)), inputs))
	assertRight(t, inputs, f.run(f.opened(onnx.Open(onnxFile, onnx.WithLibrary(installed(t, root+"/.venv", "onnxruntime")))), inputs))
	require.ErrorContains(t, errorOf(aoti.Open(aotiFile, aoti.WithLibrary(aotiFile))), "this process has loaded")
}

func TestONNXLibraryIsFound(t *testing.T) {
	if os.Getenv("PATH") == root+"/.venv/bin:" { // As TestMain leaves an empty one.
		f, file := newFixture(t), modelFile("common.onnx")
		t.Setenv("PATH", "")
		assertRight(t, f.batch(2, 1), f.run(f.opened(onnx.Open(file)), f.batch(2, 1)))
		require.Equal(t, "1", os.Getenv("ORT_DISABLE_TELEMETRY"))
		return
	}
	folder := t.TempDir()
	require.NoError(t, os.Symlink(installed(t, root+"/.venv", onnxLibrary), filepath.Join(folder, "libonnxruntime.so")))
	bySystem := inNewProcess(t, "PATH=", "LD_LIBRARY_PATH="+folder)
	beside := inNewProcess(t, "PATH=")
	beside.Path = filepath.Join(folder, "program")
	require.NoError(t, exec.Command("cp", must(os.Executable()), beside.Path).Run())
	for _, program := range []*exec.Cmd{bySystem, beside} {
		program.Env = append(program.Env, "ORT_DISABLE_TELEMETRY=")
		output, err := program.CombinedOutput()
		require.NoError(t, err, string(output))
	}
}

func TestOldestONNXRuntime(t *testing.T) {
	oldest := cmp.Or(os.Getenv("NDBRIDGE_TEST_OLDEST"), filepath.Join(root, "build/envs/oldest"))
	tests := inNewProcess(t, "NDBRIDGE_ONNXRUNTIME="+installed(t, oldest, onnxLibrary))
	tests.Args = append(tests.Args, "-test.run=^TestONNX|^TestConformance$/onnx", "-test.skip=NarrowTypes|Headers|IsFound|SessionOptions")
	output, err := tests.CombinedOutput()
	require.NoError(t, err, string(output))
}
