//go:build cgo

package ndarray

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/private"
)

// errNoCgo is set in builds that cannot exchange managed tensors.
var errNoCgo error

var errNoBlock = errorf(ErrOutOfMemory, "cannot allocate a tensor descriptor")

func init() {
	private.Provide(block.Converter[*Array]{ToBlock: (*Array).toBlock, Move: (*Array).moveToBlock, FromBlock: fromBlock})
}

// blockCounts also brings the totals up to date, so read it before them.
func blockCounts() (imports, exports int64) {
	block.ReleaseParked()
	return block.Counts()
}

// newBuffer returns a zero buffer. It first frees the parked one, which must not
// count towards the peak, and whose place on Go's heap can serve again.
func newBuffer() *buffer {
	if b, ok := block.ReleaseParked().(*buffer); ok {
		*b = buffer{}
		return b
	}
	return new(buffer)
}

// toBlock implements [block.Converter].
func (a *Array) toBlock() (*block.Block, error) {
	if err := a.hold(); err != nil {
		return nil, err
	}
	if err := a.checkExportable(); err != nil {
		a.drop()
		return nil, err
	}
	b := block.New(len(a.shape()))
	if b == nil {
		a.drop()
		return nil, errNoBlock
	}
	a.bind(b)
	return b, nil
}

// moveToBlock implements [block.Converter].
func (a *Array) moveToBlock(b *block.Block) error {
	if err := a.checkExportable(); err != nil {
		a.drop()
		return err
	}
	// Only the statistics can tell when such a buffer is freed.
	mayPark := a.buf.isPlainCPU() && a.buf.charge <= maxRecycled && a.buf.watchers.Load() == nil
	a.bind(b)
	if mayPark {
		b.AllowParking()
	}
	return nil
}

func (a *Array) checkExportable() error {
	if a.device.Type >= dlpack.DevicePrivate {
		return errorf(ErrDevice, "memory on %v has no address in this process: copy it to the cpu first", a.device)
	}
	return nil
}

// bind describes a in a new block, and gives it the reference that the caller holds.
func (a *Array) bind(b *block.Block) {
	if loan, ok := a.buf.alloc.(*blockAlloc); ok {
		b.Lender = loan.block
	}
	if a.buf.fence != nil {
		b.Fence = a.buf.fence.Pointer()
	}
	var t dlpack.Tensor
	a.describeIn(&t)
	// Last, since its lock is how the race detector sees that a is read before it is reused.
	b.Bind(&t, a.buf, !a.buf.isPlainCPU())
}

// fromBlock implements [block.Converter].
func fromBlock(b *block.Block) (*Array, error) {
	buf, ours := b.Holder().(*buffer)
	if !ours {
		return fromRaw(&blockAlloc{rawAlloc: rawAlloc{&b.Tensor, b.Flags}, block: b.Root()}, &b.Tensor)
	}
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
	private.Borrowed
	rawAlloc
	block *block.Block
}

func (b *blockAlloc) AllocData(t *dlpack.Tensor) error {
	b.block.Retain()
	return b.rawAlloc.AllocData(t)
}

func (b *blockAlloc) borrowFence(fencer private.Fencer) (private.Fence, error) {
	return fencer.FenceOf(unsafe.Pointer(b.block))
}

func (b *blockAlloc) FreeData(*dlpack.Tensor) { b.block.Release() }

func (a *Array) exportManaged(versioned bool) (unsafe.Pointer, error) {
	b, err := a.toBlock()
	if err != nil {
		return nil, err
	}
	defer b.Release()
	if a.buf.fence != nil {
		if err := a.buf.fence.Export(a.device); err != nil {
			return nil, err
		}
	}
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
	a, err := fromBlock(b)
	_ = m.Delete() // It fails only without cgo.
	return a, err
}
