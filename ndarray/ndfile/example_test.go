package ndfile_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

func ExampleLoad() {
	folder, err := os.MkdirTemp("", "ndfile")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "model.safetensors")

	weight, err := ndarray.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	defer weight.Close()
	err = ndfile.Save(path, &ndfile.File{
		Tensors:  map[string]*ndarray.Array{"weight": weight},
		Metadata: map[string]string{"epoch": "3"},
	})
	if err != nil {
		log.Fatal(err)
	}

	file, err := ndfile.Load(path)
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	values, err := ndarray.Data[float32](file.Tensors["weight"])
	fmt.Println(file.Metadata, values, err)
	// Output: map[epoch:3] [1 2 3 4] <nil>
}

func ExampleRead() {
	a, err := ndarray.FromSlice([]int16{1, 2, 3, 4, 5, 6}, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	defer a.Close()
	var stream bytes.Buffer
	if err := ndfile.Write(&stream, &ndfile.File{Array: a}); err != nil {
		log.Fatal(err)
	}

	file, err := ndfile.Read(&stream)
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	fmt.Println(file.Array.DType(), file.Array.Shape())
	// Output: int16 [2 3]
}
