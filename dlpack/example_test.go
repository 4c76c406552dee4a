package dlpack_test

import (
	"fmt"

	"github.com/ndbridge/ndbridge/dlpack"
)

func ExampleParseDType() {
	dtype, _ := dlpack.ParseDType("bfloat16")
	fmt.Println(dtype == dlpack.BFloat16, dtype.Bits())
	// Output: true 16
}

func ExampleTensor_NumBytes() {
	t := dlpack.Tensor{DType: dlpack.Int4, Shape: []int64{3, 3}}
	fmt.Println(t.NumBytes())
	t.Padded = true
	fmt.Println(t.NumBytes())
	// Output:
	// 5
	// 9
}
