package probe

import (
	"errors"
	"iter"

	"github.com/ndbridge/ndbridge/ndarray"
)

// Increment adds 1 to each element, and then fails if asked to.
//
//ndbridge:export
func Increment(x ndarray.Out[float32], fail bool) error {
	for i := range x.Data() {
		x.Data()[i]++
	}
	if fail {
		return errors.New("failed after writing")
	}
	return nil
}

// Increments adds 1 to each element before each item, and once more when it is stopped.
//
//ndbridge:export
func Increments(x ndarray.Out[float32]) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		for Increment(x, false) == nil && yield(true) {
		}
		_ = Increment(x, false)
	}
}

// FillArray writes through an *Array.
//
//ndbridge:export
func FillArray(a *ndarray.Array, value float64) error { return a.Fill(value) }

// Holder has an array beside an In.
type Holder struct {
	Source ndarray.In[float32]
	Arrays map[string][]*ndarray.Array
}

// FillAll writes to the arrays in a struct, and to the one that a callback gives.
//
//ndbridge:export f=nil
func FillAll(h Holder, f func() *ndarray.Array) (err error) {
	for _, a := range h.Arrays["all"] {
		err = errors.Join(err, a.Fill(5))
	}
	if f != nil {
		a := f()
		err = errors.Join(err, a.Fill(5), a.Close())
	}
	return err
}

// FillReadOnly breaks its promise.
//
//ndbridge:export h=readonly f=readonly f=nil
func FillReadOnly(h Holder, f func() *ndarray.Array) error { return FillAll(h, f) }

// Transposed returns a view of its argument.
//
//ndbridge:export
func Transposed(a *ndarray.Array) (*ndarray.Array, error) { return a.Transpose() }

// Backwards returns its arguments in the other order.
//
//ndbridge:export
func Backwards(arrays []*ndarray.Array) (reversed []*ndarray.Array) {
	for i := range arrays {
		reversed = append(reversed, arrays[len(arrays)-1-i])
	}
	return reversed
}
