// Command load is the Go side of tests/bench/serving.py. Its clients call MiniLM back to back,
// and it prints the requests a second, and the median and the 99th percentile of latency in ns.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/contrib/model/serve"
	"github.com/ndbridge/ndbridge/ndarray"
)

var (
	path    = flag.String("model", "", "MiniLM's .onnx file")
	way     = flag.String("way", "serve", "serve, plain for Run without it, or peer for onnxruntime_go")
	clients = flag.Int("clients", 32, "the callers at a time")
	threads = flag.Int("threads", 1, "for one run, or 0 for ONNX Runtime's default")
	long    = flag.Float64("long", 0, "the share of texts that are long")
	seed    = flag.Uint64("seed", 0, "for the texts")
	limit   = flag.Duration("time", 3*time.Second, "how long to go on")
)

var names = []string{"input_ids", "attention_mask", "token_type_ids"}

const output = "last_hidden_state"

func main() {
	flag.Parse()
	call := ours
	if *way == "peer" {
		call = peer
	}
	run := call()
	measure(run, *limit/4)
	start := time.Now()
	times := measure(run, *limit)
	slices.Sort(times)
	fmt.Println(float64(len(times))/time.Since(start).Seconds(), int64(times[len(times)/2]), int64(times[len(times)*99/100]))
}

func measure(run func([3][]int64), limit time.Duration) []time.Duration {
	times := make([][]time.Duration, *clients)
	end := time.Now().Add(limit)
	var all sync.WaitGroup
	for i := range times {
		all.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			for time.Now().Before(end) {
				inputs, start := text(random), time.Now()
				run(inputs)
				times[i] = append(times[i], time.Since(start))
			}
		})
	}
	all.Wait()
	return slices.Concat(times...)
}

// text returns the inputs for a query of 6 to 16 tokens, or a passage of 64 to 192.
func text(random *rand.Rand) [3][]int64 {
	ids := make([]int64, 6+random.IntN(11))
	if random.Float64() < *long {
		ids = make([]int64, 64+random.IntN(129))
	}
	for i := range ids {
		ids[i] = 1000 + random.Int64N(29000)
	}
	return [3][]int64{ids, slices.Repeat([]int64{1}, len(ids)), make([]int64, len(ids))}
}

func ours() func([3][]int64) {
	m := must(onnx.Open(*path, onnx.WithThreads(*threads)))
	if *way == "serve" {
		options := []serve.Option{serve.WithBatching(32), serve.WithUnpadding(output, 1, names[0])}
		for _, name := range names {
			options = append(options, serve.WithPadding(name, 1, 0))
		}
		m = serve.New(m, options...)
	}
	return func(values [3][]int64) {
		inputs := model.Tensors{}
		defer inputs.Close()
		for i, name := range names {
			inputs[name] = must(ndarray.FromSlice(values[i], 1, int64(len(values[i]))))
		}
		must(m.Run(context.Background(), inputs)).Close()
	}
}

func peer() func([3][]int64) {
	ort.SetSharedLibraryPath(os.Getenv("NDBRIDGE_ONNXRUNTIME"))
	must(0, ort.InitializeEnvironment())
	options := must(ort.NewSessionOptions())
	must(0, options.SetIntraOpNumThreads(*threads))
	session := must(ort.NewDynamicAdvancedSession(*path, names, []string{output}, options))
	return func(values [3][]int64) {
		var inputs []ort.Value
		for _, value := range values {
			inputs = append(inputs, must(ort.NewTensor(ort.NewShape(1, int64(len(value))), value)))
		}
		outputs := []ort.Value{nil}
		must(0, session.Run(inputs, outputs))
		for _, value := range append(inputs, outputs...) {
			must(0, value.Destroy())
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
