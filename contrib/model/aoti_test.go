//go:build cgo && linux

package model_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// corners returns inputs for corners.pt2. It was compiled for a column-major input0 [n,?],
// a constant, input2 [2n+1], a dict with bfloat16[3 or more], and input4 [n].
func (f fixture) corners(n int64) model.Tensors {
	return model.Tensors{
		"input0": f.counting(1, n, 3), "input2": f.counting(0, 2*n+1),
		"input3.half": f.own(f.counting(1, 3).AsType(dlpack.BFloat16)), "input4": f.counting(7, n),
	}
}

func TestAOTIChecksWhatTheCodeAssumes(t *testing.T) {
	f := newFixture(t)
	m := f.opened(aoti.Open(modelFile("corners.pt2")))
	require.Equal(t, []string{"input0 float32[?,?]", "input2 float32[?]", "input3.half bfloat16[?]", "input4 float32[?]"}, described(m.Inputs()))
	require.Equal(t, []string{"output0 float32[?]", "output2.0 float32[?]", "output2.1 bfloat16[?]", "output3 int64[]", "output4 float32[1,?]"}, described(m.Outputs()))

	for _, n := range []int64{1, 2, 50} {
		outputs := f.run(m, f.corners(n))
		require.Len(t, outputs, 5)
		require.Equal(t, []float32{2, 4, 6}, values[float32](outputs["output0"]))
		require.Equal(t, values[float32](f.counting(2, 2*n)), values[float32](outputs["output2.0"]))
		require.Equal(t, []float32{2, 4, 6}, values[float32](outputs["output2.1"]))
		require.Equal(t, values[float32](f.counting(7, n)), values[float32](outputs["output4"]))
	}
	good := f.corners(4)
	f.refuses(m, f.corners(0), ndarray.ErrShape, "at least 1")
	f.refuses(m, f.corners(51), ndarray.ErrShape, "at most 50")
	f.refuses(m, with(good, "input2", f.counting(0, 8)), ndarray.ErrShape, `"input2"`, `to be 9, as follows from axis 0 of "input0"`)
	f.refuses(m, with(good, "input3.half", f.own(good["input3.half"].Slice(0, 0, 2, 1))), ndarray.ErrShape, "at least 3")
	f.refuses(m, with(good, "input4", f.counting(0, 2)), ndarray.ErrShape, "too short")
}

func TestAOTIRunsAStatefulModelInTurn(t *testing.T) {
	f := newFixture(t)
	m, inputs := f.opened(aoti.Open(modelFile("corners.pt2"))), f.corners(2)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 2000 {
				assert.NoError(t, must(m.Run(t.Context(), inputs)).Close())
			}
		})
	}
	group.Wait()
	require.Equal(t, []int64{8001}, values[int64](f.run(m, inputs)["output3"]))
	again := f.opened(aoti.Open(modelFile("corners.pt2")))
	require.Equal(t, []int64{1}, values[int64](f.run(again, inputs)["output3"]))
}

// edited returns a copy of common.pt2 with one file changed, or left out if edit returns nil.
func edited(t *testing.T, suffix string, edit func([]byte) []byte) string {
	reader := must(zip.OpenReader(modelFile("common.pt2")))
	defer reader.Close()
	var result bytes.Buffer
	writer := zip.NewWriter(&result)
	for _, file := range reader.File {
		data := must(io.ReadAll(must(file.Open())))
		if strings.HasSuffix(file.Name, suffix) {
			data = edit(data)
		}
		if data != nil {
			must(must(writer.CreateHeader(&zip.FileHeader{Name: file.Name})).Write(data))
		}
	}
	require.NoError(t, writer.Close())
	return written(t, result.Bytes())
}

func written(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "model.pt2")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func replacing(pattern, text string) func([]byte) []byte {
	return func(data []byte) []byte { return regexp.MustCompile(pattern).ReplaceAll(data, []byte(text)) }
}

func TestAOTIRefusals(t *testing.T) {
	whole := must(os.ReadFile(modelFile("common.pt2")))
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2]++
	drop := func([]byte) []byte { return nil }
	halve := func(data []byte) []byte { return data[:len(data)/2] }
	cases := [][2]string{
		{"missing.pt2", "no such file"},
		{written(t, nil), "not a valid zip file"},
		{written(t, halve(whole)), "not a valid zip file"},
		{written(t, flipped), "checksum error"},
		{modelFile("exported.pt2"), "aoti_compile_and_package"},
		{modelFile("proxied.pt2"), "proxy executor, to call tests::halve"},
		{edited(t, ".so", drop), "no *.wrapper.so"},
		{edited(t, ".so", halve), "damaged"},
		{edited(t, ".cpp", drop), "no *.wrapper.cpp"},
		{edited(t, ".cpp", halve), "how to check its inputs"},
		{edited(t, ".cpp", replacing(`.*assert_size_stride.*`, "")), "how to check the lengths that vary"},
		{edited(t, ".cpp", replacing(`(cubin_dir\),\s*)true`, "${1}false")), "weights were packaged apart"},
		{edited(t, ".json", replacing(`"cpu"`, `"cuda"`)), `got one for "cuda"`},
		{edited(t, ".json", replacing(`"AOTI_CPU_ISA": "`, "${0}SVE256 AVX2 ")), "which this processor lacks"},
	}
	good, scratch := modelFile("common.pt2"), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	for _, c := range cases {
		m, err := aoti.Open(c[0])
		require.Nil(t, m)
		require.ErrorContains(t, err, c[1])
	}
	require.ErrorIs(t, errorOf(aoti.Open(modelFile("proxied.pt2"))), errors.ErrUnsupported)
	require.NoError(t, must(aoti.Open(good)).Close())
	require.Empty(t, must(os.ReadDir(scratch)))
}
