//go:build cgo && linux

package model_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/contrib/model/python"
	"github.com/ndbridge/ndbridge/ndarray"
)

func TestONNXCorners(t *testing.T) {
	f := newFixture(t)
	m := f.opened(onnx.Open(modelFile("corners.onnx"), onnx.WithThreads(1)))
	require.Equal(t, []string{"x float32", "bias float32[] (optional)"}, described(m.Inputs()))

	x := f.counting(0, 2, 2)
	outputs := f.run(m, model.Tensors{"x": x})
	require.NotEqual(t, address(x), address(outputs["x"]))
	require.Equal(t, []float32{0, 1, 2, 3}, values[float32](outputs["x"]))
	require.Equal(t, []float32{0.5, 1.5, 2.5, 3.5}, values[float32](outputs["half"]))
	require.Equal(t, []int64{0, 1, 1, 1, 0, 1}, values[int64](outputs["where"]))

	outputs = f.run(m, model.Tensors{"x": f.counting(0, 1), "bias": scalar(f, float32(2))})
	require.Equal(t, []float32{2}, values[float32](outputs["half"]))
	require.Equal(t, []int64{1, 0}, outputs["where"].Shape())
}

func TestONNXStopsARunWhenTheContextEnds(t *testing.T) {
	f := newFixture(t)
	m := f.opened(onnx.Open(modelFile("loop.onnx")))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := m.Run(ctx, model.Tensors{"n": scalar(f, int64(math.MaxInt64))})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, []int64{6}, values[int64](f.run(m, model.Tensors{"n": scalar(f, int64(4))})["total"]))
}

func TestONNXRefusals(t *testing.T) {
	_, err := onnx.Open("missing.onnx")
	require.ErrorIs(t, err, fs.ErrNotExist)

	_, err = onnx.Open(modelFile("strings.onnx"))
	require.ErrorIs(t, err, ndarray.ErrDType)
	require.ErrorContains(t, err, `"words"`)

	whole, cut := must(os.ReadFile(modelFile("common.onnx"))), filepath.Join(t.TempDir(), "cut.onnx")
	for _, size := range []int{0, len(whole) / 2} {
		require.NoError(t, os.WriteFile(cut, whole[:size], 0o600))
		require.ErrorContains(t, errorOf(onnx.Open(cut)), cut)
	}

	refusal := errors.New("refused")
	_, err = onnx.Open(modelFile("common.onnx"), onnx.WithSessionOptions(func(*ort.SessionOptions) error { return refusal }))
	require.ErrorIs(t, err, refusal)
}

func TestLibrariesWithoutPython(t *testing.T) {
	folder := os.Getenv("MODELS_FOLDER")
	if folder == "" {
		output, err := inNewProcess(t, "MODELS_FOLDER="+modelsFolder()).CombinedOutput()
		require.NoError(t, err, string(output))
		return
	}
	t.Setenv("PATH", "")
	f, onnxFile, aotiFile := newFixture(t), filepath.Join(folder, "common.onnx"), filepath.Join(folder, "common.pt2")
	require.ErrorContains(t, errorOf(onnx.Open(onnxFile)), "pip install onnxruntime")
	require.ErrorContains(t, errorOf(aoti.Open(aotiFile)), "pip install torch")
	require.ErrorContains(t, errorOf(python.Start(t.Context(), "a:b")), "install Python")
	require.ErrorIs(t, errorOf(onnx.Open(onnxFile, onnx.WithLibrary("missing.so"))), fs.ErrNotExist)
	require.ErrorContains(t, errorOf(onnx.Open(onnxFile, onnx.WithLibrary(onnxFile))), "want ONNX Runtime")

	packages := must(filepath.Glob(filepath.Join(root, ".venv/lib/*/site-packages")))[0]
	t.Setenv("NDBRIDGE_LIBTORCH", filepath.Join(packages, "torch/lib/libtorch.so"))
	inputs := f.batch(2, 1)
	assertRight(t, inputs, f.run(f.opened(aoti.Open(aotiFile)), inputs))
	assertRight(t, inputs, f.run(f.opened(onnx.Open(onnxFile, onnx.WithLibrary(filepath.Join(packages, "onnxruntime")))), inputs))
	require.ErrorContains(t, errorOf(aoti.Open(aotiFile, aoti.WithLibrary(aotiFile))), "this process has loaded")
}
