// Package block is Go's view of ndb_array, the C block in which a tensor crosses
// every border. include/private/block.h states its rules.
package block

/*
#cgo CFLAGS: -I${SRCDIR}/../../include
#include <stdlib.h>

#include "private/go_block.h"

static inline ndb_array *block_behind(uintptr_t managed, bool versioned) {
  return ndb_managed_block((ndb_managed){(void *)managed, versioned});
}
static inline ndb_owner *this_owner(void) { return &ndb_self; }
static inline void *go_release(void) { return ndb_release_go_block; }
*/
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	_ "github.com/ndbridge/ndbridge/include" // The headers above.
)

// Block has the layout of ndb_array, and always lies in C memory.
type Block struct {
	_       structs.HostLayout
	_       uint64 // size
	Tensor  dlpack.RawTensor
	Flags   dlpack.Flags
	_       int64 // refs: changed only through C, where the race detector does not misread it
	_       uintptr
	_       uint64 // owner and generation
	context uintptr
	release unsafe.Pointer
	Fence   unsafe.Pointer
	Lender  *Block
}

var _ [unsafe.Sizeof(Block{})]byte = [C.sizeof_ndb_array]byte{}

var (
	self      = C.this_owner()
	goRelease = C.go_release()
)

// Converter turns arrays into blocks and back. Package ndarray provides it,
// through package private.
type Converter[Array any] struct {
	// ToBlock returns a block with its own reference to a's buffer.
	ToBlock func(a Array) (*Block, error)
	// Move binds b, a new block with a's number of axes, to the first array of a new
	// buffer. It takes a, even when it fails. Nothing else may refer to a.
	Move func(a Array, b *Block) error
	// FromBlock returns a new array over b, and leaves the caller's reference alone.
	FromBlock func(b *Block) (Array, error)
}

// Holder is a reference to Go's side of a block.
type Holder interface{ Release() }

// New returns a block to be bound, or nil if memory has run out.
func New(ndim int) *Block { return (*Block)(unsafe.Pointer(C.ndb_block_new(C.int32_t(ndim)))) }

func (b *Block) c() *C.ndb_array { return (*C.ndb_array)(unsafe.Pointer(b)) }

// Shape returns the block's own shape.
func (b *Block) Shape() []int64 { return unsafe.Slice(b.Tensor.Shape, b.Tensor.NDim) }

// Strides returns the block's own strides.
func (b *Block) Strides() []int64 { return unsafe.Slice(b.Tensor.Strides, b.Tensor.NDim) }

// Bind makes a new block describe t, and keep holder until its last reference
// goes. With pin, t.Data may be Go memory.
func (b *Block) Bind(t *dlpack.Tensor, holder Holder, pin bool) {
	entry := entry{holder: holder}
	if t.Device.IsHost() {
		if pin && t.Data != nil {
			entry.pinner.Pin(t.Data)
		}
		// Stored as a pointer, so that cgocheck2 verifies the pin.
		*(*unsafe.Pointer)(unsafe.Pointer(&b.Tensor.Data)) = t.Data
	} else {
		b.Tensor.Data = t.Handle
	}
	b.Tensor.Device, b.Tensor.DType, b.Tensor.ByteOffset = t.Device, t.DType, t.ByteOffset
	shape, strides := b.Shape(), b.Strides()
	for axis, length := range t.Shape { // Faster than copy, for so few.
		shape[axis], strides[axis] = length, t.Strides[axis]
	}
	if t.ReadOnly {
		b.Flags |= dlpack.FlagReadOnly
	}
	if t.Padded {
		b.Flags |= dlpack.FlagSubBytePadded
	}
	b.context, b.release = bound.put(entry), goRelease
}

// Holder returns what b was bound to, or nil if this runtime did not bind it.
func (b *Block) Holder() Holder {
	if b.release != goRelease {
		return nil
	}
	return bound.get(atomic.AndUintptr(&b.context, ^uintptr(mayPark)) &^ mayPark)
}

// Root returns the block that owns b's memory: the one for a borrower to retain.
func (b *Block) Root() *Block { return cmp.Or(b.Lender, b) }

// Retain adds a reference.
func (b *Block) Retain() { C.ndb_block_retain(b.c()) }

// Release drops a reference. It may run foreign code: hold no lock.
func (b *Block) Release() { C.ndb_block_release(b.c()) }

// Export returns a managed tensor with its own reference, or nil if memory has run out.
func (b *Block) Export(versioned bool) unsafe.Pointer {
	return C.ndb_block_export(b.c(), C.bool(versioned))
}

// Behind returns the block behind a managed tensor of either kind, borrowed, if
// this library exported it. Otherwise it returns nil.
func Behind(managed any) *Block {
	var address unsafe.Pointer
	m, versioned := managed.(*dlpack.ManagedTensorVersioned)
	if versioned {
		address = unsafe.Pointer(m)
	} else {
		address = unsafe.Pointer(managed.(*dlpack.ManagedTensor))
	}
	var pin runtime.Pinner // A foreign struct may have been built in Go memory.
	pin.Pin(address)
	defer pin.Unpin()
	return (*Block)(unsafe.Pointer(C.block_behind(C.uintptr_t(uintptr(address)), C.bool(versioned))))
}

// Counts returns the tensors that this library's C code has imported and
// exported, and whose deleters have not run.
func Counts() (imports, exports int64) {
	return atomic.LoadInt64((*int64)(&self.live_imports)), atomic.LoadInt64((*int64)(&self.live_exports))
}

//export ndbGoRelease
func ndbGoRelease(handle C.uintptr_t) {
	// A deleter cannot fail, and a panic must not cross into C.
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Fprintf(os.Stderr, "ndbridge: panic while freeing a tensor: %v\n%s", cause, debug.Stack())
		}
	}()
	entry := bound.take(uintptr(handle))
	entry.pinner.Unpin()
	entry.holder.Release()
}
