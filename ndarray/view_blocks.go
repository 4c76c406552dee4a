//go:build cgo

package ndarray

import (
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
)

// The hooks here complete a view that C has begun, as its parent's block with a new shape.
// On the CPU they build no Array and bind nothing, so C can release the view without entering Go again.

// ViewBlock is [Array.View], to the view's shape.
func (hookSet) ViewBlock(view, parent *block.Block, dtype dlpack.DType, byteOffset int64) error {
	var to, from dlpack.Tensor
	view.Describe(&to)
	parent.Describe(&from)
	to.DType = dtype
	return opError("view", finishView(view, parent, &to, reinterpret(&to, &from, byteOffset)))
}

// ReshapeBlock is [Array.Reshape], to the view's shape.
func (hookSet) ReshapeBlock(view, parent *block.Block) error {
	var to, from dlpack.Tensor
	view.Describe(&to)
	parent.Describe(&from)
	return opError("reshape", finishView(view, parent, &to, reshape(&to, &from)))
}

// TransposeBlock is [Array.Transpose].
func (hookSet) TransposeBlock(view, parent *block.Block, axes []int64) error {
	var to, from dlpack.Tensor
	view.Describe(&to)
	parent.Describe(&from)
	return opError("transpose", finishView(view, parent, &to, transpose(&to, &from, axes)))
}

// SelectBlock takes each slice as [Array.Slice] does. If it is given room for the layout
// between the steps, it then reshapes the result to the view's shape.
func (hookSet) SelectBlock(view, parent *block.Block, cuts []block.Slice, room *[2 * dlpack.MaxDims]int64) error {
	var to, from dlpack.Tensor
	view.Describe(&to)
	parent.Describe(&from)
	shape, strides := to.Shape, to.Strides
	if room != nil {
		shape, strides = room[:len(from.Shape)], room[dlpack.MaxDims:][:len(from.Shape)]
	}
	for axis := range shape {
		shape[axis], strides[axis] = from.Shape[axis], from.Strides[axis]
	}
	from.Shape, from.Strides = shape, strides
	for _, cut := range cuts {
		if err := narrow(&from, int(cut.Axis), cut.Start, cut.Stop, cut.Step); err != nil {
			return opError("slice", err)
		}
	}
	to.ByteOffset = from.ByteOffset
	var err error
	if room != nil {
		err = reshape(&to, &from)
	}
	return opError("slice", finishView(view, parent, &to, err))
}

// finishView gives a view the layout to, unless err refuses that.
func finishView(view, parent *block.Block, to *dlpack.Tensor, err error) error {
	if err != nil {
		return err
	}
	moved := int64(to.ByteOffset - parent.Tensor.ByteOffset)
	if to.Device.Type == dlpack.DeviceCPU {
		view.Move(moved, to.DType, to.Padded)
		return nil
	}
	a, err := hookSet{}.FromBlock(parent) // The view needs the fence of a buffer.
	if err != nil {
		return err
	}
	defer a.Close()
	v := a.newView(to.Shape)
	copy(v.strides(), to.Strides)
	v.offset, v.dtype, v.padded = v.offset+moved, to.DType, to.Padded
	view.Flags = 0
	return hookSet{}.MoveToBlock(v, view)
}
