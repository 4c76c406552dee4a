//go:build cgo && linux

package model_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/contrib/model/python"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

// Each engine has the same model. It takes x float32[n,3], y float32[n] and a scalar k, and
// returns sum = x @ weights + y + 1, x itself, the weights and 2k. Where the engine allows,
// it adds the 1 to y in place.
var engines = map[string]func(context.Context) (model.Model, error){
	"onnx": func(context.Context) (model.Model, error) { return onnx.Open(modelFile("common.onnx")) },
	"aoti": func(context.Context) (model.Model, error) { return aoti.Open(modelFile("common.pt2")) },
	"python": func(ctx context.Context) (model.Model, error) {
		return startFunction(ctx, "common", python.WithWorkers(2))
	},
}

var weights = []float32{1, 2, 3, 4, 5, 6}

func TestConformance(t *testing.T) {
	for engine, open := range engines {
		for name, check := range map[string]func(fixture, model.Model){
			"description": checkDescription, "batches": checkBatches, "layouts": checkLayouts,
			"wrong inputs": checkWrongInputs, "independent outputs": checkIndependentOutputs,
			"context": checkContext, "close during runs": checkCloseDuringRuns, "memory limit": checkMemoryLimit,
		} {
			t.Run(engine+"/"+name, func(t *testing.T) {
				f := newFixture(t)
				check(f, f.opened(open(t.Context())))
			})
		}
	}
}

func (f fixture) batch(n int64, first float32) model.Tensors {
	return model.Tensors{"x": f.counting(first, n, 3), "y": f.counting(first, n), "k": scalar(f, int64(first))}
}

func with(inputs model.Tensors, name string, a *ndarray.Array) model.Tensors {
	inputs = maps.Clone(inputs)
	inputs[name] = a
	return inputs
}

// assertRight may be called from any goroutine. It fails too if the run has changed y.
func assertRight(t assert.TestingT, inputs, outputs model.Tensors) {
	x, y := values[float32](inputs["x"]), values[float32](inputs["y"])
	sum := make([]float32, 2*len(y))
	for i := range sum {
		row, column := x[i/2*3:], weights[i%2:]
		sum[i] = row[0]*column[0] + row[1]*column[2] + row[2]*column[4] + y[i/2] + 1
	}
	assert.Len(t, outputs, 4)
	assert.Equal(t, []int64{int64(len(y)), 2}, outputs["sum"].Shape())
	assert.Equal(t, dlpack.Float32, outputs["sum"].DType())
	assert.Equal(t, sum, values[float32](outputs["sum"]))
	assert.Equal(t, x, values[float32](outputs["same"]))
	assert.Equal(t, weights, values[float32](outputs["weights"]))
	assert.Empty(t, outputs["twice"].Shape())
	assert.Equal(t, []int64{2 * values[int64](inputs["k"])[0]}, values[int64](outputs["twice"]))
}

func checkDescription(f fixture, m model.Model) {
	if len(m.Outputs()) == 0 {
		require.Equal(f, []string{"x", "y", "k"}, described(m.Inputs()))
		return
	}
	m.Inputs()[0].Shape[1] = 99 // It is a copy.
	require.Equal(f, []string{"x float32[?,3]", "y float32[?]", "k int64[]"}, described(m.Inputs()))
	require.Equal(f, []string{"sum float32[?,2]", "same float32[?,3]", "weights float32[3,2]", "twice int64[]"}, described(m.Outputs()))
}

func checkBatches(f fixture, m model.Model) {
	for _, n := range []int64{1, 0, 2, 17, 50_000, 3} {
		inputs := f.batch(n, 1)
		assertRight(f, inputs, f.run(m, inputs))
	}
}

func checkLayouts(f fixture, m model.Model) {
	for _, n := range []int64{1, 4, 20_000} {
		bytes := f.own(ndarray.Zeros([]int64{12*n + 1}, dlpack.Uint8, dlpack.CPU()))
		misaligned := f.own(bytes.View([]int64{n, 3}, dlpack.Float32, 1))
		require.NoError(f, ndarray.Copy(misaligned, f.counting(5, n, 3)))
		for _, x := range []*ndarray.Array{
			f.own(f.counting(1, 3, n).Transpose()),
			f.own(f.counting(2, n, 6).Slice(1, 1, 6, 2)),
			f.own(f.counting(3, n, 3).Slice(0, n-1, -1, -1)),
			f.own(f.counting(4, n+1, 3).Slice(0, 1, n+1, 1)),
			misaligned,
		} {
			inputs := model.Tensors{"x": x, "y": f.own(f.counting(1, n).AsReadOnly()), "k": scalar(f, int64(7))}
			assertRight(f, inputs, f.run(m, inputs))
		}
	}
}

func checkWrongInputs(f fixture, m model.Model) {
	good := f.batch(2, 1)
	f.refuses(m, nil, model.ErrName, "want {x")
	f.refuses(m, nil, model.ErrInput)
	f.refuses(m, with(good, "x", nil), model.ErrInput)
	f.refuses(m, with(good, "z", good["x"]), model.ErrName, "want {x", `"z"`)
	f.refuses(m, model.Tensors{"X": good["x"], "y": good["y"], "k": good["k"]}, model.ErrName, "want {x", `"X"`)
	f.refuses(m, with(good, "x", nil), ndarray.ErrClosed, `"x"`)
	closed := f.counting(0, 2, 3)
	closed.Close()
	f.refuses(m, with(good, "x", closed), ndarray.ErrClosed, `"x"`)
	for _, wrong := range []struct {
		name   string
		array  *ndarray.Array
		kind   error
		wanted string
	}{
		{"x", f.own(good["x"].AsType(dlpack.Float64)), ndarray.ErrDType, "want float32[?,3], got float64[2,3]"},
		{"x", f.counting(0, 6), ndarray.ErrShape, "want float32[?,3], got float32[6]"},
		{"x", f.counting(0, 2, 4), ndarray.ErrShape, "want float32[?,3], got float32[2,4]"},
		{"k", f.own(ndarray.FromSlice([]int64{1})), ndarray.ErrShape, "want int64[], got int64[1]"},
		{"y", f.counting(0, 3), ndarray.ErrShape, `axis 0 of "x"`},
	} {
		if m.Inputs()[0].DType == 0 { // Only the function knows what it wants.
			wrong.kind, wrong.wanted = nil, "ValueError: want float32[n,3]"
		} else {
			f.refuses(m, with(good, wrong.name, wrong.array), model.ErrInput)
		}
		f.refuses(m, with(good, wrong.name, wrong.array), wrong.kind, wrong.wanted)
	}
	assertRight(f, good, f.run(m, good))
}

func checkIndependentOutputs(f fixture, m model.Model) {
	for _, n := range []int64{2, 20_000} {
		inputs := f.batch(n, 1)
		for _, output := range f.run(m, inputs) {
			require.NoError(f, output.Fill(-1))
		}
		assertRight(f, f.batch(n, 1), f.run(m, inputs))
	}
	small, large := f.batch(2, 1), f.batch(20_000, 1)
	fromSmall, fromLarge := f.run(m, small), f.run(m, large)
	for _, inputs := range []model.Tensors{small, large} {
		require.NoError(f, inputs["x"].Fill(0))
		require.NoError(f, f.run(m, inputs).Close())
		require.NoError(f, inputs.Close())
	}
	require.NoError(f, m.Close())
	assertRight(f, f.batch(2, 1), fromSmall)
	assertRight(f, f.batch(20_000, 1), fromLarge)
	f.refuses(m, f.batch(2, 1), ndarray.ErrClosed, "the model is closed")
}

func checkMemoryLimit(f fixture, m model.Model) {
	const n, outputBytes = 100_000, 2_000_000
	inputs := f.batch(n, 1)
	require.NoError(f, memory.SetLimit(dlpack.CPU(), outputBytes*19/10))
	defer func() { require.NoError(f, memory.SetLimit(dlpack.CPU(), 0)) }()
	before := ndarray.ReadStats().LiveBytes
	first := f.run(m, inputs)
	require.GreaterOrEqual(f, ndarray.ReadStats().LiveBytes-before, int64(outputBytes))
	f.refuses(m, inputs, ndarray.ErrOutOfMemory)
	require.NoError(f, first.Close())
	f.run(m, inputs)
}

func checkContext(f fixture, m model.Model) {
	inputs, cause := f.batch(2, 1), errors.New("the cause")
	ctx, cancel := context.WithCancelCause(f.Context())
	cancel(cause)
	_, err := m.Run(ctx, inputs)
	require.ErrorIs(f, err, context.Canceled)
	require.ErrorIs(f, err, cause)
	assertRight(f, inputs, f.run(m, inputs))
}

func checkCloseDuringRuns(f fixture, m model.Model) {
	var warm, done sync.WaitGroup
	for g := range 8 {
		inputs := f.batch(int64(1+g*g*g*20), float32(g))
		warm.Add(1)
		done.Go(func() {
			ready := sync.OnceFunc(warm.Done)
			defer ready()
			for i := 0; ; i++ {
				outputs, err := m.Run(f.Context(), inputs)
				if err != nil {
					assert.ErrorIs(f, err, ndarray.ErrClosed)
					assert.Greater(f, i, 20)
					return
				}
				assertRight(f, inputs, outputs)
				if assert.NoError(f, outputs.Close()); i == 20 {
					ready()
				}
			}
		})
	}
	warm.Wait()
	done.Go(func() { assert.NoError(f, m.Close()) })
	assert.NoError(f, m.Close())
	done.Wait()
}
