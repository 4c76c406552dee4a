//go:build cgo

package ndarray_test

import (
	"fmt"

	"github.com/ndbridge/ndbridge/ndarray"
)

func ExampleArray_ToDLPackVersioned() {
	a, _ := ndarray.FromSlice([]float32{1, 2, 3})
	m, _ := a.ToDLPackVersioned()
	a.Close() // The export has a reference of its own.

	// Any library can take m. Here it comes home.
	back, _ := ndarray.FromDLPackVersioned(m, ndarray.RequireContiguous())
	defer back.Close()
	fmt.Println(back, back.BufferID() == a.BufferID())
	// Output: float32[3] on cpu [1 2 3] true
}
