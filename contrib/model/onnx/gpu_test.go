//go:build gpu

// These tests need onnxruntime-gpu, and a GPU or the simulator: see tests/models/models.mk.
package onnx_test

import (
	_ "embed"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
	"github.com/ndbridge/ndbridge/tests/cuda/sim"
)

// moves only copies, since the simulator runs no kernel of ONNX Runtime's. It is this, by onnx.parser:
//
//	<ir_version: 9, opset_import: ["" : 19]>
//	moves (float[n, 4] x, int64[2] shape) => (float[n, 4] x, float[n, 4] same, float[?, ?] wide)
//	{ same = Identity(x) wide = Reshape(x, shape) }
//
//go:embed testdata/moves.onnx
var moves []byte

// both is this, with the same header:
//
//	both (float[?] a, float[?] b) => (float[?] b, float[?] c, float[?] d) { c = Identity(a) d = Identity(b) }
//
//go:embed testdata/both.onnx
var both []byte

var gpu = dlpack.CUDA(0)

type fixture struct {
	*testing.T
	model.Model
	scope *ndarray.Scope
}

func newFixture(t *testing.T) fixture {
	before := ndarray.ReadStats().LiveBuffers
	m, err := onnx.OpenBytes(moves, onnx.WithDevice(gpu))
	require.NoError(t, err)
	f := fixture{t, m, ndarray.NewScope()}
	t.Cleanup(func() {
		require.NoError(t, f.scope.Close())
		require.NoError(t, m.Close())
		require.NoError(t, cuda.Trim())
		require.Equal(t, before, ndarray.ReadStats().LiveBuffers)
		if !sim.IsReal() {
			require.Empty(t, sim.Finish())
		}
	})
	return f
}

func (f fixture) own(a *ndarray.Array, err error) *ndarray.Array {
	f.Helper()
	a, err = f.scope.Adopt(a, err)
	require.NoError(f, err)
	return a
}

func (f fixture) run(x, shape *ndarray.Array) model.Tensors {
	f.Helper()
	outputs, err := f.Model.Run(f.Context(), model.Tensors{"x": x, "shape": shape})
	require.NoError(f, err)
	for _, a := range outputs {
		require.Equal(f, gpu, f.own(a, nil).Device())
	}
	return outputs
}

func (f fixture) elements(a *ndarray.Array) []float32 {
	elements, err := ndarray.ToSlice[float32](f.own(a.To(dlpack.CPU())))
	assert.NoError(f, err)
	return elements
}

var eight = []float32{1, 2, 3, 4, 5, 6, 7, 8}

func TestGPURunsInOrderWithNoWait(t *testing.T) {
	f := newFixture(t)
	shape, x := f.own(ndarray.FromSlice([]int64{1, -1})), f.own(ndarray.Empty([]int64{2, 4}, dlpack.Float32, gpu))
	f.run(x, shape) // The first run allocates, for which the driver may wait.
	require.NoError(t, x.Fill(7))
	outputs := f.run(f.run(x, shape)["same"], shape)
	require.NoError(t, x.Fill(9))
	if !sim.IsReal() { // Its work runs only when something waits for it.
		require.GreaterOrEqual(t, sim.Count("queued"), 6)
	}
	require.NoError(t, f.Close())
	require.Equal(t, []int64{1, 8}, outputs["wide"].Shape())
	for _, a := range outputs {
		require.Equal(t, []float32{7, 7, 7, 7, 7, 7, 7, 7}, f.elements(a))
	}
}

func TestGPUTakesInputsFromAnywhere(t *testing.T) {
	f := newFixture(t)
	host, shape := f.own(ndarray.FromSlice(eight, 2, 4)), f.own(ndarray.FromSlice([]int64{4, 2}))
	columns := f.own(f.own(f.own(host.Transpose()).Contiguous()).To(gpu))
	for _, x := range []*ndarray.Array{host, f.own(host.To(cuda.Pinned())), f.own(host.To(gpu)), f.own(columns.Transpose())} {
		// ONNX Runtime wants a shape on the host, and this one's copy is still queued.
		outputs := f.run(x, f.own(f.own(shape.To(gpu)).Clone()))
		require.Equal(t, []int64{4, 2}, outputs["wide"].Shape())
		require.NoError(t, outputs["x"].Fill(0))
		require.Equal(t, eight, f.elements(outputs["wide"]))
		require.Equal(t, eight, f.elements(x))
	}
	empty := f.own(ndarray.Empty([]int64{0, 4}, dlpack.Float32, gpu))
	require.Equal(t, []int64{0, 4}, f.run(empty, f.own(ndarray.FromSlice([]int64{0, 4})))["wide"].Shape())
	_, err := f.Model.Run(t.Context(), model.Tensors{"x": host, "shape": f.own(ndarray.FromSlice([]int64{3, 3}))})
	require.ErrorIs(t, err, model.ErrFailed)
}

func TestGPUReturnsAnInputThatOverlapsAnother(t *testing.T) {
	f := newFixture(t)
	m, err := onnx.OpenBytes(both, onnx.WithDevice(gpu))
	require.NoError(t, err)
	defer m.Close()
	whole := f.own(f.own(ndarray.FromSlice(eight)).To(gpu))
	outputs, err := m.Run(t.Context(), model.Tensors{"a": f.own(whole.Slice(0, 0, 4, 1)), "b": whole})
	require.NoError(t, err)
	defer outputs.Close()
	require.NoError(t, whole.Fill(0))
	require.Equal(t, eight, f.elements(outputs["b"]))
}

func TestGPUServesManyGoroutines(t *testing.T) {
	f := newFixture(t)
	shape := f.own(ndarray.FromSlice([]int64{1, -1}))
	var group sync.WaitGroup
	for g := range 4 {
		x := f.own(ndarray.Empty([]int64{1000, 4}, dlpack.Float32, gpu))
		group.Go(func() {
			for i := range 25 {
				assert.NoError(t, x.Fill(100*g+i))
				outputs, err := f.Model.Run(t.Context(), model.Tensors{"x": x, "shape": shape})
				if assert.NoError(t, err) && i%3 == 0 {
					assert.EqualValues(t, 100*g+i, f.elements(outputs["wide"])[3999])
				}
				assert.NoError(t, outputs.Close())
			}
		})
	}
	group.Wait()
}
