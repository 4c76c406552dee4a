//go:build cgo

package ndarray

import (
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
)

// CopyBlocks is [Copy] for blocks. It builds no Array for a plain copy on the CPU,
// where two would cost more than copying thousands of elements.
func (h hookSet) CopyBlocks(dst, src *block.Block) error {
	var to, from dlpack.Tensor
	dst.Describe(&to)
	src.Describe(&from)
	if to.Device.Type == dlpack.DeviceCPU && from.Device.Type == dlpack.DeviceCPU && !mayOverlap(&to, &from) {
		err := checkCopy(&to, &from)
		if err == nil {
			err = copyOnHost(&to, &from)
		}
		return opError("copy", err)
	}
	dstArray, err := h.FromBlock(dst)
	if err != nil {
		return err
	}
	defer dstArray.Close()
	srcArray, err := h.FromBlock(src)
	if err != nil {
		return err
	}
	defer srcArray.Close()
	return Copy(dstArray, srcArray)
}

// ConvertBlock is [Array.AsType] for a block. It binds a request for the result. On the CPU
// it builds no Array for src, as CopyBlocks does not.
func (h hookSet) ConvertBlock(request, src *block.Block) error {
	dtype := request.Tensor.DType
	if src.Tensor.Device.Type != dlpack.DeviceCPU || dtype.Bits()%8 != 0 {
		return h.convertAnyBlock(request, src)
	}
	var to, from dlpack.Tensor
	src.Describe(&from)
	if err := checkCast(dtype, from.DType); err != nil {
		return opError("convert", err)
	}
	a, err := empty(from.Shape, dtype, from.Device)
	if err != nil {
		return opError("convert", err)
	}
	a.describeIn(&to)
	if err := copyOnHost(&to, &from); err != nil {
		a.drop()
		return opError("convert", err)
	}
	a.joinScopeOf(nil)
	return h.MoveToBlock(a, request)
}

func (h hookSet) convertAnyBlock(request, src *block.Block) error {
	a, err := h.FromBlock(src)
	if err != nil {
		return err
	}
	defer a.Close()
	converted, err := a.AsType(request.Tensor.DType)
	if err != nil {
		return err
	}
	return h.MoveToBlock(converted, request)
}
