// Package misuse makes the mistakes that the checked mode finds, and does what it must allow.
package misuse

import (
	"context"
	"iter"

	"github.com/ndbridge/ndbridge/ndarray"
)

var (
	slice []float32
	array *ndarray.Array
)

//ndbridge:export
func KeepIn(x ndarray.In[float32]) { slice = x.Data() }

//ndbridge:export
func KeepOut(x ndarray.Out[float32]) { slice = x.Data() }

//ndbridge:export
func KeepArray(x *ndarray.Array) (err error) {
	slice, err = ndarray.Data[float32](x)
	return err
}

//ndbridge:export
func KeepResult() (result *ndarray.Array, err error) {
	result, slice, err = ndarray.Make[float32](4)
	return result, err
}

//ndbridge:export
func ReadKept() float32 { return slice[0] }

//ndbridge:export
func ReadKeptOnAGoroutine() float32 {
	value := make(chan float32)
	go func() { value <- slice[0] }()
	return <-value
}

//ndbridge:export
func WriteIn(x ndarray.In[float32]) { x.Data()[0] = 9 }

//ndbridge:export
func WriteInOnWorkers(_ context.Context, x ndarray.In[float32]) {
	data := x.Data()
	ndarray.ParallelFor(len(data), 1, func(start, _ int) { data[start] = 9 })
}

//ndbridge:export x=readonly
func WriteReadOnly(x *ndarray.Array) error {
	data, err := ndarray.Data[float32](x)
	if err == nil {
		data[0] = 9
	}
	return err
}

// ShareOut keeps x and its slice, as it may.
//
//ndbridge:export
func ShareOut(x ndarray.Out[float32]) (err error) {
	slice = x.Data()
	array, err = x.Share()
	return err
}

//ndbridge:export
func FillShared(value float32) error { return array.Fill(value) }

//ndbridge:export
func CloseShared() { array.Close() }

// FillTail fills all but the first row of x, and returns a view of that.
//
//ndbridge:export
func FillTail(x *ndarray.Array, value float32) (*ndarray.Array, error) {
	tail, err := x.Slice(0, 1, x.Shape()[0], 1)
	if err != nil {
		return nil, err
	}
	return tail, tail.Fill(value)
}

// Doubles sets y to twice x before each item, and before it calls visit.
//
//ndbridge:export
func Doubles(x ndarray.In[float32], y ndarray.Out[float32], visit func()) iter.Seq[float32] {
	from, to := x.Data(), y.Data()
	return func(yield func(float32) bool) {
		for {
			to[0] = 2 * from[0]
			visit()
			if to[0] = 2 * from[0]; !yield(to[1]) {
				return
			}
		}
	}
}
