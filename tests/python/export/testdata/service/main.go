// Command service runs a model from several goroutines: service MODEL INPUTS OUTPUTS.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	m, err := onnx.Open(os.Args[1])
	check(err)
	inputs, err := ndfile.Load(os.Args[2])
	check(err)
	run := func() model.Tensors {
		outputs, err := m.Run(context.Background(), inputs.Tensors)
		check(err)
		return outputs
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 20 {
				run().Close()
			}
		})
	}
	group.Wait()
	outputs := run()
	check(m.Close())
	check(ndfile.Save(os.Args[3], &ndfile.File{Tensors: outputs}))
	outputs.Close()
	inputs.Close()
	fmt.Println(ndarray.ReadStats().LiveBuffers, "live buffers")
}
