// Command cases runs the model.onnx in each folder of a folder on its in.safetensors. It writes
// out.safetensors there, or else the error as error.txt.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

func main() {
	cases, err := os.ReadDir(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range cases {
		folder := filepath.Join(os.Args[1], entry.Name())
		if failure := run(folder); failure != nil {
			if err := os.WriteFile(folder+"/error.txt", []byte(failure.Error()), 0o600); err != nil {
				log.Fatal(err)
			}
		}
	}
	fmt.Println(ndarray.ReadStats().LiveBuffers, "live buffers")
}

func run(folder string) error {
	m, err := onnx.Open(folder+"/model.onnx", onnx.WithThreads(1))
	if err != nil {
		return err
	}
	defer m.Close()
	inputs, err := ndfile.Load(folder + "/in.safetensors")
	if err != nil {
		return err
	}
	defer inputs.Close()
	outputs, err := m.Run(context.Background(), inputs.Tensors)
	if err != nil {
		return err
	}
	defer outputs.Close()
	return ndfile.Save(folder+"/out.safetensors", &ndfile.File{Tensors: outputs})
}
