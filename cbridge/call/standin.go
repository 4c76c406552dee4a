package call

/*
#cgo nocallback ndb_small_like
#include <stdlib.h>

#include "private/block.h"

static void ndb_free_small(ndb_array *block) {
  free(block->tensor.data);
  free(block);
}

// A row-major block with the shape of another, over its own memory from malloc.
static ndb_array *ndb_small_like(const ndb_array *like, ndb_dtype dtype, size_t size) {
  ndb_tensor tensor = {malloc(size), {NDB_CPU, 0}, like->tensor.ndim, dtype, like->tensor.shape, NULL, 0};
  ndb_array *block;
  if (tensor.data && ndb_block_describe(&tensor, 0, &block) == NDB_OK) {
    block->release = ndb_free_small;
    return block;
  }
  free(tensor.data);
  return NULL;
}
*/
import "C"

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/layout"
	"github.com/ndbridge/ndbridge/ndarray"
)

// standIn is a tensor that Go gets in place of the caller's, which has a narrower dtype, is to be
// staged through the host, or is an item that cannot be written where it lies.
type standIn struct {
	ours, callers *block.Block
	param         int
	written       bool
}

// narrowed returns what stands for a 64-bit dtype where there are none, or else 0.
func narrowed(dtype dlpack.DType) dlpack.DType {
	switch dtype {
	case dlpack.Int64:
		return dlpack.Int32
	case dlpack.Uint64:
		return dlpack.Uint32
	case dlpack.Float64:
		return dlpack.Float32
	case dlpack.Complex128:
		return dlpack.Complex64
	}
	return 0
}

func (c *Call) needsStandIn(b *block.Block, want dlpack.DType, role Role) bool {
	op, got := &c.operation, b.Tensor.DType
	switch {
	case want == 0:
		return false
	case got == want:
		return role&Written != 0 && len(op.batch.shape) > 0 && !layout.IsRowMajor(b.Shape(), b.Strides())
	case got == dlpack.Float16 || got == dlpack.BFloat16:
		return role&Generic != 0 && want == dlpack.Float32 && (b.Tensor.Device.IsHost() || c.function.Operator.IsStaged)
	}
	// The caller of a forward function has lost the digits of a float, and should know.
	isLossless := role&Written != 0 || c.function.Operator.IsBackward || want == dlpack.Int64 || want == dlpack.Uint64
	return op.only32Bits && got == narrowed(want) && isLossless
}

func (c *Call) addStandIn(param int, callers *block.Block, dtype dlpack.DType, role Role, isRead bool) (*block.Block, error) {
	op, written, dev := &c.operation, role&Written != 0, callers.Tensor.Device
	if c.function.Operator.IsStaged {
		dev = dlpack.CPU()
	}
	if written && callers.Flags&dlpack.FlagReadOnly != 0 {
		return nil, &refusal{ndarray.ErrReadOnly, "want a writable tensor, got a read-only one"}
	}
	ours, err := scratchLike(callers, dtype, dev)
	if err != nil {
		return nil, err
	}
	op.standIns = append(op.standIns, standIn{ours, callers, param, written})
	if isRead {
		err = arrayHooks.CopyBlocks(ours, callers)
	}
	return ours, err
}

// scratchLike is emptyLike for the length of a call. For a few elements, an array would cost
// more than all the rest of it.
func scratchLike(b *block.Block, dtype dlpack.DType, dev dlpack.Device) (*block.Block, error) {
	const few = 1024
	count, _ := layout.Measure(b.Shape(), b.Strides())
	if count == 0 || count > few || b.Tensor.Device.Type != dlpack.DeviceCPU {
		return emptyLike(b, dtype, dev)
	}
	size := C.size_t(count) * C.size_t(dtype.Bits()/8)
	small := C.ndb_small_like((*C.ndb_array)(unsafe.Pointer(b)), *(*C.ndb_dtype)(unsafe.Pointer(&dtype)), size)
	if small == nil {
		return nil, errNoDescriptor
	}
	return (*block.Block)(unsafe.Pointer(small)), nil
}

func emptyLike(b *block.Block, dtype dlpack.DType, dev dlpack.Device) (*block.Block, error) {
	a, err := ndarray.Empty(b.Shape(), dtype, dev)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	return arrayHooks.ToBlock(a)
}

// writeBack gives the caller what Go has written to stand-ins, and frees them all.
func (c *Call) writeBack() error {
	defer c.operation.releaseStandIns()
	for _, s := range c.operation.standIns {
		if !s.written {
			continue
		}
		if err := c.narrow(s.callers, s.ours, c.function.Params[s.param].Name); err != nil {
			return err
		}
	}
	return nil
}

func (op *operation) releaseStandIns() {
	for _, s := range op.standIns {
		s.ours.Release()
	}
	op.standIns = op.standIns[:0]
}

// narrow copies a result to the caller. It may round, but a 64-bit value must fit.
func (c *Call) narrow(callers, ours *block.Block, name string) error {
	if to := callers.Tensor.DType; to == narrowed(ours.Tensor.DType) {
		value, err := firstTooLarge(ours)
		if err != nil {
			return err
		}
		if value != nil {
			return &refusal{statusOverflow, fmt.Sprintf("%s: the result %s holds %v, which does not fit in %v: JAX has 64-bit arrays only with jax_enable_x64",
				c.function.Name, name, value, to)}
		}
	}
	return arrayHooks.CopyBlocks(callers, ours)
}

// firstTooLarge returns an element of a 64-bit tensor that 32 bits cannot hold, or nil.
func firstTooLarge(b *block.Block) (any, error) {
	overflows := func(x float64) bool { return math.IsInf(float64(float32(x)), 0) && !math.IsInf(x, 0) }
	switch b.Tensor.DType {
	case dlpack.Int64:
		return find(b, func(x int64) bool { return int64(int32(x)) != x })
	case dlpack.Uint64:
		return find(b, func(x uint64) bool { return x > math.MaxUint32 })
	case dlpack.Float64:
		return find(b, overflows)
	}
	return find(b, func(x complex128) bool { return overflows(real(x)) || overflows(imag(x)) })
}

func find[T ndarray.Element](b *block.Block, isWanted func(T) bool) (any, error) {
	a, err := arrayHooks.FromBlock(b)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	onHost, values, err := ndarray.Make[T](b.Shape()...)
	if err != nil {
		return nil, err
	}
	defer onHost.Close()
	if err := ndarray.Copy(onHost, a); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(values, isWanted); i >= 0 {
		return values[i], nil
	}
	return nil, nil
}

func elementSize(b *block.Block) int { return b.Tensor.DType.Bits() * b.Tensor.DType.Lanes() / 8 }

// hostBytes returns the memory of a row-major tensor on the CPU, and nil for any other.
func hostBytes(b *block.Block) []byte {
	count, isRowMajor := layout.Measure(b.Shape(), b.Strides())
	if device := b.Tensor.Device.Type; !isRowMajor || device != dlpack.DeviceCPU && device != dlpack.DeviceCUDAHost {
		return nil
	}
	bits := count * int64(b.Tensor.DType.Bits()*b.Tensor.DType.Lanes())
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&b.Tensor.Data)), (bits+7)/8)
}
