package ndarray_test

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

func ExampleFromSlice() {
	values := []int32{1, 2, 3, 4, 5, 6}
	a, _ := ndarray.FromSlice(values, 2, 3)
	defer a.Close()
	values[0] = 9
	fmt.Println(a)
	// Output: int32[2,3] on cpu [[9 2 3] [4 5 6]]
}

func ExampleData() {
	a, _ := ndarray.Zeros([]int64{4}, dlpack.Float32, dlpack.CPU())
	defer a.Close()
	data, _ := ndarray.Data[float32](a)
	data[1] = 0.5
	_, err := ndarray.Data[float64](a)
	fmt.Println(a, errors.Is(err, ndarray.ErrDType))
	// Output: float32[4] on cpu [0 0.5 0 0] true
}

func ExampleArray_Slice() {
	a, _ := ndarray.FromSlice([]int8{0, 1, 2, 3, 4})
	backwards, _ := a.Slice(0, 4, -1, -2)
	defer backwards.Close()
	a.Close() // The view has a reference of its own.
	fmt.Println(backwards)
	// Output: int8[3] on cpu [4 2 0]
}

func ExampleCopy() {
	s := ndarray.NewScope()
	defer s.Close()
	pixels, _ := s.Adopt(ndarray.FromSlice([]uint8{1, 2, 3, 4, 5, 6}, 2, 3))
	channelsFirst, _ := pixels.Transpose()
	planes, _ := s.Empty([]int64{3, 2}, dlpack.BFloat16, dlpack.CPU())
	fmt.Println(ndarray.Copy(planes, channelsFirst), planes)
	// Output: <nil> bfloat16[3,2] on cpu [[1 4] [2 5] [3 6]]
}

// frame lends a camera's buffer, whose rows are padded to 4 bytes.
type frame struct{ pixels []byte }

func (f frame) AllocData(t *dlpack.Tensor) error {
	t.Data, t.Strides = unsafe.Pointer(&f.pixels[0]), []int64{4, 1}
	return nil
}

func (frame) FreeData(*dlpack.Tensor) { fmt.Println("back to the camera") }

func ExampleFromNDAlloc() {
	a, _ := ndarray.FromNDAlloc(frame{[]byte{1, 2, 3, 0, 4, 5, 6, 0}}, []int64{2, 3}, dlpack.Uint8, dlpack.CPU())
	defer a.Close()
	fmt.Println(a)
	// Output:
	// uint8[2,3] on cpu [[1 2 3] [4 5 6]]
	// back to the camera
}

func ExampleArray_Reshape() {
	a, _ := ndarray.FromSlice([]int8{1, 2, 3, 4, 5, 6})
	defer a.Close()
	rows, _ := a.Reshape(-1, 2)
	defer rows.Close()
	fmt.Println(rows)
	// Output: int8[3,2] on cpu [[1 2] [3 4] [5 6]]
}

func ExampleNewIn() {
	double := func(x ndarray.In[float32], y ndarray.Out[float32]) {
		for i, value := range x.Data() {
			y.Data()[i] = 2 * value
		}
	}
	x, _ := ndarray.NewIn([]float32{1, 2, 3})
	y, _ := ndarray.NewOut(make([]float32, 3))
	double(x, y)
	fmt.Println(y.Data())
	// Output: [2 4 6]
}
