// Package block is Go's view of ndb_array, the C block in which a tensor crosses
// every border. Only this package makes one. include/private/block.h
// states its rules.
package block

/*
#cgo CFLAGS: -I${SRCDIR}/../../include
#cgo windows LDFLAGS: -l:libwinpthread.a
#cgo noescape ndb_block_request
#cgo nocallback ndb_block_request
#include <stdlib.h>

#include "private/go_block.h"

static inline ndb_array *block_behind(uintptr_t managed, bool versioned) {
  return ndb_managed_block((ndb_managed){(void *)managed, versioned});
}
static inline ndb_owner *this_owner(void) { return &ndb_self; }
static inline void *go_release(void) { return ndb_release_go_block; }
static inline void *borrower_release(void) { return ndb_block_release_borrower; }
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
	_       uint64 // unused
	Tensor  dlpack.RawTensor
	Flags   dlpack.Flags
	_       int64 // refs: changed only through C, where the race detector does not misread it
	_       uintptr
	_       uint64 // owner and generation
	context uintptr
	release unsafe.Pointer
	fence   unsafe.Pointer
	lender  *Block
}

var _ [unsafe.Sizeof(Block{})]byte = [C.sizeof_ndb_array]byte{}

var (
	self            = C.this_owner()
	goRelease       = C.go_release()
	borrowerRelease = C.borrower_release()
)

// Slice has the layout of ndb_slice.
type Slice struct {
	_                       structs.HostLayout
	Axis, Start, Stop, Step int64
}

// Holder is a reference to Go's side of a block.
type Holder interface{ Release() }

// Owner is what a block keeps until its last reference goes.
type Owner struct {
	Holder Holder
	Fence  unsafe.Pointer // The ndb_fence of the memory, if any.
	Lender *Block         // The block that owns the memory, if Holder only borrows it.
	Pin    bool           // The elements may lie in Go memory.
}

// FlagTransient marks a block whose memory goes when the call that it is lent to returns.
const FlagTransient = C.NDB_FLAG_TRANSIENT

// New returns a block that describes t, or nil if memory has run out.
func New(t *dlpack.Tensor, owner *Owner) *Block {
	b := (*Block)(unsafe.Pointer(C.ndb_block_new(C.int32_t(len(t.Shape)))))
	if b != nil {
		b.Bind(t, owner)
	}
	return b
}

// NewRequest is ndb_block_request, for tests, which cannot call C.
func NewRequest(shape []int64, dtype dlpack.DType, dev dlpack.Device) *Block {
	return (*Block)(unsafe.Pointer(C.ndb_block_request((*C.int64_t)(unsafe.SliceData(shape)), C.int32_t(len(shape)),
		*(*C.ndb_dtype)(unsafe.Pointer(&dtype)), *(*C.ndb_device)(unsafe.Pointer(&dev)))))
}

func (b *Block) c() *C.ndb_array { return (*C.ndb_array)(unsafe.Pointer(b)) }

// Shape returns the block's own shape.
func (b *Block) Shape() []int64 { return unsafe.Slice(b.Tensor.Shape, b.Tensor.NDim) }

// Strides returns the block's own strides.
func (b *Block) Strides() []int64 { return unsafe.Slice(b.Tensor.Strides, b.Tensor.NDim) }

// Describe makes t describe b. The slices are the block's own.
func (b *Block) Describe(t *dlpack.Tensor) {
	t.Device, t.DType, t.ByteOffset = b.Tensor.Device, b.Tensor.DType, b.Tensor.ByteOffset
	t.ReadOnly, t.Padded = b.Flags&dlpack.FlagReadOnly != 0, b.Flags&dlpack.FlagSubBytePadded != 0
	t.Shape, t.Strides = b.Shape(), b.Strides()
	if t.Device.IsHost() {
		t.Data = *(*unsafe.Pointer)(unsafe.Pointer(&b.Tensor.Data))
	} else {
		t.Handle = b.Tensor.Data
	}
}

// Bind makes the block of a request describe t, which has the shape asked for.
func (b *Block) Bind(t *dlpack.Tensor, owner *Owner) {
	entry := entry{holder: owner.Holder}
	if t.Device.IsHost() {
		if owner.Pin && t.Data != nil {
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
	b.fence, b.lender = owner.Fence, owner.Lender
	// Last, since its lock is how the race detector sees that t is read before it is reused.
	b.context, b.release = bound.put(entry), goRelease
}

// Move changes the first element and the dtype of a view on the CPU that C has begun.
func (b *Block) Move(bytes int64, dtype dlpack.DType, padded bool) {
	if b.Tensor.Data != 0 {
		b.Tensor.Data += uintptr(bytes)
	}
	if b.Tensor.DType = dtype; !padded {
		b.Flags &^= dlpack.FlagSubBytePadded
	}
}

// Holder returns what b was bound to, or the block that it is a view of. It returns nil
// if this runtime did not bind that.
func (b *Block) Holder() Holder {
	if b.release == borrowerRelease {
		b = b.lender
	}
	if b.release != goRelease {
		return nil
	}
	return bound.get(b.context)
}

// Root returns the block that owns b's memory: the one for a borrower to retain.
func (b *Block) Root() *Block { return cmp.Or(b.lender, b) }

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
