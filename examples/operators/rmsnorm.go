package operators

import "github.com/ndbridge/ndbridge/ndarray"

// grain is how many elements are worth a goroutine.
const grain = 1 << 16

// RMSNorm divides each row of x by its root mean square, and multiplies it by weight.
//
//ndbridge:export x=[...,d] weight=[d] eps=1e-6 -> y=[...,d]
//ndbridge:overwrites y
func RMSNorm[T Float](x, weight ndarray.In[T], eps float64, y ndarray.Out[T]) {
	xs, w, ys := x.Data(), weight.Data(), y.Data()
	d, normalize := len(w), kernelsFor[T]().normalize
	if len(xs) <= grain { // It spares a small call the closure below, which Go allocates.
		normalize(ys, xs, w, eps)
		return
	}
	ndarray.ParallelFor(len(xs)/d, grain/d, func(start, end int) {
		normalize(ys[start*d:end*d], xs[start*d:end*d], w, eps)
	})
}

// RMSNormBackward gives the gradients of [RMSNorm].
//
//ndbridge:backward RMSNorm
//ndbridge:overwrites xGrad weightGrad
func RMSNormBackward[T Float](x, weight, yGrad ndarray.In[T], eps float64, xGrad, weightGrad ndarray.Out[T]) {
	xs, w, dys, dxs, dw := x.Data(), weight.Data(), yGrad.Data(), xGrad.Data(), weightGrad.Data()
	d, normalizeBack := len(w), kernelsFor[T]().normalizeBack
	if d == 0 {
		return
	}
	// The rows are summed in fixed groups, so the result is the same on any number of threads.
	rows := len(xs) / d
	size := max(grain/d, rows/32, 8)
	sums := make([]T, (rows+size-1)/size*d)
	ndarray.ParallelFor(len(sums)/d, 1, func(start, end int) {
		for i := start * size; i < min(end*size, rows); i++ {
			normalizeBack(part(dxs, i, d), part(sums, i/size, d), part(xs, i, d), w, part(dys, i, d), eps)
		}
	})
	clear(dw)
	for group := range len(sums) / d {
		for j, sum := range part(sums, group, d) {
			dw[j] += sum
		}
	}
}
