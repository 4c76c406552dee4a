// Package bodies has each kind of function that can be called on a GPU.
package bodies

import (
	_ "embed"
	"errors"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

//go:embed bodies.fatbin
var image string

var kernels = map[string]*cuda.Kernel{}

func init() {
	for _, name := range []string{"add_float32", "add_float64", "negate_float32", "negate_bfloat16"} {
		kernels[name] = cuda.NewKernel(image, name)
	}
}

var launches atomic.Int64

// Launches counts those that Go has made, which leaves out a graph's replays.
//
//ndbridge:export
func Launches() int64 { return launches.Load() }

func launch[T ndarray.Element](s *cuda.Stream, name string, a, b any, y cuda.Out[T]) error {
	launches.Add(1)
	return s.Launch(kernels[name+"_"+ndarray.DTypeOf[T]().String()], cuda.GridFor(y.Len()), a, b, y, y.Len())
}

//ndbridge:export a=[n] b=[n] -> y=[n]
func Add[T float32 | float64 | int32](a, b ndarray.In[T], y ndarray.Out[T]) {
	for i := range y.Data() {
		y.Data()[i] = a.Data()[i] + b.Data()[i]
	}
}

//ndbridge:cuda Add
func AddCUDA[T float32 | float64](s *cuda.Stream, a, b cuda.In[T], y cuda.Out[T]) error {
	return launch(s, "add", a, b, y)
}

//ndbridge:export x=[...] -> y=[...]
func Negate[T float32 | float64](x ndarray.In[T], y ndarray.Out[T]) {
	for i, value := range x.Data() {
		y.Data()[i] = -value
	}
}

//ndbridge:cuda Negate
func NegateCUDA[T float32 | ndarray.BFloat16](s *cuda.Stream, x cuda.In[T], y cuda.Out[T]) error {
	return launch(s, "negate", x, x, y)
}

//ndbridge:backward Negate
func NegateBackward[T float32 | float64](yGrad ndarray.In[T], xGrad ndarray.Out[T]) {
	Negate(yGrad, xGrad)
}

//ndbridge:cuda NegateBackward
func NegateBackwardCUDA[T float32 | ndarray.BFloat16](s *cuda.Stream, yGrad cuda.In[T], xGrad cuda.Out[T]) error {
	return NegateCUDA(s, yGrad, xGrad)
}

// Sum runs only on a GPU, and has an argument that stays on the host.
//
//ndbridge:export repeats=[] first=[n] others=[n] -> y=[n]
func Sum(s *cuda.Stream, repeats ndarray.In[int64], first cuda.In[float32], others []cuda.In[float32], y cuda.Out[float32]) error {
	var total any = first
	for range repeats.Data()[0] {
		for _, other := range others {
			if err := launch(s, "add", total, other, y); err != nil {
				return err
			}
			total = y
		}
	}
	return nil
}

//ndbridge:export x=[...] -> y=[...]
func Triple(s *cuda.Stream, x cuda.In[float32], y cuda.Out[float32]) error {
	return cuda.Scratch(s, x.Len(), func(double cuda.Out[float32]) error {
		return errors.Join(launch(s, "add", x, x, double), launch(s, "add", double, x, y))
	})
}

//ndbridge:backward Triple
func TripleBackward(s *cuda.Stream, yGrad cuda.In[float32], xGrad cuda.Out[float32]) error {
	return Triple(s, yGrad, xGrad)
}

// Double works on ndbridge's own stream.
//
//ndbridge:export x=[...] -> y=[...]
func Double(x, y *ndarray.Array) error {
	s, err := cuda.DefaultStream(x.Device())
	if err != nil {
		return err
	}
	return DoubleOn(s, x, y)
}

//ndbridge:backward Double
func DoubleBackward(yGrad, xGrad *ndarray.Array) error { return Double(yGrad, xGrad) }

//ndbridge:export x=readonly
func DoubleOn(s *cuda.Stream, x, y *ndarray.Array) error {
	packed, err := x.Contiguous()
	if err != nil {
		return err
	}
	defer packed.Close()
	n := x.NumElements()
	launches.Add(1)
	return s.Launch(kernels["add_float32"], cuda.GridFor(n), packed, packed, y, n)
}

//ndbridge:export x=[n] -> y=[n] count=[]
//ndbridge:staged
func RunningSum[T float32 | float64](x ndarray.In[T], y ndarray.Out[T], count ndarray.Out[int32]) {
	var sum T
	for i, value := range x.Data() {
		sum += value
		y.Data()[i] = sum
		count.Data()[0]++
	}
}

//ndbridge:backward RunningSum
func RunningSumBackward[T float32 | float64](yGrad ndarray.In[T], xGrad ndarray.Out[T]) {
	var sum T
	for i := len(yGrad.Data()) - 1; i >= 0; i-- {
		sum += yGrad.Data()[i]
		xGrad.Data()[i] = sum
	}
}

//ndbridge:export x=[n] -> y=[n]
func HostOnly(x ndarray.In[float32], y ndarray.Out[float32]) { copy(y.Data(), x.Data()) }

//ndbridge:export x=nil
func Where(s *cuda.Stream, x cuda.In[float32]) (device string, stream uint64) {
	return s.Device().String(), uint64(s.Handle())
}

var kept struct {
	stream *cuda.Stream
	tensor cuda.Out[float32]
}

//ndbridge:export
func Misbehave(s *cuda.Stream, how string, x cuda.In[float32], y cuda.Out[float32]) error {
	switch how {
	case "keep":
		kept.stream, kept.tensor = s, y
	case "use the kept tensor":
		return launch(s, "add", kept.tensor, x, y)
	case "use the kept stream":
		return launch(kept.stream, "add", x, x, y)
	case "use another stream":
		own, _ := cuda.DefaultStream(s.Device())
		return launch(own, "add", x, x, y)
	case "launch in a goroutine, and close":
		done := make(chan error)
		go func() { done <- launch(s, "add", x, x, y) }()
		return errors.Join(<-done, s.Close())
	case "panic":
		panic("on purpose")
	}
	return nil
}
