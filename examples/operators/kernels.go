// Package operators holds layers that are written in Go, and trained in PyTorch or JAX.
//
// Their inner loops are in kernels_portable.go. If the package is built with GOEXPERIMENT=simd,
// and the CPU has AVX2, the twins in kernels_amd64.go serve float32.
package operators

// Float is what the layers compute in.
type Float interface{ float32 | float64 }

// kernels are the inner loops. Each is described at its portable version.
type kernels[T Float] struct {
	normalize     func(y, x, weight []T, eps float64)
	normalizeBack func(dx, dWeight, x, weight, dy []T, eps float64)
	align         func(r *tableRow[T], gamma T)
	alignBack     func(r *tableRow[T], dx, dy []T)
}

var kernels32, kernels64 = portable[float32](), portable[float64]()

func kernelsFor[T Float]() *kernels[T] {
	if k, ok := any(kernels32).(*kernels[T]); ok {
		return k
	}
	return any(kernels64).(*kernels[T])
}

// part returns the i-th run of size elements.
func part[T any](all []T, i, size int) []T { return all[i*size:][:size] }
