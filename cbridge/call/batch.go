package call

/*
#cgo noescape ndb_block_view
#cgo nocallback ndb_block_view
#include "private/block.h"

static inline ndb_array *ndb_block_view(ndb_array *block, int32_t ndim, int64_t *shape, int64_t *strides) {
  ndb_tensor tensor = block->tensor;
  tensor.ndim = ndim, tensor.shape = shape, tensor.strides = strides;
  ndb_array *view;
  return ndb_block_borrow(block, &tensor, block->flags, &view) == NDB_OK ? view : NULL;
}
*/
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/ndarray"
)

// batch is the loop of vmap, for every framework. Without one, shape is empty, and there is one item.
type batch struct {
	shape, index []int64
	othersVary   bool // Whether the items differ in a parameter that is not Batched.
	isWhole      bool // Whether the function is called once, on all of it.
	// views has a block for each tensor, in the order in which a call reads them. Each is
	// moved from item to item: an array that Go makes of one refers to its root.
	views []*block.Block
	used  int
}

func (b *batch) begin(shape []int64) { b.shape, b.othersVary = shape, false }

// stride returns how far apart a tensor's items are along one axis of the batch.
func stride(t *block.Block, axis int) int64 {
	if t.Shape()[axis] == 1 {
		return 0
	}
	return t.Strides()[axis]
}

// note checks that a tensor has the axes of the batch.
func (b *batch) note(t *block.Block, isBatched bool) error {
	for axis, length := range b.shape {
		if shape := t.Shape(); axis >= len(shape) || shape[axis] != 1 && shape[axis] != length {
			return fmt.Errorf("%w: want a batch of %s, got %s", ndarray.ErrShape, bracket(b.shape), bracket(shape))
		}
		b.othersVary = b.othersVary || !isBatched && stride(t, axis) != 0
	}
	return nil
}

// start reports whether there is any item.
func (b *batch) start(mayBeWhole bool) bool {
	b.isWhole, b.index = mayBeWhole && !b.othersVary, b.index[:0]
	for _, length := range b.shape {
		if b.index = append(b.index, 0); length == 0 {
			return false
		}
	}
	return true
}

// next moves to the next item, and reports whether there is one.
func (b *batch) next() bool {
	for axis := len(b.index) - 1; axis >= 0 && !b.isWhole; axis-- {
		if b.index[axis]++; b.index[axis] < b.shape[axis] {
			return true
		}
		b.index[axis] = 0
	}
	return false
}

// rewind comes before each reading of the arguments.
func (b *batch) rewind() { b.used = 0 }

// itemOf returns the part of a tensor that the current call takes. It lasts until the batch moves on.
func (b *batch) itemOf(t *block.Block, isBatched bool) (*block.Block, error) {
	if len(b.shape) == 0 {
		return t, nil
	}
	if b.used == len(b.views) {
		if err := b.addView(t, isBatched); err != nil {
			return nil, err
		}
	}
	view := b.views[b.used]
	b.used++
	var offset int64
	for axis, i := range b.index {
		offset += i * stride(t, axis)
	}
	offset *= int64(elementSize(t))
	switch device := t.Tensor.Device; {
	case t.Tensor.Data == 0:
	case device.IsHost() || device.Type == dlpack.DeviceCUDA:
		view.Tensor.Data = t.Tensor.Data + uintptr(offset)
	default:
		view.Tensor.ByteOffset = t.Tensor.ByteOffset + uint64(offset)
	}
	return view, nil
}

func (b *batch) addView(t *block.Block, isBatched bool) error {
	if err := b.note(t, isBatched); err != nil {
		return err
	}
	if t.Tensor.DType.Bits()%8 != 0 {
		return fmt.Errorf("%w: cannot take %v item by item", ndarray.ErrDType, t.Tensor.DType)
	}
	rank := len(b.shape)
	shape, strides := t.Shape()[rank:], t.Strides()[rank:]
	if b.isWhole && isBatched {
		shape, strides = slices.Concat(b.shape, shape), slices.Clone(t.Strides())
		for axis := range rank {
			strides[axis] = stride(t, axis)
		}
	}
	view := C.ndb_block_view((*C.ndb_array)(unsafe.Pointer(t)), C.int32_t(len(shape)),
		(*C.int64_t)(unsafe.SliceData(shape)), (*C.int64_t)(unsafe.SliceData(strides)))
	if view == nil {
		return errNoDescriptor
	}
	b.views = append(b.views, (*block.Block)(unsafe.Pointer(view)))
	return nil
}

var errNoDescriptor = fmt.Errorf("%w: cannot allocate a tensor descriptor", ndarray.ErrOutOfMemory)

func (b *batch) end() {
	for _, view := range b.views {
		view.Release()
	}
	b.views = b.views[:0]
}
