//go:build cgo && linux

package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/dlpack"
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

func TestONNXReturnsAnInputThatOverlapsAnother(t *testing.T) {
	f := newFixture(t)
	m, whole := f.opened(onnx.Open(modelFile("second.onnx"))), f.counting(0, 4)
	outputs := f.run(m, model.Tensors{"a": f.own(whole.Slice(0, 0, 2, 1)), "b": whole})
	require.Equal(t, []float32{0, 1, 2, 3}, values[float32](outputs["b"]))
	require.NotEqual(t, address(whole), address(outputs["b"]))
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

	_, err = onnx.Open(modelFile("listed.onnx"))
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, `input "list"`)
	require.ErrorIs(t, errorOf(onnx.Open(modelFile("common.onnx"), onnx.WithOutputs("total"))), model.ErrName)
	require.Error(t, errorOf(onnx.OpenBytes(nil)))
	for _, dev := range []dlpack.Device{dlpack.CUDA(0), {Type: dlpack.DeviceCUDAHost}} { // This library is for the CPU.
		require.ErrorIs(t, errorOf(onnx.Open(modelFile("common.onnx"), onnx.WithDevice(dev))), ndarray.ErrDevice)
	}

	whole, cut := must(os.ReadFile(modelFile("common.onnx"))), filepath.Join(t.TempDir(), "cut.onnx")
	for _, size := range []int{0, len(whole) / 2} {
		require.NoError(t, os.WriteFile(cut, whole[:size], 0o600))
		require.ErrorContains(t, errorOf(onnx.Open(cut)), cut)
		require.Error(t, errorOf(onnx.OpenBytes(whole[:size])))
	}
}

func (f fixture) texts(a *ndarray.Array) []string {
	f.Helper()
	texts, err := model.ToStrings(a)
	require.NoError(f, err)
	return texts
}

func TestONNXStrings(t *testing.T) {
	f := newFixture(t)
	m := f.opened(onnx.Open(modelFile("strings.onnx")))
	require.Equal(t, []string{"words string"}, described(m.Inputs()))
	for _, c := range []struct {
		texts []string
		shape []int64
	}{
		{[]string{"é", "", "a\x00b", strings.Repeat("long ", 100)}, []int64{2, 2}},
		{[]string{"alone"}, []int64{}}, {[]string{}, []int64{0, 3}}, {[]string{"", ""}, nil},
	} {
		words := f.own(model.FromStrings(c.texts, c.shape...))
		same := f.run(m, model.Tensors{"words": words})["same"]
		require.Equal(t, c.texts, f.texts(same))
		require.Equal(t, words.Shape(), same.Shape())
	}
	f.refuses(m, model.Tensors{"words": f.counting(0, 2)}, ndarray.ErrDType, "model.FromStrings")
	f.refuses(m, model.Tensors{"words": scalar(f, byte(1))}, model.ErrInput)
	f.refuses(m, model.Tensors{"words": f.own(ndarray.Zeros([]int64{1 << 40, 0}, dlpack.Uint8, dlpack.CPU()))}, model.ErrInput)
	require.ErrorContains(t, errorOf(model.FromStrings([]string{"a\x00"})), "zero byte")
	require.ErrorIs(t, errorOf(model.FromStrings([]string{"a"}, 2)), ndarray.ErrShape)
}

func TestONNXClassifiers(t *testing.T) {
	f := newFixture(t)
	m := f.opened(onnx.Open(modelFile("numbers.onnx")))
	var want map[string][]float64
	require.NoError(t, json.Unmarshal(must(os.ReadFile(filepath.Join(root, "build/models/probabilities.json"))), &want))
	outputs := f.run(m, model.Tensors{"X": f.own(ndarray.FromSlice([]float32{0, 1, 1, 0, 3, 3, 4, 1}, 4, 2))})
	require.Equal(t, []int64{4, 3}, outputs["output_probability"].Shape())
	require.InDeltaSlice(t, want["numbers"], values[float64](outputs["output_probability"]), 1e-5)
	require.Equal(t, []int64{-2, 7, 30}, values[int64](outputs["output_probability.labels"]))

	m = f.opened(onnx.Open(modelFile("towns.onnx")))
	require.Equal(t, []string{"X string[?,1]"}, described(m.Inputs()))
	require.Equal(t, []string{"output_label string[?]", "output_probability float32[?,?]", "output_probability.labels string[?]"}, described(m.Outputs()))
	outputs = f.run(m, model.Tensors{"X": f.own(model.FromStrings([]string{"Oslo", "Zürich", "Oslo", "Rome"}, 4, 1))})
	require.InDeltaSlice(t, want["towns"], values[float64](outputs["output_probability"]), 1e-5)
	require.Equal(t, []string{"go on", "leave", "stay"}, f.texts(outputs["output_probability.labels"]))
	require.Equal(t, "stay", f.texts(outputs["output_label"])[0])
	f.refuses(m, model.Tensors{"X": f.own(model.FromStrings([]string{"Atlantis"}, 1, 1))}, model.ErrFailed)

	_, err := outputs.Get("output_lable")
	require.ErrorIs(t, err, model.ErrName)
	require.ErrorContains(t, err, `"output_label"`)
}

func TestONNXOptionals(t *testing.T) {
	f := newFixture(t)
	require.ErrorContains(t, errorOf(onnx.Open(modelFile("optional.onnx"))), `output "pair": unsupported operation: it is a sequence: leave it out with WithOutputs`)
	m := f.opened(onnx.Open(modelFile("optional.onnx"), onnx.WithOutputs("given", "again", "given")))
	require.Equal(t, []string{"x float32[2]", "extra float32[2] (optional)"}, described(m.Inputs()))
	outputs := f.run(m, model.Tensors{"x": f.counting(0, 2)})
	require.Len(t, outputs, 1)
	require.Equal(t, []bool{false}, values[bool](outputs["given"]))
	outputs = f.run(m, model.Tensors{"x": f.counting(0, 2), "extra": f.counting(5, 2)})
	require.Equal(t, []bool{true}, values[bool](outputs["given"]))
	require.Equal(t, []float32{5, 6}, values[float32](outputs["again"]))
}

func TestONNXNarrowTypes(t *testing.T) {
	f := newFixture(t)
	require.ErrorIs(t, errorOf(onnx.Open(modelFile("narrow.onnx"), onnx.WithOutputs("tiny"))), ndarray.ErrDType)
	powers := []float32{0.25, 0.5, 1, 2, 4, 8, 16, 1024}
	m := f.opened(onnx.Open(modelFile("narrow.onnx"), onnx.WithOutputs("scale")))
	scale := f.run(m, model.Tensors{"x": f.own(ndarray.FromSlice(powers))})["scale"]
	require.Equal(t, dlpack.Float8E8M0FNU, scale.DType())
	require.Equal(t, powers, values[float32](scale))
}

func TestONNXFromBytesWithMetadata(t *testing.T) {
	f, data := newFixture(t), must(os.ReadFile(modelFile("common.onnx")))
	m := f.opened(onnx.OpenBytes(data))
	clear(data)
	assertRight(t, f.batch(2, 1), f.run(m, f.batch(2, 1)))
	require.Equal(t, onnx.Metadata{
		Producer: "tests", Graph: "common", Description: "A fixture", Version: 7,
		Properties: map[string]string{"classes": "cat, dog", "empty": ""},
	}, must(onnx.MetadataOf(m)))
	require.ErrorIs(t, errorOf(onnx.MetadataOf(nil)), errors.ErrUnsupported)
}

func TestONNXSessionOptionsTakeEffect(t *testing.T) {
	f, saved := newFixture(t), filepath.Join(t.TempDir(), "optimized.onnx")
	f.opened(onnx.Open(modelFile("common.onnx"), onnx.WithSessionOptions(func(o *ort.SessionOptions) error {
		return o.SetOptimizedModelFilePath(saved)
	})))
	require.FileExists(t, saved)

	refusal := errors.New("refused")
	_, err := onnx.Open(modelFile("common.onnx"), onnx.WithSessionOptions(func(*ort.SessionOptions) error { return refusal }))
	require.ErrorIs(t, err, refusal)
}

func (f fixture) spread(n, index int64) model.Tensors {
	return model.Tensors{"n": f.own(ndarray.FromSlice([]int64{n})), "index": scalar(f, index)}
}

func TestONNXSurvivesBadValues(t *testing.T) {
	f := newFixture(t)
	m := f.opened(onnx.Open(modelFile("spread.onnx")))
	for _, bad := range [][2]int64{{4, 4}, {-3, 0}, {1 << 46, 0}, {1 << 60, 0}, {math.MaxInt64, 0}} {
		f.refuses(m, f.spread(bad[0], bad[1]), model.ErrFailed)
	}
	require.Equal(t, []float32{4}, values[float32](f.run(m, f.spread(4, 3))["picked"]))
}

func TestONNXOutputKeepsOnlyItself(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	resident := func() (pages int) {
		must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &pages, &pages))
		return pages * os.Getpagesize()
	}
	f := newFixture(t)
	m := f.opened(onnx.Open(modelFile("spread.onnx")))
	before := resident()
	outputs := f.run(m, f.spread(20<<20, 0))
	require.NoError(t, m.Close())
	require.InDelta(t, before+80<<20, resident(), 20<<20)
	outputs["all"].Close()
	require.InDelta(t, before, resident(), 20<<20)
	require.Equal(t, []float32{4}, values[float32](outputs["picked"]))
}

// The first header is of the oldest release that we serve, and the second has every type that we know.
func TestONNXDeclarationsMatchTheHeaders(t *testing.T) {
	for _, release := range []string{"v1.27.0", "v1.38.0"} {
		download := exec.Command("go", "mod", "download", "-json", "github.com/yalue/onnxruntime_go@"+release)
		download.Dir = t.TempDir() // Outside the module, whose go.sum it would change.
		var module struct{ Dir string }
		require.NoError(t, json.Unmarshal(must(download.Output()), &module))
		must(os.Stat("onnx/ort.h")) // For Go's test cache.
		output, err := exec.Command("cc", "-fsyntax-only", "-I"+module.Dir, "testdata/check_api.c").CombinedOutput()
		require.NoError(t, err, string(output))
	}
}
