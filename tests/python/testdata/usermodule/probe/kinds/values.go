// Package kinds takes what Python programmers pass.
package kinds

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ndbridge/ndbridge/ndarray"
)

// MaxLen is the longest text.
const MaxLen = 128

// Mode says how to reduce.
type Mode int

const (
	Sum Mode = iota
	Mean
)

//ndbridge:export
const Greeting = "hé \"??/\" \xff"

const (
	Eps            = 1e-6
	Whole  float64 = 2
	On             = true
	Huge           = 1 << 80
	Lowest         = math.MinInt64
	Widest uint64  = math.MaxUint64
	Turn           = 1 - 2i
	Wait           = 2 * time.Second
	hidden         = 1
)

//ndbridge:export limit=MaxLen eps=1e-6 mode="a \"b\" é" on=true
//ndbridge:export shift=-3 scale=2 z=1-2i sep="\n" how=Mean
func Defaults(first, limit int, eps float32, mode string, on bool, shift int8, scale float64, z complex128, sep []byte, how Mode) string {
	return fmt.Sprintf("%d %d %g %s %t %d %g %g %q %d", first, limit, eps, mode, on, shift, scale, z, sep, how)
}

// Offset has a required parameter after a default.
//
//ndbridge:export by=1
func Offset(x ndarray.In[float32], by float32, out ndarray.Out[float32]) {
	for i, value := range x.Data() {
		out.Data()[i] = value + by
	}
}

// Box is a class.
type Box struct{ size int }

//ndbridge:export size=3
func NewBox(size int) *Box { return &Box{size} }

//ndbridge:export times=2
func (b *Box) Size(times int) int { return b.size * times }

// Given lists the arguments that are not nil.
//
//ndbridge:export limit=nil name=nil ids=nil words=nil data=nil table=nil f=nil box=nil
//ndbridge:export mask=[n] mask=nil out=nil out=[n] a=nil
func Given(limit *int, name *string, ids []int32, words []string, data []byte, table map[string]int, f func(), box *Box,
	mask ndarray.In[bool], out ndarray.Out[int8], a *ndarray.Array,
) map[string]string {
	given := map[string]string{}
	if limit != nil {
		given["limit"] = fmt.Sprint(*limit)
	}
	if name != nil {
		given["name"] = *name
	}
	for key, is := range map[string]bool{
		"ids": ids != nil, "words": words != nil, "data": data != nil, "table": table != nil, "f": f != nil,
		"box": box != nil, "mask": mask.Shape() != nil, "out": out.Shape() != nil, "a": a != nil,
	} {
		if is {
			given[key] = ""
		}
	}
	return given
}

// Reshaped makes one number an array of that shape, and says which lists are nil.
//
//ndbridge:export
func Reshaped(shape []int64, data []byte) (*ndarray.Array, bool, error) {
	a, err := ndarray.FromSlice([]int8{1}, shape...)
	return a, shape == nil || data == nil, err
}

//ndbridge:export limit=5
func Limit(limit *int) int {
	if limit == nil {
		return -1
	}
	return *limit
}

// Span is a pair of positions.
type Span struct{ Start, End int32 }

// Options has a field of each kind.
type Options struct {
	Lower  bool
	MaxLen int
	Prefix string
	Stride *int
	Window Span
	Stop   []string
	secret int
}

//ndbridge:export max_len=16
func Configure(text string, opts Options) Options {
	opts.Prefix += text
	return opts
}

//ndbridge:export opts=nil
func Maybe(opts *Options) bool { return opts != nil }

// Gap has two structs whose fields have the same names.
//
//ndbridge:export
func Gap(a, b Span) int32 { return b.Start - a.End }

//ndbridge:export
func Grow(by struct {
	Times int `json:"times"`
}, box *Box,
) int {
	return box.Size(by.Times)
}

// Batch is the input of a model.
type Batch struct {
	IDs  ndarray.In[int64]
	Mask *ndarray.Array
}

//ndbridge:export ids=[n] mask=[n]
func Collate(batch Batch) Batch { return batch }

//ndbridge:export
func Pair(x ndarray.In[int64]) Batch { return Batch{IDs: x} }

// Cache has a field that hides the method keys.
type Cache struct{ Keys, Values int }

//ndbridge:export
func NewCache() Cache { return Cache{1, 2} }

//ndbridge:export
func Maps(counts map[string]int, nested map[int16]map[bool][]float32, merges map[Span]Span) (map[string]int, map[int16]map[bool][]float32, map[Span]Span) {
	return counts, nested, merges
}

//ndbridge:export state=[_]
func Tensors(state map[string]*ndarray.Array, fail bool) (map[string]*ndarray.Array, error) {
	state["new"], _ = ndarray.FromSlice([]int8{1})
	if fail {
		return state, errors.New("failed")
	}
	return state, nil
}

//ndbridge:export g=[batch...,d] x=[batch...,d] loose=[...,d]
func Rows(g, x, loose ndarray.In[float32]) {}

// Lists has a slice of each kind of number.
type Lists struct {
	I8   []int8
	U16  []uint16
	I32  []int32
	I64  []int
	U64  []uint64
	F32  []float32
	F64  []float64
	C64  []complex64
	Bits []bool
	Data []byte
	Rows [][]float32
}

//ndbridge:export
func EchoLists(lists Lists) Lists { return lists }

// Overwrite changes its copy of the numbers, and returns a tensor.
//
//ndbridge:export
func Overwrite(numbers []float32) (*ndarray.Array, error) {
	clear(numbers)
	return ndarray.FromSlice(numbers)
}
