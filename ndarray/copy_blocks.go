//go:build cgo

package ndarray

import (
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/panics"
	"github.com/ndbridge/ndbridge/internal/private"
	"github.com/ndbridge/ndbridge/ndarray/internal/kernel"
)

func init() { private.Provide(block.Copier(copyBlocks)) }

// copyBlocks implements [block.Copier]. Building two Arrays would cost more than
// copying thousands of elements. It leaves to [Copy] whatever that refuses or sends
// through a temporary. A block on the CPU has no fence and no byte offset.
func copyBlocks(dst, src *block.Block) bool {
	to, from := &dst.Tensor, &src.Tensor
	if to.Device.Type != dlpack.DeviceCPU || from.Device.Type != dlpack.DeviceCPU ||
		dst.Flags&dlpack.FlagReadOnly != 0 || !slices.Equal(dst.Shape(), src.Shape()) ||
		!kernel.CanCast(to.DType, from.DType) || overlapsItself(dst.Shape(), dst.Strides()) {
		return false
	}
	dstOperand, dstLo, dstHi := blockOperand(dst)
	srcOperand, srcLo, srcHi := blockOperand(src)
	if dstLo < srcHi && srcLo < dstHi {
		return false
	}
	// After a fault, the general path meets it again and reports it.
	return panics.OnFault(func() { kernel.Copy(dst.Shape(), dstOperand, srcOperand) }) == nil
}

// blockOperand also returns the addresses that b spans.
func blockOperand(b *block.Block) (operand kernel.Operand, lo, hi int64) {
	t := dlpack.Tensor{
		DType: b.Tensor.DType, Shape: b.Shape(), Strides: b.Strides(), Padded: b.Flags&dlpack.FlagSubBytePadded != 0,
	}
	lo, hi = span(&t)
	data := *(*unsafe.Pointer)(unsafe.Pointer(&b.Tensor.Data))
	operand = kernel.Operand{Data: data, Strides: t.Strides, DType: t.DType, Padded: t.Padded}
	return operand, int64(b.Tensor.Data) + lo, int64(b.Tensor.Data) + hi
}
