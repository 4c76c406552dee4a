// Package operators holds declared results and backward functions that cannot be built.
package operators

import "github.com/ndbridge/ndbridge/ndarray"

type (
	In  = ndarray.In[float32]
	Out = ndarray.Out[float32]
)

//ndbridge:export x=[n] -> y=[m]
func Unbound(x In, y Out) {} // want no argument gives m

//ndbridge:export x=[n] -> y=[...]
func NoEllipsis(x In, y Out) {} // want no argument gives ...

//ndbridge:export x=[n] x=nil -> y=[n]
func Absent(x In, y Out) {} // want use a length of a required tensor

//ndbridge:export x=[n] -> y=[n]
func ReadOnly(x, y In) {} // want Go cannot fill y

//ndbridge:export x=[n] -> z=[n]
func Misspelt(x In, y Out) {} // want there is no such parameter

//ndbridge:export x=[n] -> y=[n] y=[n]
func Twice(x In, y Out) {} // want y is declared twice

//ndbridge:export x=[n] -> y=[n] k=2
func LateDefault(x In, k int, y Out) {} // want defaults go before it

//ndbridge:export x=[n] -> y=[_]
func AnyLength(x In, y Out) {} // want it needs every length

//ndbridge:export x=[n] -> y=[n*by]
func Fraction(x In, by float64, y Out) {} // want by is not an integer

//ndbridge:export x=[n] -> y=[n/0]
func ByZero(x In, y Out) {} // want it divides by 0

//ndbridge:export x=[n] -> y=[n<<1]
func Shift(x In, y Out) {} // want cannot read the axis

//ndbridge:export x=[n] -> y=int64[n]
func OtherDType(x In, y Out) {} // want y holds float32

//ndbridge:export x=[n] -> [_]
func NoDType(x In) *ndarray.Array { return nil } // want a returned array needs its dtype

//ndbridge:export x=[n] -> y=[n]
func Undeclared(x In, y Out) int { return 0 } // want returns something that is not declared

//ndbridge:export -> y=[n]
func Undecided[T float32 | float64](n int, y ndarray.Out[T]) {} // want no argument decides it

//ndbridge:export x=[n] ids=[n] -> y=[n]
func Scale(x In, ids ndarray.In[int64], by float32, y Out) {}

//ndbridge:backward Scales
func NoForward(yGrad In, xGrad Out) {} // want this package exports no function "Scales"

//ndbridge:backward Scale
func Stranger(w, yGrad In, xGrad Out) {} // want w means nothing to Scale

//ndbridge:backward Scale
func OtherScalar(yGrad In, by float64, xGrad Out) {} // want by is float64, but by of Scale is float32

//ndbridge:backward Scale
func OtherTensor(yGrad In, xGrad ndarray.Out[float64]) {} // want xGrad is a tensor of float64

//ndbridge:backward Scale
func OfIntegers(yGrad In, idsGrad ndarray.Out[int64]) {} // want which has no gradient

//ndbridge:backward Scale
func OfANumber(yGrad In, byGrad Out) {} // want byGrad means nothing to Scale

//ndbridge:backward Scale
func FillsNothing(yGrad In) {} // want it fills no gradient

//ndbridge:backward Scale
func TakesNothing(x In, xGrad Out) {} // want add an ndarray.In named yGrad

//ndbridge:backward Scale
func CannotFill(yGrad, xGrad In) {} // want xGrad is for Go to fill

//ndbridge:backward Scale
func WritesASeed(yGrad, xGrad Out) {} // want yGrad is only for Go to read

//ndbridge:backward Scale
func Returns(yGrad In) *ndarray.Array { return nil } // want returns only an error

//ndbridge:backward Scale
func ScaleBackward(yGrad In, xGrad Out) {}

//ndbridge:backward Scale
func Second(yGrad In, xGrad Out) {} // want has the backward function ScaleBackward already

//ndbridge:export
func InPlace(x In, y Out) {}

//ndbridge:backward InPlace
func InPlaceBackward(yGrad In, xGrad Out) {} // want InPlace declares no result

//ndbridge:export x=[n] -> y=[n]
func Mapped(x In, table map[string]int, y Out) {}

//ndbridge:backward Mapped
func MappedBackward(yGrad In, xGrad Out) {} // want cannot record the parameter table

//ndbridge:export x=[n] -> y=[n]
func Generic[T float32 | float64](x ndarray.In[T], y ndarray.Out[T]) {}

//ndbridge:backward Generic
func GenericBackward(yGrad In, xGrad Out) {} // want y of Generic is a tensor of float64

//ndbridge:export x=[n] -> y=[n] z=[n]
//ndbridge:saved z
func SavedForNobody(x In, y, z Out) {} // want no backward function takes z

//ndbridge:export x=[n] -> y=[n]
//ndbridge:saved y
func AllSaved(x In, y Out) {} // want the caller would get no result

//ndbridge:backward AllSaved
//ndbridge:overwrites
func OverwritesNothing(y, yGrad In, xGrad Out) {} // want it names nothing

//ndbridge:export x=[n] -> y=[n]
//ndbridge:overwrites x
func OverwritesAnArgument(x In, y Out) {} // want x is no result

//ndbridge:export x=[n] -> y=[n]
//ndbridge:vmap batch
func NoBatch(x In, y Out) {} // want the patterns cannot take a batch

//ndbridge:export x=[n] -> y=[n]
//ndbridge:vmap all
func UnknownVmap(x In, y Out) {} // want write each

//ndbridge:overwrites y
func NoOperator(y Out) {} // want is only for an operator
