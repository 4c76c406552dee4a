//go:build cgo && linux

package model_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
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

// corners returns inputs for corners.pt2, which was compiled for column-major columns.
func (f fixture) corners(n, past int64) model.Tensors {
	return model.Tensors{
		"columns": f.counting(1, n, 3), "odd": f.counting(0, 2*n+1),
		"more.half": f.own(f.counting(1, 3).AsType(dlpack.BFloat16)), "cache": f.counting(7, n, past),
	}
}

func TestAOTIChecksWhatTheCodeAssumes(t *testing.T) {
	f := newFixture(t)
	m := f.opened(aoti.Open(modelFile("corners.pt2")))
	require.Equal(t, []string{"columns float32[?,?]", "odd float32[?]", "more.half bfloat16[?]", "cache float32[?,?]"}, described(m.Inputs()))
	require.Equal(t, []string{
		"output0 float32[?]", "output2.0 float32[?]", "output2.1 bfloat16[]", "output3 int64[]", "output4 float32[?,?]", "output5 float32[?]",
	}, described(m.Outputs()))

	for _, lengths := range [][2]int64{{1, 0}, {2, 0}, {1, 1}, {50, 4}} {
		n, inputs := lengths[0], f.corners(lengths[0], lengths[1])
		outputs := f.run(m, inputs)
		require.Len(t, outputs, 6)
		require.NoError(t, outputs["output5"].Fill(0)) // The model returns one tensor under two names.
		require.Equal(t, []float32{2, 4, 6}, values[float32](outputs["output0"]))
		require.Equal(t, values[float32](f.counting(2, 2*n)), values[float32](outputs["output2.0"]))
		require.Equal(t, []float32{4}, values[float32](outputs["output2.1"]))
		require.True(t, must(ndarray.Equal(f.own(ndarray.Concat(1, inputs["cache"], inputs["columns"])), outputs["output4"])))
	}
	good := f.corners(4, 2)
	f.refuses(m, f.corners(0, 2), ndarray.ErrShape, "at least 1")
	f.refuses(m, f.corners(51, 2), ndarray.ErrShape, "at most 50")
	f.refuses(m, with(good, "odd", f.counting(0, 8)), model.ErrInput, `want axis 0 of "odd" to be 2*axis 0 of "columns" + 1`)
	f.refuses(m, with(good, "more.half", f.own(good["more.half"].Slice(0, 0, 1, 1))), ndarray.ErrShape, "at least 2")
	f.refuses(m, with(good, "cache", f.counting(0, 2, 2)), ndarray.ErrShape, `"cache"`)
}

// guarded returns good inputs for guarded.pt2, and their elements.
func (f fixture) guarded(n int) (model.Tensors, map[string][]int64) {
	inputs, elements := model.Tensors{}, map[string][]int64{}
	for _, name := range []string{"token", "row", "column", "slot", "divisor"} {
		elements[name] = slices.Repeat([]int64{2}, n)
		inputs[name] = f.own(ndarray.FromSlice(elements[name]))
	}
	return inputs, elements
}

func TestAOTIFailsOnlyTheCallWithABadValue(t *testing.T) {
	if !inOwnProcess(t, "OMP_NUM_THREADS=3") { // Not the number that it was compiled with.
		return
	}
	f := newFixture(t)
	m := f.opened(aoti.Open(modelFile("guarded.pt2")))
	bad := map[string][]int64{
		"token": {-1, 10, 1 << 32, math.MaxInt64}, "row": {-11, 10, math.MinInt64}, "column": {-1, 64}, "slot": {7, 1 << 40}, "divisor": {0},
	}
	names := slices.Sorted(maps.Keys(bad))
	var group sync.WaitGroup
	for seed, n := range []int{1, 37, 3000, 20_000} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		inputs, elements := f.guarded(n)
		elements["row"][0] = -10 // As in Python, this counts from the end.
		group.Go(func() {
			for range 40 {
				name := names[random.IntN(len(names))]
				at := &elements[name][random.IntN(n)]
				good := *at
				*at = bad[name][random.IntN(len(bad[name]))]
				_, err := m.Run(t.Context(), inputs)
				assert.ErrorIs(t, err, model.ErrFailed, "%s has %d", name, *at)
				assert.Regexp(t, "index is out of range|division is by zero", err)
				*at = good
				outputs, err := m.Run(t.Context(), inputs)
				if assert.NoError(t, err) {
					assert.Equal(t, []int64{2016, 130, -5}, []int64{
						values[int64](outputs["rows"])[0], values[int64](outputs["picked"])[0], values[int64](outputs["quotient"])[0],
					})
					assert.NoError(t, outputs.Close())
				}
			}
		})
	}
	group.Wait()
}

func TestAOTIWithoutGuardsFailsOnOneThread(t *testing.T) {
	if os.Getenv("NDBRIDGE_FULL") == "" {
		t.Skip("in make test-full")
	}
	f := newFixture(t)
	m, index := f.opened(aoti.Open(modelFile("unguarded.pt2"))), f.own(ndarray.Zeros([]int64{100_000}, dlpack.Int64, dlpack.CPU()))
	f.refuses(m, model.Tensors{"x": f.counting(-9, 8), "index": index}, model.ErrFailed)
	require.Equal(t, float32(6), values[float32](f.run(m, model.Tensors{"x": f.counting(3, 8), "index": index})["output0"])[0])
}

func TestAOTIMakesOneTeamOfThreads(t *testing.T) {
	if !inOwnProcess(t, "OMP_NUM_THREADS=16", "MKL_DYNAMIC=false", "GOMAXPROCS=16", "OMP_WAIT_POLICY=passive") {
		return
	}
	f := newFixture(t)
	m := f.opened(aoti.Open(modelFile("guarded.pt2")))
	inputs, _ := f.guarded(20_000)
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			for range 5 {
				assert.NoError(t, must(m.Run(t.Context(), inputs)).Close())
			}
		})
	}
	group.Wait()
	others := len(must(os.ReadDir("/proc/self/task"))) - pprof.Lookup("threadcreate").Count()
	require.InDelta(t, 15, others, 2)
}

func TestAOTIRunsAStatefulModelInTurn(t *testing.T) {
	f := newFixture(t)
	m, inputs := f.opened(aoti.Open(modelFile("corners.pt2"))), f.corners(2, 1)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 2000 {
				assert.NoError(t, must(m.Run(t.Context(), inputs)).Close())
			}
		})
	}
	group.Wait()
	runs := f.run(m, inputs)["output3"]
	f.run(m, inputs) // An output is no view of the state.
	require.Equal(t, []int64{8001}, values[int64](runs))
	again := f.opened(aoti.Open(modelFile("corners.pt2")))
	require.Equal(t, []int64{1}, values[int64](f.run(again, inputs)["output3"]))
}

func TestAOTIUnmapsItsWeightsWithTheLastOutput(t *testing.T) {
	if !inOwnProcess(t) { // The loader treats a process's first model differently.
		return
	}
	f := newFixture(t)
	mapped := func() bool { return bytes.Contains(must(os.ReadFile("/proc/self/maps")), []byte("ndbridge-model-")) }
	for range 2 {
		m, inputs := f.opened(aoti.Open(modelFile("common.pt2"))), f.batch(2, 1)
		outputs := f.run(m, inputs)
		require.NoError(t, m.Close())
		require.True(t, mapped())
		assertRight(t, inputs, outputs)
		require.NoError(t, outputs.Close())
		require.False(t, mapped())
	}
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
		{edited(t, "ndbridge.json", drop), "write it with ndbridge.export_model"},
		{edited(t, "ndbridge.json", halve), "description is damaged"},
		{edited(t, "ndbridge.json", replacing(`"format": 1`, `"format": 2`)), "a later ndbridge"},
		{edited(t, "ndbridge.json", replacing(`"order": \[0, 1`, `"order": [0, 0`)), "description is damaged"},
		{edited(t, "ndbridge.json", replacing(`"length", 1`, `"length", 9`)), "no axis 0 of input 9"},
		{edited(t, "ndbridge.json", replacing(`"outputs": \[`, `$0{},`)), "does not match its code"},
		{edited(t, ".so", drop), "no *.wrapper.so"},
		{edited(t, ".so", halve), "damaged"},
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
	require.ErrorIs(t, errorOf(aoti.Open(edited(t, "ndbridge.json", drop))), errors.ErrUnsupported)
	require.NoError(t, must(aoti.Open(good)).Close())
	require.Empty(t, must(os.ReadDir(scratch)))
}
