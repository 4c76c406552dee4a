package call

// #include "private/call.h"
import "C"

import (
	"math"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/ndarray"
)

// tensor returns the block that stands for the elements of a list, if one does.
func (s *span) tensor() *block.Block {
	if s.count != C.NDB_SPAN_OF_TENSOR {
		return nil
	}
	return (*block.Block)(s.data)
}

// Numbers copies a list of numbers or bools, whose dtype is given. It converts those
// of a tensor by the rules for one number: a value that T cannot hold is refused.
// The result is never nil.
func Numbers[T any](c *Call, param int, s Slot, dtype dlpack.DType) []T {
	b := (*span)(s.at).tensor()
	if b == nil {
		first, count := c.List(param, s)
		return append([]T{}, unsafe.Slice((*T)(first.at), count)...)
	}
	count, size := int(b.Shape()[0]), int(unsafe.Sizeof(*new(T)))
	if from := b.Tensor.DType; count > 0 && dtype != dlpack.Bool && rank(from) > rank(dtype) {
		c.refuse(param, ndarray.ErrDType, "want %v elements, got %v[%d]: convert it first", dtype, from, count)
	}
	if count == 0 || !c.canAllocate(param, count, size) {
		return []T{}
	}
	values := make([]T, count)
	c.fail(c.convert(param, b, unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), count*size), dtype))
	return values
}

// largeCopy is the size in bytes from which a copy is tried on the C heap first. A small
// broadcast tensor can describe more than memory holds, and make cannot report that.
const largeCopy = 256 << 20

func (c *Call) canAllocate(param, count, size int) bool {
	if count >= largeCopy/size {
		room := allocate(count, size)
		if free(room); room == nil {
			c.refuse(param, ndarray.ErrOutOfMemory, "cannot allocate %d elements", count)
		}
	}
	return c.OK()
}

// rank orders whole, real and complex numbers. Each converts only to its own rank and above.
func rank(dtype dlpack.DType) int {
	switch dtype.Code() {
	case dlpack.CodeBool, dlpack.CodeInt, dlpack.CodeUint:
		return 0
	case dlpack.CodeComplex, dlpack.CodeBComplex:
		return 2
	}
	return 1
}

func (c *Call) convert(param int, b *block.Block, memory []byte, to dlpack.DType) error {
	src, err := arrayHooks.FromBlock(b)
	if err != nil {
		return err
	}
	defer src.Close()
	if err := c.checkRange(param, src, to); err != nil || !c.OK() {
		return err
	}
	bytes, err := ndarray.FromSlice(memory)
	if err != nil {
		return err
	}
	defer bytes.Close()
	dst, err := bytes.View(b.Shape(), to, 0)
	if err != nil {
		return err
	}
	defer dst.Close()
	return ndarray.Copy(dst, src)
}

// checkRange refuses the first element of src that does not fit the dtype.
func (c *Call) checkRange(param int, src *ndarray.Array, to dlpack.DType) error {
	from := src.DType()
	switch {
	case to == dlpack.Float32 || to == dlpack.Complex64:
		switch from {
		case dlpack.Float64:
			return checkEach(c, param, src, to, func(all []float64) int { return slices.IndexFunc(all, overflows) })
		case dlpack.Complex128:
			return checkEach(c, param, src, to, func(all []complex128) int {
				return slices.IndexFunc(all, func(z complex128) bool { return overflows(real(z)) || overflows(imag(z)) })
			})
		}
	case rank(to) == 0 && to != dlpack.Bool && integerChecks[from] != nil:
		lowest, highest := bounds(to)
		if lo, hi := bounds(from); lo < lowest || hi > highest {
			return integerChecks[from](c, param, src, to)
		}
	}
	return nil
}

func overflows(x float64) bool {
	return math.Abs(x) > math.MaxFloat32 && !math.IsInf(x, 0) && math.IsInf(float64(float32(x)), 0)
}

func bounds(integer dlpack.DType) (lowest int64, highest uint64) {
	if integer.Code() == dlpack.CodeUint {
		return 0, math.MaxUint64 >> (64 - integer.Bits())
	}
	return -1 << (integer.Bits() - 1), math.MaxInt64 >> (64 - integer.Bits())
}

var integerChecks = map[dlpack.DType]func(*Call, int, *ndarray.Array, dlpack.DType) error{
	dlpack.Int8: checkIntegers[int8], dlpack.Int16: checkIntegers[int16],
	dlpack.Int32: checkIntegers[int32], dlpack.Int64: checkIntegers[int64],
	dlpack.Uint8: checkIntegers[uint8], dlpack.Uint16: checkIntegers[uint16],
	dlpack.Uint32: checkIntegers[uint32], dlpack.Uint64: checkIntegers[uint64],
}

func checkIntegers[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](c *Call, param int, src *ndarray.Array, to dlpack.DType) error {
	lowest, highest := bounds(to)
	ownLowest, ownHighest := bounds(src.DType())
	lo, hi := T(max(lowest, ownLowest)), T(min(highest, ownHighest))
	return checkEach(c, param, src, to, func(all []T) int {
		// The range holds a power of two of values, so one outside it sets a higher bit.
		var bits uint64
		rest := all
		for ; len(rest) >= 4; rest = rest[4:] {
			bits |= uint64(rest[0]-lo) | uint64(rest[1]-lo) | uint64(rest[2]-lo) | uint64(rest[3]-lo)
		}
		start := 0
		if bits <= uint64(hi-lo) {
			start = len(all) - len(rest)
		}
		for i, x := range all[start:] {
			if x < lo || x > hi {
				return start + i
			}
		}
		return -1
	})
}

// checkEach refuses the element whose index find returns, unless that is negative.
func checkEach[T ndarray.Element](c *Call, param int, src *ndarray.Array, to dlpack.DType, find func([]T) int) error {
	all, err := ndarray.Data[T](src)
	if err != nil { // It is strided, misaligned or on a device.
		host, err := ndarray.Empty(src.Shape(), src.DType(), dlpack.CPU())
		if err != nil {
			return err
		}
		defer host.Close()
		if err := ndarray.Copy(host, src); err != nil {
			return err
		}
		if all, err = ndarray.Data[T](host); err != nil {
			return err
		}
	}
	if i := find(all); i >= 0 {
		c.refuse(param, statusOverflow, "%v does not fit in %v", all[i], to)
		c.Locate("[%d]", i)
	}
	return nil
}

// half is a 16-bit float. Outside a tensor, it crosses as a float32.
type half interface{ Float32() float32 }

// Half rounds x, and refuses it if it is too large.
func Half[T half](c *Call, param int, x float32, round func(float32) T) T {
	h := round(x)
	if math.IsInf(float64(h.Float32()), 0) && !math.IsInf(float64(x), 0) {
		c.refuse(param, statusOverflow, "%v does not fit in %T", x, h)
	}
	return h
}

// Halves is [Half] for a list.
func Halves[T half](c *Call, param int, all []float32, round func(float32) T) []T {
	if !c.OK() {
		return nil
	}
	halves := make([]T, len(all))
	for i, x := range all {
		if halves[i] = Half(c, param, x, round); !c.OK() {
			c.Locate("[%d]", i)
			break
		}
	}
	return halves
}
