package hooks

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

// CFence is an ndarray.Fence that is written in C, so that a block can carry it to code that
// never enters Go. That code knows the streams of CUDA alone.
type CFence interface {
	// InC returns the ndb_fence.
	InC() unsafe.Pointer
}

// BlockFencer is the driver of a [CFence]. Fence is ndarray.Fence.
type BlockFencer[Fence any] interface {
	// FenceOf is NewFence for another library's ndb_array, whose fence it borrows.
	FenceOf(block unsafe.Pointer, dev dlpack.Device) (Fence, error)
}
