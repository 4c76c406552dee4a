// Package refused holds what cannot be exported.
package refused

import (
	"context"
	"iter"
	"os"
	"time"

	"github.com/x448/float16"

	"github.com/ndbridge/ndbridge/ndarray"
)

type (
	Plain   struct{ X int }
	Tree    struct{ Children []Tree }
	private int
)

//ndbridge:export
func Map(m map[*int]int) {} // want parameter m: *int is not supported

//ndbridge:export
func TensorKeys(m map[*ndarray.Array]int) {} // want a key must be a string

//ndbridge:export
func Closure() func() { return nil } // want a func can only be passed to Go

//ndbridge:export
func Nested(f func(func())) {} // want a callback cannot take or return another

//ndbridge:export
func GivesOut(f func() ndarray.Out[int8]) {} // want pass it to the callback

//ndbridge:export
func GivesSequence(f func() iter.Seq[int]) {} // want use a slice

//ndbridge:export
func Anything(x any) {} // want is not supported

//ndbridge:export
func Fixed(x [3]int) {} // want use a slice

//ndbridge:export
func Pointer(x *int) {} // want use the value, or make it optional with x=nil

//ndbridge:export
func Foreign(f *os.File) {} // want wrap it in a type of your own

//ndbridge:export
func Half(x float16.Float16) {} // want use float32

//ndbridge:export
func ByValue(x []ndarray.Array) {} // want use *ndarray.Array

//ndbridge:export
func LateContext(x int, ctx context.Context) {} // want only be the first parameter

//ndbridge:export
func EarlyError() (error, int) { return nil, 0 } // want result 1: error is not supported: an error can only be the last

//ndbridge:export
func Pairs() iter.Seq2[int, int] { return nil } // want the second value must be an error

//ndbridge:export
func Beside() (int, iter.Seq[int]) { return 0, nil } // want the sole result

//ndbridge:export
func Nameless(p struct{ X, y int }) {} // want declare a type for it

//ndbridge:export
func NoMethods() *Plain { return nil } // want it has no exported methods

//ndbridge:export
func Opaque() (t time.Time) { return } // want it has no exported fields

//ndbridge:export
func Recursive() (t Tree) { return } // want field Tree.Children: refused.Tree is not supported: it contains itself

//ndbridge:export
func Private(x private) {} // want start its name with a capital

//ndbridge:export
func Generic[T any](x T) {} // want no dtype decides T: add a parameter of type ndarray.In[T]

//ndbridge:export
func Many[A, B, C ndarray.Element](a ndarray.In[A], b ndarray.In[B], c ndarray.In[C]) {} // want allow fewer types

//ndbridge:export by=0.5
func Fraction[T int8 | float32](x ndarray.In[T], by T) {} // want for int8: default by=0.5: by is of type int8

//ndbridge:export x=300
func TooLarge(x uint8) {} // want x is of type uint8, which cannot hold that

//ndbridge:export x=65
func NotText(x string) {} // want which cannot hold that

//ndbridge:export x=1
func NotBool(x bool) {} // want which cannot hold that

//ndbridge:export mode=mean
func Unquoted(mode string) {} // want text in "double quotes"

//ndbridge:export mode="mean
func HalfQuoted(mode string) {} // want and defaults such as

//ndbridge:export x=nil
func NotNil(x int) {} // want give a value, or make it a pointer

//ndbridge:export x=1
func NotNumber(x []int) {} // want its only default can be nil

//ndbridge:export p=1
func WholeStruct(p Plain) {} // want give defaults to its fields

//ndbridge:export x=1 x=2
func TwoDefaults(x int) {} // want has a default already

//ndbridge:export y=1
func Absent(x int) {} // want there is a default for y, but no such parameter

//ndbridge:export x=[n...] y=[n]
func Mixed(x, y *ndarray.Array) {} // want n names both a length and a run of axes

//ndbridge:export x=[a...,b...]
func Runs(x *ndarray.Array) {} // want cannot read the axis "b..."

//ndbridge:export n=1
const Constant = 1 // want a constant takes no patterns or defaults

//ndbridge:export
func lower() {} // want start the name with a capital

//ndbridge:export
func Twins(aB, a_b int) {} // want aB and a_b both become a_b

//ndbridge:export
func ToRGB() {}

//ndbridge:export
func ToRgb() {} // want ToRGB and ToRgb both become to_rgb

//ndbridge:export y=[n]
func Unknown(x *ndarray.Array) {} // want no such parameter

//ndbridge:export x=[n]
func NotTensor(x int) {} // want x is not a tensor

//ndbridge:export x=[n
func Unclosed(x *ndarray.Array) {} // want write shape patterns such as

//ndbridge:export x=[-1]
func Negative(x *ndarray.Array) {} // want cannot read the axis "-1"

//ndbridge:export x=[...,...]
func Ellipses(x *ndarray.Array) {} // want cannot read the axis "..."

//ndbridge:export x=[n] x=[m]
func Again(x *ndarray.Array) {} // want has a pattern already

// ndbridge:export // want with no space
func Spaced() {}

//ndbridge:export
type Class struct{}

func (*Class) Send(c chan int) {} // want above the wanted methods only

func (*Class) Close(now bool) {} // want declare Close() or Close() error

//ndbridge:export
type Interface interface{ M() } // want wrap it in a struct

type (
	common  struct{ ID int }
	Wrapper struct{ *common }
)

//ndbridge:export
func Wrapped() (w Wrapper) { return } // want embed common by value

type Stream struct{}

//ndbridge:export
func (*Stream) Read() {}

func NewStream(c chan int) *Stream { return nil } // want the constructor of Stream: parameter c

const (
	MaxID = 1
	MaxId = 2 // want MaxID and MaxId both become MAX_ID
	Rgb   = 3 // want RGB and Rgb both become RGB
)

//ndbridge:export
type RGB struct{ URL string } // want the method Url and the field URL both become url

func (*RGB) Url() {}

//ndbridge:export
type Closer struct{ CLOSE bool } // want the method Close and the field CLOSE both become close

//ndbridge:export
type Alike struct{ ID, Id int } // want the field ID and the field Id both become id

//ndbridge:export constant
type Misspelt struct{} // want only the word immutable

//ndbridge:export x=readonly
func NoArray(x ndarray.In[int8]) {} // want holds no *ndarray.Array

//ndbridge:export mask=readonly
func InStruct(batch struct{ Mask *ndarray.Array }) {} // want write the name of its struct's parameter

//ndbridge:export immutable
type Outer struct{ Inner *Alike } // want could be changed through the field Inner
