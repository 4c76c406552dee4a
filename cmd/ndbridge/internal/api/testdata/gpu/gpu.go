// Package gpu has each fault of a function for a GPU.
package gpu

import (
	"context"
	"iter"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

type Pair struct{ X cuda.In[float32] }

//ndbridge:export
func NoStream(x cuda.In[float32]) {} // want make a *cuda.Stream the first parameter

//ndbridge:export
func LateStream(n int, s *cuda.Stream) {} // want a stream can only be the first parameter

//ndbridge:export
func WithContext(ctx context.Context, s *cuda.Stream) {} // want take no context

//ndbridge:export
func Iterates(s *cuda.Stream) iter.Seq[int] { return nil } // want return no iterator

//ndbridge:export
func InStruct(s *cuda.Stream, p Pair) {} // want it can only be a parameter

//ndbridge:export
func Returns(s *cuda.Stream) (y cuda.Out[float32]) { return } // want it can only be a parameter

//ndbridge:export x=[n] -> y=[n]
func Cube[T float32 | float64](x ndarray.In[T], k T, y ndarray.Out[T]) {}

//ndbridge:cuda Cube
func CubeCUDA[T float32 | ndarray.BFloat16](s *cuda.Stream, x cuda.In[T], k T, y cuda.Out[T]) {}

//ndbridge:cuda Cube
func Again(s *cuda.Stream, x cuda.In[float32], k float32, y cuda.Out[float32]) {} // want has the GPU body CubeCUDA for these dtypes already

//ndbridge:cuda Cub
func Misspelt(s *cuda.Stream) {} // want has no exported or backward function "Cub"

//ndbridge:cuda Cube
func private(s *cuda.Stream) {} // want starts with a capital

//ndbridge:cuda Cube
func OnHost(x ndarray.In[float64], k float64, y ndarray.Out[float64]) {} // want make a *cuda.Stream the first parameter

//ndbridge:cuda Cube
func Swapped(s *cuda.Stream, y cuda.Out[float64], k float64, x cuda.In[float64]) {} // want want the parameters of Cube: x, k, y

//ndbridge:cuda Cube
func OtherType(s *cuda.Stream, x cuda.In[int8], k float32, y cuda.Out[int8]) {} // want x is cuda.In[int8], but in Cube it is ndarray.In[float32]

//ndbridge:cuda Cube
func Writes(s *cuda.Stream, x cuda.Out[float64], k float64, y cuda.Out[float64]) {} // want x is cuda.Out[float64]

//ndbridge:cuda Cube
func Counts(s *cuda.Stream, x cuda.In[float64], k float64, y cuda.Out[float64]) int { return 0 } // want must return what Cube does

//ndbridge:export x=[n] -> y=[n]
func Loose(x, y *ndarray.Array) {}

//ndbridge:cuda Loose
func LooseCUDA[T float32 | int8](s *cuda.Stream, x cuda.In[T], y cuda.Out[T]) {}

//ndbridge:cuda Loose
func OnlyReads(s *cuda.Stream, x, y cuda.In[int64]) {} // want y must be a cuda.In if Loose only reads it

//ndbridge:export x=[n] -> y=[n]
//ndbridge:staged
func Both(s *cuda.Stream, x cuda.In[float32], y cuda.Out[float32]) {} // want it runs on a GPU already

//ndbridge:cuda Both
func BothCUDA(s *cuda.Stream, x cuda.In[float32], y cuda.Out[float32]) {} // want Both runs on a GPU already
