// Package lent holds the insides of ndarray.In and ndarray.Out, so that a call
// can build them with no allocation and no public constructor. In all of it, Array
// is *ndarray.Array.
package lent

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/internal/sentinel"
)

// errEnded is what elements give when they are used after their loan.
var errEnded = fmt.Errorf("%w: an In or Out was used after its call had returned: to keep one, call Share during the call",
	sentinel.ErrClosed)

// Source has the tensors of a [Lender]'s current loan, by index.
type Source[Array any] interface {
	// Shape returns the source's own shape, or nil if the index is out of range.
	Shape(index int) []int64
	Share(index int) (Array, error)
}

// Lender lends the tensors of one call after another. Each tensor gets the next serial
// number, so those of earlier calls are known by a number below first.
type Lender[Array any] struct {
	Source Source[Array]
	// Locate, if set, tells [Elements.Read] where the elements of the only tensor now lie.
	Locate func() unsafe.Pointer

	first   atomic.Uint64
	sharing atomic.Int64 // Calls of Share that are under way.
}

// End ends the loan of count tensors. After it, no Share reads them.
func (l *Lender[Array]) End(count int) {
	l.first.Add(uint64(count))
	for l.sharing.Load() != 0 {
		runtime.Gosched()
	}
}

// Elements are row-major elements that belong to someone else. At four words,
// they stay in registers.
type Elements[T, Array any] struct {
	data   *T
	count  int
	lender *Lender[Array] // Nil in the zero value.
	serial uint64
}

// New lends data, which is the tensor at an index of the lender's source.
func New[T, Array any](data []T, lender *Lender[Array], index int) Elements[T, Array] {
	return Elements[T, Array]{unsafe.SliceData(data), len(data), lender, lender.first.Load() + uint64(index)}
}

// Data returns the elements. It panics if the loan has ended.
func (e Elements[T, Array]) Data() []T {
	if e.lender != nil && e.serial < e.lender.first.Load() {
		panic(errEnded)
	}
	return unsafe.Slice(e.data, e.count)
}

// Read is Data for elements that are only read, which the checked mode may have moved.
func (e Elements[T, Array]) Read() []T { return e.read(locate) }

func locate(f func() unsafe.Pointer) unsafe.Pointer { return f() }

// read gets locate as a parameter, since any other call would keep it from being inlined.
func (e Elements[T, Array]) read(locate func(func() unsafe.Pointer) unsafe.Pointer) []T {
	if l := e.lender; l != nil {
		if e.serial < l.first.Load() {
			panic(errEnded)
		}
		if l.Locate != nil {
			e.data = (*T)(locate(l.Locate))
		}
	}
	return unsafe.Slice(e.data, e.count)
}

// AppendShape appends the shape to room, but gives nil for the zero value. It panics
// if the loan has ended.
func (e Elements[T, Array]) AppendShape(room []int64) []int64 {
	if e.lender == nil {
		return nil
	}
	if first := e.lender.first.Load(); e.serial >= first {
		room = append(room, e.lender.Source.Shape(int(e.serial-first))...)
		if e.lender.first.Load() == first { // Otherwise the loan ended meanwhile.
			return room
		}
	}
	panic(errEnded)
}

// Share returns an array over the elements. It may race with the end of the loan.
func (e Elements[T, Array]) Share() (none Array, err error) {
	l := e.lender
	if l == nil {
		return none, fmt.Errorf("%w: got a zero In or Out", sentinel.ErrClosed)
	}
	if e.serial < l.first.Load() { // Asked first, so that old elements never hold up End.
		return none, errEnded
	}
	l.sharing.Add(1)
	defer l.sharing.Add(-1)
	if first := l.first.Load(); e.serial >= first {
		return l.Source.Share(int(e.serial - first))
	}
	return none, errEnded
}
