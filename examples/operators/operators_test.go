package operators

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/ndarray"
)

func in[T Float](t testing.TB, data []T, shape ...int64) ndarray.In[T] {
	tensor, err := ndarray.NewIn(data, shape...)
	require.NoError(t, err)
	return tensor
}

func out[T Float](t testing.TB, data []T, shape ...int64) ndarray.Out[T] {
	tensor, err := ndarray.NewOut(data, shape...)
	require.NoError(t, err)
	return tensor
}

// In Go, a declared result is an argument like any other.
func TestRMSNorm(t *testing.T) {
	y := make([]float64, 4)
	RMSNorm(in(t, []float64{1, 7, -2, 2}, 2, 2), in(t, []float64{5, 10}, 2), 0, out(t, y, 2, 2))
	require.InDeltaSlice(t, []float64{1, 14, -5, 10}, y, 1e-12)
}

// Every alignment of two constant sequences costs nothing, so the loss counts them.
func TestSoftDTWCountsMoreAlignmentsThanAFloatHolds(t *testing.T) {
	const n = 500
	zeros, loss := in(t, make([]float64, n), 1, n, 1), []float64{0}
	require.NoError(t, SoftDTW(zeros, zeros, 1, out(t, loss, 1), out(t, make([]float64, n*n*3*lanes))))
	// The central Delannoy numbers approach this.
	want := (n-1)*math.Log(3+2*math.Sqrt2) - math.Log(math.Pi*(3*math.Sqrt2-4)*(n-1)*4)/2
	require.InDelta(t, -want, loss[0], 1e-3)
}

func normal[T Float](seed uint64, count int64) []T {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]T, count)
	for i := range values {
		values[i] = T(float32(random.NormFloat64()))
	}
	return values
}

// rmsNormPasses returns a function that runs both passes, and gives all that they write.
func rmsNormPasses[T Float](t testing.TB, rows, d int64) func() [][]T {
	x, weight, seed := in(t, normal[T](1, rows*d), rows, d), in(t, normal[T](2, d)), in(t, normal[T](3, rows*d), rows, d)
	y, dx, dWeight := out(t, make([]T, rows*d)), out(t, make([]T, rows*d)), out(t, make([]T, d))
	return func() [][]T {
		RMSNorm(x, weight, 0.1, y)
		RMSNormBackward(x, weight, seed, 0.1, dx, dWeight)
		return [][]T{y.Data(), dx.Data(), dWeight.Data()}
	}
}

func softDTWPasses[T Float](t testing.TB, b, n, m, d int64, gamma float64) func() [][]T {
	x, y, seed := in(t, normal[T](1, b*n*d), b, n, d), in(t, normal[T](2, b*m*d), b, m, d), in(t, normal[T](3, b))
	loss, dx, dy := out(t, make([]T, b)), out(t, make([]T, b*n*d)), out(t, make([]T, b*m*d))
	shares := make([]T, (b+7)/8*n*m*3*lanes)
	return func() [][]T {
		require.NoError(t, SoftDTW(x, y, gamma, loss, out(t, shares)))
		SoftDTWBackward(x, y, in(t, shares), seed, dx, dy)
		return [][]T{loss.Data(), dx.Data(), dy.Data()}
	}
}

// With GOEXPERIMENT=simd, this holds the vector kernels to their twins.
func TestFloat32AgreesWithFloat64(t *testing.T) {
	agree := func(got [][]float32, want [][]float64) {
		for i := range want {
			for j, value := range want[i] {
				require.InDelta(t, value, got[i][j], 1e-3*(1+math.Abs(value)))
			}
		}
	}
	random := rand.New(rand.NewPCG(0, 0))
	for range 50 {
		b, n, m, d := random.Int64N(20), 1+random.Int64N(12), 1+random.Int64N(12), 1+random.Int64N(80)
		agree(rmsNormPasses[float32](t, b, d)(), rmsNormPasses[float64](t, b, d)())
		gamma := []float64{0.1, 1, 10}[random.IntN(3)]
		agree(softDTWPasses[float32](t, b, n, m, d%5, gamma)(), softDTWPasses[float64](t, b, n, m, d%5, gamma)())
	}
}

func TestSoftDTWPassesOnANaN(t *testing.T) {
	x, loss := []float32{1, float32(math.NaN()), 2}, []float32{0}
	require.NoError(t, SoftDTW(in(t, x, 1, 3, 1), in(t, make([]float32, 3), 1, 3, 1), 1, out(t, loss), out(t, make([]float32, 27*lanes))))
	require.True(t, math.IsNaN(float64(loss[0])))
}

func BenchmarkRMSNorm(b *testing.B) {
	passes := rmsNormPasses[float32](b, 2048, 1024)
	for b.Loop() {
		passes()
	}
}

func BenchmarkSoftDTW(b *testing.B) {
	passes := softDTWPasses[float32](b, 16, 32, 32, 8, 1)
	for b.Loop() {
		passes()
	}
}
