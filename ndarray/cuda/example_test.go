//go:build cgo

package cuda_test

import (
	"fmt"
	"log"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

// An array goes to a GPU, is transposed there, and comes back.
func Example() {
	scope := ndarray.NewScope()
	defer scope.Close()
	here, err := scope.Adopt(ndarray.FromSlice([]float32{1, 2, 3, 4}, 2, 2))
	if err != nil {
		log.Fatal(err)
	}
	there, err := here.To(dlpack.CUDA(0))
	if err != nil {
		log.Fatal(err)
	}
	columns, err := there.Transpose()
	if err != nil {
		log.Fatal(err)
	}
	back, err := columns.To(dlpack.CPU())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ndarray.Data[float32](back))
	// Output: [1 3 2 4] <nil>
}

// A download to pinned memory runs in the background.
func ExampleStream_Copy() {
	stream, err := cuda.NewStream(dlpack.CUDA(0))
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()
	src, err := ndarray.Zeros([]int64{3}, dlpack.Int32, stream.Device())
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()
	dst, err := ndarray.Empty(src.Shape(), src.DType(), cuda.Pinned())
	if err != nil {
		log.Fatal(err)
	}
	defer dst.Close()

	if err := stream.Copy(dst, src); err != nil {
		log.Fatal(err)
	}
	fmt.Println(ndarray.Data[int32](dst)) // This waits for the copy.
	// Output: [0 0 0] <nil>
}
