// Command timer is the Go side of tests/bench/models.py: timer ENGINE MODEL INPUTS THREADS.
// For each count that it reads, it makes that many calls and prints the time of one, in ns.
// With the engine "overload", the last argument is a deadline in ms.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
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
	if os.Args[1] == "overload" {
		overload(os.Args[2], inputs, time.Duration(must(strconv.Atoi(os.Args[4])))*time.Millisecond)
		return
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

// overload has 32 clients call 2 workers, each call with a deadline, for as many milliseconds as it
// reads. It prints that time for each answer.
func overload(function string, inputs model.Tensors, deadline time.Duration) {
	m := must(python.Start(context.Background(), function, python.WithWorkers(2)))
	defer m.Close()
	var milliseconds time.Duration
	must(fmt.Scan(&milliseconds))
	end := time.Now().Add(milliseconds * time.Millisecond)
	var answers atomic.Int64
	var clients sync.WaitGroup
	for range 32 {
		clients.Go(func() {
			for time.Now().Before(end) {
				ctx, cancel := context.WithTimeout(context.Background(), deadline)
				if outputs, err := m.Run(ctx, inputs); err == nil && outputs.Close() == nil && time.Now().Before(end) {
					answers.Add(1)
				}
				cancel()
			}
		})
	}
	clients.Wait()
	fmt.Println(float64(milliseconds*time.Millisecond) / float64(answers.Load()))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
