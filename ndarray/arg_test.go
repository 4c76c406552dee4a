package ndarray_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/ndarray"
)

func TestInAndOutLendTheSlice(t *testing.T) {
	data := []int32{1, 2, 3, 4, 5, 6}
	in, err := ndarray.NewIn(data, 2, 3)
	require.NoError(t, err)
	out, err := ndarray.NewOut(data)
	require.NoError(t, err)
	require.Equal(t, !checked.On, &data[0] == &in.Data()[0])
	require.Same(t, &data[0], &out.Data()[0])
	in.Shape()[0] = 9
	require.Equal(t, []int64{2, 3}, in.Shape())
	require.Equal(t, []int64{6}, out.Shape())

	read, err := in.Share()
	require.NoError(t, err)
	defer read.Close()
	written, err := out.Share()
	require.NoError(t, err)
	defer written.Close()
	require.ErrorIs(t, read.Fill(0), ndarray.ErrReadOnly)
	require.NoError(t, written.Fill(7))
	require.EqualValues(t, 7, data[5])
}

func TestBadInIsRefused(t *testing.T) {
	_, err := ndarray.NewIn([]float32{1, 2, 3}, 2, 2)
	require.ErrorIs(t, err, ndarray.ErrShape)
	_, err = ndarray.In[float32]{}.Share()
	require.ErrorIs(t, err, ndarray.ErrClosed)
}

func TestTheShapeOfAScalarGivesAScalar(t *testing.T) {
	keep, data := keeper(t), []int32{7}
	scalar := counting(t)
	tensor, err := scalar.Tensor()
	require.NoError(t, err)
	in, err := ndarray.NewIn(data, scalar.Shape()...)
	require.NoError(t, err)
	out, err := ndarray.NewOut(data, in.Shape()...)
	require.NoError(t, err)
	for _, a := range []*ndarray.Array{
		keep(in.Share()), keep(out.Share()), keep(ndarray.FromSlice(data, out.Shape()...)),
		keep(ndarray.FromSlice(data, tensor.Shape...)), keep(counting(t, 1).Reshape(scalar.Shape()...)),
	} {
		require.Empty(t, a.Shape())
	}
	require.Equal(t, []int64{1}, keep(ndarray.FromSlice(data)).Shape())
	require.Equal(t, []int64{2}, keep(ndarray.FromSlice([]int32{1, 2}, []int64{}...)).Shape())
}
