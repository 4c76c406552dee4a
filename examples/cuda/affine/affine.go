// Package affine is a GPU operator: it launches its own kernel from Go, on any library's CUDA tensor.
package affine

import (
	"embed"
	"fmt"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

// The pattern also matches before the first build has made affine.fatbin, so that go vet works.
//
//go:embed affine.*
var files embed.FS

var (
	image, _ = files.ReadFile("affine.fatbin") // Without it, a launch fails.
	kernel   = cuda.NewKernel(image, "affine")
)

// Transform gives x*scale + shift, and returns without waiting for the GPU.
// The kernel runs after the caller's earlier work, and before its later work.
//
//ndbridge:export x=[...] scale=1 shift=0 -> y=[...]
func Transform(x *ndarray.Array, scale, shift float32, y *ndarray.Array) error {
	if x.DType() != dlpack.Float32 {
		return fmt.Errorf("%w: want float32, got %v", ndarray.ErrDType, x.DType())
	}
	stream, err := cuda.DefaultStream(x.Device())
	if err != nil {
		return err
	}
	packed, err := x.Contiguous() // The gradient of a sum, for one, has strides of 0.
	if err != nil {
		return err
	}
	defer packed.Close()
	n := x.NumElements()
	return stream.Launch(kernel, cuda.GridFor(n), packed, y, n, scale, shift)
}

// TransformBackward gives the gradient of [Transform].
//
//ndbridge:backward Transform
func TransformBackward(yGrad *ndarray.Array, scale float32, xGrad *ndarray.Array) error {
	return Transform(yGrad, scale, 0, xGrad)
}

// Apply is [Transform] in place. It declares no result, so it is not an operator.
//
//ndbridge:export
func Apply(x *ndarray.Array, scale, shift float32) error {
	switch {
	case !x.IsContiguous():
		return fmt.Errorf("%w: want a contiguous tensor, got strides %v", ndarray.ErrShape, x.Strides())
	case x.IsReadOnly():
		return ndarray.ErrReadOnly
	}
	return Transform(x, scale, shift, x)
}
