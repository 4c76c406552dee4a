//go:build cgo

package ndarray

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/hooks"
)

// errNoCgo is set in builds that cannot exchange managed tensors. A variable that is declared
// with the type error would keep go doc from listing the constructors under Array.
var errNoCgo = error(nil)

var errNoBlock = errorf(ErrOutOfMemory, "cannot allocate a tensor descriptor")

func blockCounts() (imports, exports int64) { return block.Counts() }

// ToBlock returns a block with its own reference to a's buffer. For a protected copy of
// an argument, that is the caller's own memory again.
func (hookSet) ToBlock(a *Array) (*block.Block, error) {
	if source := a.unguarded(); source != nil {
		defer source.drop()
		a = source
	}
	return a.toBlock((*fence).share)
}

func (a *Array) toBlock(order func(*fence) error) (*block.Block, error) {
	if err := a.hold(); err != nil {
		return nil, err
	}
	owner, err := a.asOwner(order)
	if err != nil {
		a.drop()
		return nil, err
	}
	var t dlpack.Tensor
	a.describeIn(&t)
	b := block.New(&t, &owner)
	if b == nil {
		a.drop()
		return nil, errNoBlock
	}
	return b, nil
}

// EmptyFor is [Empty] for a request, to be followed by MoveToBlock.
func (hookSet) EmptyFor(request *block.Block) (*Array, error) {
	return made(empty(request.Shape(), request.Tensor.DType, request.Tensor.Device))
}

// ZerosFor is [Zeros] for a request, to be followed by MoveToBlock.
func (hookSet) ZerosFor(request *block.Block) (*Array, error) {
	return made(zeros(request.Shape(), request.Tensor.DType, request.Tensor.Device))
}

// MoveToBlock binds the block of a request to a new array, which has the shape asked for.
// It takes a, even when it fails. Nothing else may refer to a.
func (hookSet) MoveToBlock(a *Array, request *block.Block) error {
	owner, err := a.asOwner((*fence).share)
	if err != nil {
		a.drop()
		return err
	}
	if a == &a.buf.first && a.buf.isPlainCPU() { // Another allocator may keep the tensor that it saw.
		a.buf.madeForBlock = true
	}
	var t dlpack.Tensor
	a.describeIn(&t)
	request.Bind(&t, &owner)
	return nil
}

// LabelOrigin names the place where b's buffer was made, for a leak report.
func (hookSet) LabelOrigin(b *block.Block, label string) {
	if buf, ours := b.Holder().(*buffer); ours {
		buf.labelOrigin(label)
	}
}

// asOwner prepares a held array for a block, which will take over the caller's reference.
func (a *Array) asOwner(order func(*fence) error) (owner block.Owner, err error) {
	if a.device.Type >= dlpack.DevicePrivate {
		return owner, errorf(ErrDevice, "memory on %v has no address in this process: copy it to the cpu first", a.device)
	}
	owner.Holder = a.buf
	if a.buf.isPlainCPU() {
		return owner, nil
	}
	owner.Pin = true
	if loan, ok := a.buf.alloc.(*blockAlloc); ok {
		owner.Lender = loan.block
	}
	if a.buf.fence != nil {
		owner.Fence, err = a.buf.fence.inC(), order(a.buf.fence)
	}
	return owner, err
}

// FromBlock returns a new array over b, and leaves the caller's reference alone.
func (hookSet) FromBlock(b *block.Block) (*Array, error) {
	buf, ours := b.Holder().(*buffer)
	if !ours {
		return fromRaw(&blockAlloc{rawAlloc: rawAlloc{&b.Tensor, b.Flags}, block: b.Root()}, &b.Tensor)
	}
	if buf.fence != nil { // The block may have come from an export.
		if err := buf.fence.share(); err != nil {
			return nil, err
		}
	}
	buf.cameFromBlock.Store(true)
	a := &Array{
		buf: buf, device: b.Tensor.Device, dtype: b.Tensor.DType,
		offset:   int64(b.Tensor.Data-address(&buf.tensor)) + int64(b.Tensor.ByteOffset),
		readOnly: b.Flags&dlpack.FlagReadOnly != 0,
		padded:   b.Flags&dlpack.FlagSubBytePadded != 0,
	}
	a.setShape(b.Shape())
	copy(a.strides(), b.Strides())
	buf.refs.Add(1)
	return a, nil
}

// blockAlloc lends the memory of a block that this runtime did not make.
type blockAlloc struct {
	hooks.Borrowed
	rawAlloc
	block *block.Block
}

func (b *blockAlloc) AllocData(t *dlpack.Tensor) error {
	b.block.Retain()
	return b.rawAlloc.AllocData(t)
}

func (b *blockAlloc) lendingBlock() unsafe.Pointer { return unsafe.Pointer(b.block) }

func (b *blockAlloc) FreeData(*dlpack.Tensor) { b.block.Release() }

func (a *Array) exportManaged(versioned bool) (unsafe.Pointer, error) {
	b, err := a.toBlock(func(f *fence) error { return f.orderExport(a.device) })
	if err != nil {
		return nil, err
	}
	defer b.Release()
	if m := b.Export(versioned); m != nil {
		return m, nil
	}
	return nil, errNoBlock
}

// unwrapExport takes m if it is one of this library's own exports, so that
// round trips do not nest. Otherwise it returns nil, nil.
func unwrapExport(m managed) (*Array, error) {
	b := block.Behind(m)
	if b == nil {
		return nil, nil
	}
	a, err := hookSet{}.FromBlock(b)
	_ = m.Delete() // It fails only without cgo.
	return a, err
}
