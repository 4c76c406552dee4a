// Package affine is an operator with a body for the host and one for a GPU. The second launches
// a kernel in CUDA C++ on its caller's stream.
package affine

import (
	"embed"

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

// Transform gives x*scale + shift.
//
//ndbridge:export x=[...] scale=1 shift=0 -> y=[...]
//ndbridge:vmap batch
func Transform(x ndarray.In[float32], scale, shift float32, y ndarray.Out[float32]) {
	out := y.Data()
	for i, value := range x.Data() {
		out[i] = value*scale + shift
	}
}

// TransformCUDA is [Transform] on a GPU. It returns without waiting for the kernel.
//
//ndbridge:cuda Transform
func TransformCUDA(s *cuda.Stream, x cuda.In[float32], scale, shift float32, y cuda.Out[float32]) error {
	return s.Launch(kernel, cuda.GridFor(x.Len()), x, y, x.Len(), scale, shift)
}

// TransformBackward gives the gradient of [Transform].
//
//ndbridge:backward Transform
func TransformBackward(yGrad ndarray.In[float32], scale float32, xGrad ndarray.Out[float32]) {
	Transform(yGrad, scale, 0, xGrad)
}

// TransformBackwardCUDA is [TransformBackward] on a GPU.
//
//ndbridge:cuda TransformBackward
func TransformBackwardCUDA(s *cuda.Stream, yGrad cuda.In[float32], scale float32, xGrad cuda.Out[float32]) error {
	return TransformCUDA(s, yGrad, scale, 0, xGrad)
}

// Apply is [Transform] in place, and only on a GPU. It declares no result, so it is not an operator.
//
//ndbridge:export
func Apply(s *cuda.Stream, x cuda.Out[float32], scale, shift float32) error {
	return s.Launch(kernel, cuda.GridFor(x.Len()), x, x, x.Len(), scale, shift)
}
