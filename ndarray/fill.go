package ndarray

import (
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Fill sets every element to value, an [Element] or an int, converted as by
// [Copy]. An integer that an integer dtype cannot hold is refused.
func (a *Array) Fill(value any) error {
	return a.write("fill", func() error { return a.fill(value) })
}

// fill is Fill for a held array that is fit for writing.
func (a *Array) fill(value any) error {
	if n, ok := value.(int); ok {
		value = int64(n)
	}
	dtype := dtypeOfValue(value)
	if dtype == 0 {
		return errorf(ErrDType, "want a bool or a number, got %T", value)
	}
	if isInteger(dtype) && !fits(reflect.ValueOf(value), a.dtype) {
		return errorf(ErrDType, "%v is out of range for %v", value, a.dtype)
	}
	boxed := reflect.New(reflect.TypeOf(value))
	boxed.Elem().Set(reflect.ValueOf(value))
	return a.broadcast(boxed.UnsafePointer(), dtype)
}

func isInteger(d dlpack.DType) bool { return d.Code() == dlpack.CodeInt || d.Code() == dlpack.CodeUint }

// fits reports whether dtype is no integer, or one that can hold the integer value.
func fits(value reflect.Value, dtype dlpack.DType) bool {
	signed, bits := dtype.Code() == dlpack.CodeInt, dtype.Bits()
	if signed {
		bits--
	}
	switch {
	case !isInteger(dtype):
		return true
	case value.CanInt():
		n := value.Int()
		return n>>bits == 0 || signed && n>>bits == -1
	}
	return value.Uint()>>bits == 0
}

// broadcast copies one host element to all of a held array.
func (a *Array) broadcast(element unsafe.Pointer, dtype dlpack.DType) error {
	src := scratch(element, a.shape(), dtype)
	defer src.buf.recycle()
	clear(src.strides())
	return copyHeld(a, src)
}

// bytes returns a view of a held, contiguous array as one axis of bytes.
func (a *Array) bytes() *Array {
	v := a.newView([]int64{a.NumBytes()})
	v.dtype, v.padded = dlpack.Uint8, false
	return v
}

// minPlannedZeroing is the size from which the kernels, which can use several threads, repay their planning.
const minPlannedZeroing = 256 << 10

// zero clears a new array.
func (a *Array) zero() error {
	if a.buf.startsZero() {
		return nil
	}
	if size := a.NumBytes(); a.device.Type == dlpack.DeviceCPU && size < minPlannedZeroing {
		clear(unsafe.Slice((*byte)(a.data()), size))
		return nil
	}
	bytes := a.bytes()
	defer bytes.drop()
	return bytes.broadcast(unsafe.Pointer(new(byte)), dlpack.Uint8)
}

// significandBits is the precision of each float that can hold an even grid
// over [0, 1): the smaller of its own and that of its subnormals.
var significandBits = map[dlpack.DType]int{
	dlpack.Float64: 53, dlpack.Float32: 24, dlpack.Float16: 11, dlpack.BFloat16: 8,
	dlpack.Float8E3M4: 5, dlpack.Float8E4M3: 4, dlpack.Float8E4M3B11FNUZ: 4, dlpack.Float8E4M3FN: 4,
	dlpack.Float8E4M3FNUZ: 4, dlpack.Float8E5M2: 3, dlpack.Float8E5M2FNUZ: 3,
	dlpack.Float6E2M3FN: 3, dlpack.Float6E3M2FN: 3, dlpack.Float4E2M1FN: 1,
}

// FillRandom sets the elements to uniform random values: floats, and both parts
// of complex numbers, in [0, 1); integers and bools over their whole range. The
// values depend only on the seed, dtype and shape, not on strides or device.
func (a *Array) FillRandom(seed uint64) error {
	return a.write("fill random", func() error {
		values, err := empty(a.shape(), a.dtype, dlpack.CPU())
		if err != nil {
			return err
		}
		defer values.drop()
		if err := values.randomize(rand.NewPCG(seed, 0)); err != nil {
			return err
		}
		return copyHeld(a, values)
	})
}

// randomize fills a new host array.
func (a *Array) randomize(source *rand.PCG) error {
	t := a.describe()
	data, count := hostBytes(&t), a.NumElements()*int64(a.dtype.Lanes())
	code, bits := a.dtype.Code(), uint8(a.dtype.Bits())
	switch code {
	case dlpack.CodeInt, dlpack.CodeUint:
		randomBytes(data, source, ^uint64(0))
		return nil
	case dlpack.CodeBool:
		randomBytes(data, source, 0x0101010101010101)
		return nil
	case dlpack.CodeComplex:
		code, bits, count = dlpack.CodeFloat, bits/2, 2*count
	case dlpack.CodeBComplex:
		code, bits, count = dlpack.CodeBFloat, bits/2, 2*count
	}
	part := dlpack.NewDType(code, bits, 1)
	precision, ok := significandBits[part]
	if !ok {
		return errorf(ErrDType, "%v has no uniform random values", a.dtype)
	}
	const chunk = 4096 // A multiple of 8, so that each chunk starts on a byte.
	values := make([]float64, min(count, chunk))
	for done := int64(0); done < count; done += chunk {
		shape := []int64{min(count-done, chunk)}
		for i := range shape[0] {
			values[i] = float64(source.Uint64()>>(64-precision)) / float64(uint64(1)<<precision)
		}
		dst := scratch(unsafe.Pointer(&data[done*int64(bits)/8]), shape, part)
		if err := copyHeld(dst, scratch(unsafe.Pointer(&values[0]), shape, dlpack.Float64)); err != nil {
			return err
		}
	}
	return nil
}

func randomBytes(data []byte, source *rand.PCG, mask uint64) {
	var word [8]byte
	for len(data) > 0 {
		binary.LittleEndian.PutUint64(word[:], source.Uint64()&mask)
		data = data[copy(data, word[:]):]
	}
}
