// Command timer is the Go side of tests/bench/models.py: timer ENGINE MODEL INPUTS THREADS.
// For each count that it reads, it makes that many calls and prints the time of one, in ns.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/contrib/model/python"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

func main() {
	inputs := model.Tensors{}
	for name, a := range must(ndfile.Load(os.Args[3])).Tensors {
		inputs[name] = must(a.Clone())
	}
	call := caller(os.Args[1], os.Args[2], inputs, must(strconv.Atoi(os.Args[4])))
	for {
		var count int
		if _, err := fmt.Scan(&count); err != nil {
			return
		}
		start := time.Now()
		for range count {
			call()
		}
		fmt.Println(float64(time.Since(start)) / float64(count))
	}
}

func caller(engine, target string, inputs model.Tensors, threads int) func() {
	ctx := context.Background()
	var m model.Model
	switch engine {
	case "onnx":
		m = must(onnx.Open(target, onnx.WithThreads(threads)))
	case "aoti":
		m = must(aoti.Open(target))
	case "python":
		m = must(python.Start(ctx, target))
	}
	return func() { _ = must(m.Run(ctx, inputs)).Close() }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
