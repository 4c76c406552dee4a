package ndfile

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// storage is bytes that several tensors of a checkpoint may share.
type storage struct {
	size, length int64 // In bytes, and in the elements that it was first named with.
	bigEndian    bool
	member       *member // Where the bytes are in an archive.
	span         *span   // Set once they have been taken from the file.
	inline       []byte  // The bytes, if the pickle has them.
	isCopied     bool    // In some form.
}

// savedTensor is what a checkpoint says about a tensor.
type savedTensor struct {
	storage             *storage
	dtype               dlpack.DType
	offset              int64 // In elements, as the strides are.
	shape, strides      []int64
	conjugated, negated bool
	attributes          []any // Each name is followed by its value.

	complete  func(t *savedTensor, state []any) error // Set if the pickle may go on to give it a state.
	refusal   error                                   // Why it cannot be loaded, which matters only if it is wanted.
	standsFor []any                                   // One value, if it has turned out to be no tensor.
}

// SetState completes a tensor that was made empty.
func (t *savedTensor) SetState(state any) error {
	if t.refusal != nil {
		return nil
	}
	fields, ok := state.(*pickle.List)
	if !ok || t.complete == nil {
		t.refusal = errors.New("it has a state of an unknown kind")
	} else if err := t.complete(t, fields.Items); err != nil {
		*t = savedTensor{refusal: err}
	}
	return nil
}

// storageForm is a storage, and what must be done to its bytes before tensors can
// be views of them. The dtype is 0 if that is nothing.
type storageForm struct {
	*storage
	dtype               dlpack.DType
	conjugated, negated bool
}

func elementSize(dtype dlpack.DType) int64 { return int64(dtype.Bits() * dtype.Lanes() / 8) }

func denseStrides(shape []int64, fortran bool) []int64 {
	strides, step := make([]int64, len(shape)), int64(1)
	for i := range shape {
		axis := len(shape) - 1 - i
		if fortran {
			axis = i
		}
		strides[axis] = step
		step *= max(shape[axis], 1)
	}
	return strides
}

// check requires that every element lies in the storage.
func (t *savedTensor) check() error {
	if t.refusal != nil {
		return t.refusal
	} else if t.storage == nil || len(t.strides) != len(t.shape) {
		return errors.New("want a storage, and a stride for each axis")
	}
	if _, err := newEntry(t.dtype, t.shape); err != nil || slices.Contains(t.shape, 0) {
		return err
	}
	count := t.storage.size / elementSize(t.dtype)
	fits, room := t.offset >= 0 && t.offset < count, count-1-t.offset
	for axis, length := range t.shape {
		if fits = fits && (length == 1 || t.strides[axis] <= room/(length-1)); fits {
			room -= t.strides[axis] * (length - 1)
		}
	}
	if !fits {
		return fmt.Errorf("shape %v with strides %v at offset %d does not fit in a storage of %d elements", t.shape, t.strides, t.offset, count)
	}
	return nil
}

// newArray returns a view of the storage of a checked tensor.
func (t *savedTensor) newArray(copies *storageCopies) (*ndarray.Array, error) {
	form := storageForm{storage: t.storage}
	if t.conjugated || t.negated || t.storage.bigEndian && elementSize(t.dtype) > 1 {
		form = storageForm{t.storage, t.dtype, t.conjugated, t.negated}
	}
	bytes, err := copies.get(form)
	if err != nil {
		return nil, err
	}
	if slices.Contains(t.shape, 0) {
		return bytes.View(t.shape, t.dtype, 0)
	}
	start, strides, isDense := t.offset*elementSize(t.dtype), denseStrides(t.shape, false), true
	for axis, length := range t.shape {
		if length > 1 && t.strides[axis] != strides[axis] {
			strides[axis], isDense = t.strides[axis], false
		}
	}
	if isDense {
		return bytes.View(t.shape, t.dtype, start)
	}
	return ndarray.FromNDAlloc(&stridedView{bytes: bytes, start: start, strides: strides}, t.shape, t.dtype, dlpack.CPU())
}

// storageCopies has the storages that tensors cannot use as the file holds them.
type storageCopies struct {
	made     map[storageForm]*ndarray.Array
	expanded expansion
	fileSize int64
}

// get lends an array of bytes.
func (c *storageCopies) get(form storageForm) (*ndarray.Array, error) {
	if form.span != nil && form.dtype == 0 {
		return form.span.array, nil
	} else if a := c.made[form]; a != nil {
		return a, nil
	}
	if form.isCopied || form.span == nil { // A pickle can ask for many copies of the same bytes.
		if err := c.expanded.add(form.size, c.fileSize); err != nil {
			return nil, err
		}
	}
	copied := hostBytes{bytes: form.inline}
	if form.isCopied = true; form.span != nil {
		copied.bytes = form.span.bytes
	}
	_, err := copied.resize(form.size)
	if c.made[form] = copied.array; err != nil || form.dtype == 0 {
		return copied.array, err
	}
	data := copied.bytes[:form.size-form.size%elementSize(form.dtype)]
	if form.bigEndian {
		swapBytes(data, form.dtype)
	}
	return copied.array, form.flipSigns(data)
}

func (c *storageCopies) close() {
	for _, a := range c.made {
		a.Close()
	}
}

// flipSigns conjugates and negates little-endian elements, as the form asks.
func (form storageForm) flipSigns(data []byte) error {
	if !form.conjugated && !form.negated {
		return nil
	}
	size, part := int(elementSize(form.dtype)), partSize(form.dtype)
	if code := form.dtype.Code(); code != dlpack.CodeFloat && code != dlpack.CodeBFloat && part == size {
		return badFile("%w: it is a negated or conjugated view of %v", ndarray.ErrDType, form.dtype)
	}
	for element := range slices.Chunk(data, size) {
		if form.negated {
			element[part-1] ^= 0x80
		}
		if part < size && form.negated != form.conjugated {
			element[size-1] ^= 0x80
		}
	}
	return nil
}

// stridedView lends the memory of an array of bytes to one array of any strides.
type stridedView struct {
	hooks.Borrowed
	bytes   *ndarray.Array
	start   int64
	strides []int64
}

func (v *stridedView) AllocData(t *dlpack.Tensor) error {
	whole, err := v.bytes.Tensor()
	if err != nil {
		return err
	}
	t.Data, t.Strides = unsafe.Add(whole.Data, v.start), v.strides
	v.bytes, err = v.bytes.Retain()
	return err
}

func (v *stridedView) FreeData(*dlpack.Tensor) { v.bytes.Close() }
