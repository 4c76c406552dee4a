package ndarray

import (
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/panics"
)

// maxCopiedOut bounds the bytes that ToSlice and ToRows ask of Go, which ends the process when
// its heap runs out. A broadcast view can be far larger than any memory.
const maxCopiedOut = 16 << 30

// ToSlice returns a copy of the elements of an array of T, in row-major order, from any
// strides and any device. Unlike the slice from [Data], it stays valid after a is closed.
// It refuses more than 16 GiB.
func ToSlice[T Element](a *Array) ([]T, error) {
	if err := holdAs[T](a); err != nil {
		return nil, opError("to slice", err)
	}
	defer a.drop()
	if a.NumBytes() > maxCopiedOut {
		return nil, opError("to slice", errorf(ErrOutOfMemory, "%d bytes are too many for Go's heap: use Data", a.NumBytes()))
	}
	if a.device.Type == dlpack.DeviceCPU && a.NumElements() > 0 && a.IsContiguous() && uintptr(a.data())%unsafe.Alignof(*new(T)) == 0 {
		var values []T // Unlike make, Clone does not clear the memory first.
		err := panics.OnFault(func() { values = slices.Clone(unsafe.Slice((*T)(a.data()), a.NumElements())) })
		return slices.Clip(values), opError("to slice", err)
	}
	values := make([]T, a.NumElements())
	dst := scratch(unsafe.Pointer(unsafe.SliceData(values)), a.shape(), a.dtype)
	defer dst.buf.recycle()
	if err := copyHeld(dst, a); err != nil {
		return nil, opError("to slice", err)
	}
	return values, nil
}

// ToRows is [ToSlice] for an array of two axes, with a slice for each row.
func ToRows[T Element](a *Array) ([][]T, error) {
	if !a.IsClosed() && len(a.shape()) != 2 {
		return nil, opError("to rows", errorf(ErrShape, "want 2 axes, got shape %v", a.shape()))
	}
	if !a.IsClosed() && a.shape()[0] > maxCopiedOut/int64(unsafe.Sizeof([]T{})) {
		return nil, opError("to rows", errorf(ErrOutOfMemory, "%d rows are too many for Go's heap", a.shape()[0]))
	}
	values, err := ToSlice[T](a)
	if err != nil {
		return nil, err
	}
	rows, width := make([][]T, a.shape()[0]), a.shape()[1]
	for i := range rows {
		rows[i], values = values[:width:width], values[width:]
	}
	return rows, nil
}

// FromRows returns a new array of two axes on the CPU, with a copy of rows of one length.
func FromRows[T Element](rows [][]T) (*Array, error) {
	if i := slices.IndexFunc(rows, func(row []T) bool { return len(row) != len(rows[0]) }); i >= 0 {
		return nil, opError("from rows", errorf(ErrShape, "row %d has %d elements, and row 0 has %d: use PadRows", i, len(rows[i]), len(rows[0])))
	}
	var unused T
	return PadRows(unused, rows)
}

// PadRows is [FromRows] for rows of any lengths. It pads each at its end, to the longest.
func PadRows[T Element](value T, rows [][]T) (*Array, error) {
	width := 0
	for _, row := range rows {
		width = max(width, len(row))
	}
	a, err := empty([]int64{int64(len(rows)), int64(width)}, DTypeOf[T](), dlpack.CPU())
	if err != nil {
		return made(nil, err)
	}
	data, err := Data[T](a)
	if err != nil {
		a.drop()
		return nil, err
	}
	for i, row := range rows {
		to := data[i*width:][:width]
		for x := copy(to, row); x < width; x++ {
			to[x] = value
		}
	}
	return made(a, nil)
}

// At returns one element of an array of T, at any strides and on any device. It takes an index
// for each axis; a negative one counts from the end. To read many, use [Data] or [ToSlice].
func At[T Element](a *Array, index ...int64) (value T, err error) {
	if err = holdAs[T](a); err == nil {
		defer a.drop()
		value, err = exchangeElement(a, index, value, false)
	}
	return value, opError("at", err)
}

// SetAt sets the element that [At] returns. As [Copy] does, it refuses an array that is
// read-only, or in which two indices reach one element.
func SetAt[T Element](a *Array, value T, index ...int64) error {
	return a.write("set at", func() error {
		if err := holdAs[T](a); err != nil {
			return err
		}
		defer a.drop()
		_, err := exchangeElement(a, index, value, true)
		return err
	})
}

// exchangeElement reads one element of a held array of T, or writes value to it.
func exchangeElement[T Element](a *Array, index []int64, value T, write bool) (T, error) {
	if len(index) != len(a.shape()) {
		return value, errorf(ErrShape, "want %d indices for shape %v, got %d", len(a.shape()), a.shape(), len(index))
	}
	var skip int64
	for axis, i := range slices.Backward(index) {
		i, err := a.resolveIndex(axis, i)
		if err != nil {
			return value, err
		}
		skip += i * a.strides()[axis] * int64(unsafe.Sizeof(value))
	}
	if a.device.Type != dlpack.DeviceCPU {
		return exchangeOnDevice(a, skip, value, write)
	}
	// As bytes, since the element may be misaligned.
	to := unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value))
	from := unsafe.Slice((*byte)(unsafe.Add(a.data(), skip)), len(to))
	if write {
		to, from = from, to
	}
	err := panics.OnFault(func() { copy(to, from) })
	return value, err
}

func exchangeOnDevice[T Element](a *Array, skip int64, value T, write bool) (T, error) {
	if a.offset+skip < 0 && !a.device.IsAddressable() {
		return value, errorf(ErrDevice, "the element lies before the opaque handle on %v", a.device)
	}
	element := a.newView(nil)
	defer element.drop()
	element.offset += skip
	to, from := scratch(unsafe.Pointer(&value), nil, a.dtype), element
	if write {
		to, from = from, to
	}
	err := copyHeld(to, from)
	return value, err
}

// holdAs holds an array of T.
func holdAs[T Element](a *Array) error {
	err := a.hold()
	if err == nil && a.dtype != DTypeOf[T]() {
		a.drop()
		return errorf(ErrDType, "want %v, got %v: convert it with AsType", DTypeOf[T](), a.dtype)
	}
	return err
}
