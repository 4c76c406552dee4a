package ndarray_test

import (
	"fmt"
	"log"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

func ExampleScope_Detach() {
	s := ndarray.NewScope()
	wide, err := s.Adopt(ndarray.FromSlice([]float64{1, 2, 3}))
	if err != nil {
		log.Fatal(err)
	}
	narrow, err := wide.AsType(dlpack.Float32) // Derived from a member, so it joins s.
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Detach(narrow); err != nil {
		log.Fatal(err)
	}
	defer narrow.Close()
	s.Close()
	fmt.Println(wide.IsClosed(), narrow.IsClosed())
	// Output: true false
}
