package ndarray_test

import (
	"encoding/json"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func TestJSONHasTheDTypeShapeAndElements(t *testing.T) {
	type batch struct {
		Columns, Scalar, Empty, Absent *ndarray.Array
		In                             ndarray.In[uint8]
		Out, Zero                      ndarray.Out[float32]
	}
	sent := batch{Columns: keeper(t)(counting(t, 2, 2).Transpose()), Scalar: counting(t), Empty: counting(t, 1<<40, 0)}
	sent.In, _ = ndarray.NewIn([]uint8{1, 255})
	sent.Out, _ = ndarray.NewOut([]float32{0.1}, 1, 1)
	text, err := json.Marshal(sent)
	require.NoError(t, err)
	require.JSONEq(t, `{
		"Columns": {"dtype": "int32", "shape": [2, 2], "data": [0, 2, 1, 3]},
		"Scalar": {"dtype": "int32", "shape": [], "data": [0]},
		"Empty": {"dtype": "int32", "shape": [1099511627776, 0], "data": []},
		"In": {"dtype": "uint8", "shape": [2], "data": [1, 255]},
		"Out": {"dtype": "float32", "shape": [1, 1], "data": [0.1]},
		"Absent": null, "Zero": null}`, string(text))

	var got batch
	require.NoError(t, json.Unmarshal(text, &got))
	again, err := json.Marshal(got)
	require.NoError(t, err)
	require.Equal(t, string(text), string(again))
	require.ErrorIs(t, json.Unmarshal(text, &got), ndarray.ErrReadOnly)
	for _, a := range []*ndarray.Array{got.Columns, got.Scalar, got.Empty} {
		a.Close()
	}
}

func TestAnArrayComesBackFromJSONWithTheSameBits(t *testing.T) {
	ndtest.CheckLeaks(t)
	dtypes := []dlpack.DType{
		dlpack.Bool, dlpack.Int4, dlpack.Int64, dlpack.Uint8, dlpack.Uint64,
		dlpack.Float8E4M3FN, dlpack.Float16, dlpack.BFloat16, dlpack.Float32, dlpack.Float64,
	}
	rapid.Check(t, func(t *rapid.T) {
		sent := keeper(t)(ndarray.Empty(drawShape(t), rapid.SampledFrom(dtypes).Draw(t, "dtype"), dlpack.CPU()))
		require.NoError(t, sent.FillRandom(rapid.Uint64().Draw(t, "seed")))
		text, err := json.Marshal(sent)
		require.NoError(t, err)
		var got *ndarray.Array
		require.NoError(t, json.Unmarshal(text, &got))
		defer got.Close()
		equal, err := ndarray.Equal(sent, got)
		require.NoError(t, err)
		require.True(t, equal)
	})
}

func TestJSONRefusesWhatItWouldLose(t *testing.T) {
	ndtest.CheckLeaks(t)
	keep := keeper(t)
	require.ErrorIs(t, failure(json.Marshal(keep(ndarray.FromSlice([]complex64{1i})))), ndarray.ErrDType)
	require.ErrorIs(t, failure(json.Marshal(keep(ndarray.FromSlice([]float64{math.NaN()})))), ndarray.ErrDType)
	require.ErrorIs(t, failure(json.Marshal(new(ndarray.Array))), ndarray.ErrClosed)
	for text, want := range map[string]error{
		`{}`: ndarray.ErrMalformed,
		`{"dtype": "int8", "shape": [1], "data": [null]}`: ndarray.ErrMalformed,
		`[1]`: ndarray.ErrMalformed,
		`{"dtype": "int8", "shape": [1], "data": [0.5]}`:          ndarray.ErrMalformed,
		`{"dtype": "int8", "shape": [1], "data": [128]}`:          ndarray.ErrDType,
		`{"dtype": "float16", "shape": [1], "data": [1e6]}`:       ndarray.ErrDType,
		`{"dtype": "text", "shape": [1], "data": [1]}`:            ndarray.ErrDType,
		`{"dtype": "int8", "shape": [], "data": [1, 2]}`:          ndarray.ErrShape,
		`{"dtype": "int8", "shape": [1000000000000], "data": []}`: ndarray.ErrShape,
	} {
		require.ErrorIs(t, json.Unmarshal([]byte(text), new(ndarray.Array)), want, text)
	}
	require.ErrorIs(t, json.Unmarshal([]byte(`{"dtype": "int8", "shape": [], "data": [1]}`), new(ndarray.In[bool])), ndarray.ErrDType)
}

func TestADecoderThatFailsLeaksNothing(t *testing.T) {
	ndtest.CheckLeaks(t)
	const good = `{"dtype":"float32","shape":[2,2],"data":[1,2,3,4]}`
	type request struct {
		X     *ndarray.Array
		List  []*ndarray.Array
		Named map[string]*ndarray.Array
		Count int
	}
	before := ndarray.ReadStats()
	for _, text := range []string{
		`{"X": @, "Count": "many"}`,
		`{"X": @, "X": @}`,
		`{"List": [@, @, {"dtype": "int8", "shape": [1], "data": [128]}]}`,
		`{"Named": {"a": @, "a": @, "b": 1}}`,
		`{"X": @, "X": null, "Unknown": 1}`,
	} {
		decoder := json.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "@", good)))
		decoder.DisallowUnknownFields()
		require.Error(t, decoder.Decode(new(request)), text)
	}
	after := ndarray.ReadStats()
	require.Equal(t, []int64{before.LiveBytes, before.LiveBuffers}, []int64{after.LiveBytes, after.LiveBuffers})

	var a *ndarray.Array
	require.NoError(t, json.Unmarshal([]byte(good), &a))
	runtime.GC()
	require.True(t, a.IsAligned(64))
	require.Equal(t, "float32[2,2] on cpu [[1 2] [3 4]]", a.String())
}
