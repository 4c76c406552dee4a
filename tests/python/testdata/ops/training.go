package ops

import (
	"math"
	"math/cmplx"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/ndarray"
)

var calls atomic.Int64

// Calls returns how often Cube, LogSums and Center have run since the last time.
//
//ndbridge:export
func Calls() int64 { return calls.Swap(0) }

// Cube has a second derivative, and its elements are independent.
//
//ndbridge:export x=[...] k=1.0 -> y=[...]
//ndbridge:overwrites y
//ndbridge:vmap batch
func Cube[T Float](x ndarray.In[T], k float64, y ndarray.Out[T]) {
	calls.Add(1)
	for i, v := range x.Data() {
		y.Data()[i] = T(k) * v * v * v
	}
}

// CubeBackward is the gradient of Cube, and an operator of its own.
//
//ndbridge:export x=[all...] yGrad=[all...] -> xGrad=[all...]
//ndbridge:backward Cube
//ndbridge:overwrites xGrad
func CubeBackward[T Float](x, yGrad ndarray.In[T], k float64, xGrad ndarray.Out[T]) {
	for i, v := range x.Data() {
		xGrad.Data()[i] = 3 * T(k) * v * v * yGrad.Data()[i]
	}
}

// CubeSecond is the gradient of CubeBackward.
//
//ndbridge:backward CubeBackward
func CubeSecond[T Float](x, yGrad, xGradGrad ndarray.In[T], k float64, xGrad, yGradGrad ndarray.Out[T]) {
	for i, v := range x.Data() {
		xGrad.Data()[i] = 6 * T(k) * v * yGrad.Data()[i] * xGradGrad.Data()[i]
		yGradGrad.Data()[i] = 3 * T(k) * v * v * xGradGrad.Data()[i]
	}
}

// LogSumExp saves its result, which would be useless if it were rounded to bfloat16.
//
//ndbridge:export x=[n] -> y=[]
func LogSumExp[T Float](x ndarray.In[T], y ndarray.Out[T]) {
	var sum float64
	for _, v := range x.Data() {
		sum += math.Exp(float64(v))
	}
	y.Data()[0] = T(math.Log(sum))
}

// LogSumExpBackward is the gradient of LogSumExp.
//
//ndbridge:backward LogSumExp
func LogSumExpBackward[T Float](x, y, yGrad ndarray.In[T], xGrad ndarray.Out[T]) {
	for i, v := range x.Data() {
		xGrad.Data()[i] = yGrad.Data()[0] * T(math.Exp(float64(v-y.Data()[0])))
	}
}

// LogSums is LogSumExp for each row. It keeps their sums for its backward function alone.
//
//ndbridge:export x=[...,d] -> sums=[...] y=[...]
//ndbridge:saved sums
func LogSums[T Float](x ndarray.In[T], sums, y ndarray.Out[T]) {
	calls.Add(1)
	for i, v := range x.Data() {
		sums.Data()[i*len(sums.Data())/len(x.Data())] += T(math.Exp(float64(v)))
	}
	for row, sum := range sums.Data() {
		y.Data()[row] = T(math.Log(float64(sum)))
	}
}

// LogSumsBackward is the gradient of LogSums.
//
//ndbridge:backward LogSums
func LogSumsBackward[T Float](x, sums, yGrad ndarray.In[T], xGrad ndarray.Out[T]) {
	for i, v := range x.Data() {
		row := i * len(sums.Data()) / len(x.Data())
		xGrad.Data()[i] = yGrad.Data()[row] * T(math.Exp(float64(v))) / sums.Data()[row]
	}
}

// Center subtracts the mean of each column, so its rows are not independent.
//
//ndbridge:export x=[...,d] -> y=[...,d]
//ndbridge:vmap each
func Center(x ndarray.In[float32], y ndarray.Out[float32]) {
	calls.Add(1)
	shape := x.Shape()
	means := make([]float32, shape[len(shape)-1])
	for i, v := range x.Data() {
		means[i%len(means)] += v * float32(len(means)) / float32(len(x.Data()))
	}
	for i, v := range x.Data() {
		y.Data()[i] = v - means[i%len(means)]
	}
}

// Square takes complex numbers.
//
//ndbridge:export z=[n] -> w=[n]
func Square(z ndarray.In[complex128], w ndarray.Out[complex128]) {
	for i, v := range z.Data() {
		w.Data()[i] = v * v
	}
}

// SquareBackward follows torch's convention.
//
//ndbridge:backward Square
func SquareBackward(z, wGrad ndarray.In[complex128], zGrad ndarray.Out[complex128]) {
	for i, v := range z.Data() {
		zGrad.Data()[i] = wGrad.Data()[i] * cmplx.Conj(2*v)
	}
}

// Widen gives 64-bit results.
//
//ndbridge:export x=[] -> whole=[] power=[]
func Widen(x ndarray.In[float32], whole ndarray.Out[int64], power ndarray.Out[float64]) {
	whole.Data()[0], power.Data()[0] = int64(x.Data()[0]), math.Pow(float64(x.Data()[0]), 8)
}

// Bits returns the bits of each float, and so shows a subnormal that XLA would take for 0.
//
//ndbridge:export x=[n] -> int64[n]
func Bits(x ndarray.In[float32], by float32) (*ndarray.Array, error) {
	bits := make([]int64, len(x.Data()))
	for i, v := range x.Data() {
		bits[i] = int64(math.Float32bits(v * by))
	}
	return ndarray.FromSlice(bits, x.Shape()...)
}

// Fill promises to write every element, and writes only the first of them.
//
//ndbridge:export -> floats=[3] bytes=[256]
//ndbridge:overwrites floats bytes
func Fill(floatCount, byteCount int, floats ndarray.Out[float32], bytes ndarray.Out[uint8]) {
	for i := range floats.Data() {
		if floats.Data()[i]++; i < floatCount {
			floats.Data()[i] = 1
		}
	}
	for i := range byteCount {
		bytes.Data()[i] = uint8(i)
	}
}

// Writable says whether Go could write to an argument.
//
//ndbridge:export x=[] -> y=[]
func Writable(x, y *ndarray.Array) error { return fillWith(y, !x.IsReadOnly()) }

// WritableBackward does the same.
//
//ndbridge:backward Writable
func WritableBackward(x, yGrad, xGrad *ndarray.Array) error {
	return fillWith(xGrad, !x.IsReadOnly() || !yGrad.IsReadOnly())
}

func fillWith(a *ndarray.Array, truth bool) error {
	data, err := ndarray.Data[float32](a)
	if err == nil && truth {
		data[0] = 1
	}
	return err
}
