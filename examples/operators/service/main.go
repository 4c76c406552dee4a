// Command service runs the model that ../python/export.py has trained, with no Python:
//
//	service MODEL.onnx INPUTS.npz
//
// The model calls the Go operators of the parent folder, which the next line links in.
package main

//go:generate go tool ndbridge link github.com/ndbridge/ndbridge/examples/operators

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: service MODEL.onnx INPUTS.npz")
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(modelPath, inputsPath string) error {
	m, err := onnx.Open(modelPath)
	if err != nil {
		return err
	}
	defer m.Close()
	inputs, err := ndfile.Load(inputsPath)
	if err != nil {
		return err
	}
	defer inputs.Close()
	outputs, err := m.Run(context.Background(), inputs.Tensors)
	if err != nil {
		return err
	}
	defer outputs.Close()
	losses, err := ndarray.ToSlice[float32](outputs["loss"])
	if err != nil {
		return err
	}
	fmt.Print("Go:")
	for _, loss := range losses {
		fmt.Printf(" %.3f", loss)
	}
	fmt.Println()
	return nil
}
