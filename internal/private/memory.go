package private

import (
	"io"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Leaks reaches the records of where buffers were made.
type Leaks struct {
	// Requested is set if the environment asks for a report at exit.
	Requested bool
	// LastBufferID returns the identity of the newest buffer.
	LastBufferID func() uint64
	// ReportAfter is the leak report for the buffers newer than the one given.
	ReportAfter func(bufferID uint64) string
	// Label names the origin of the buffer that a block holds, unless it has a name.
	Label func(holder any, label string)
}

// Buffers reaches the buffer behind an array.
type Buffers[Array any] struct {
	// Bytes returns all of a's buffer as one axis of bytes, in no scope.
	Bytes func(a Array) (Array, error)
	// Rebase returns a's layout over a copy of Bytes(a), in a's scope.
	Rebase func(a, copied Array) (Array, error)
	// OnFree has freed called just before a's buffer is freed. Nobody may close
	// a meanwhile.
	OnFree func(a Array, freed func())
}

// Scopes lets a member that is not an array put what it derives in its own scope.
type Scopes[Scope any] struct {
	// Of returns the scope of a comparable member, or nil.
	Of func(member io.Closer) Scope
}

// Allocators reaches the table behind ndarray.Empty. Only package memory writes it.
type Allocators[Alloc any] struct {
	// Set makes alloc serve dev. Nil is the plain allocator.
	Set func(dev dlpack.Device, alloc Alloc)
}

// Limits lets several libraries in one process keep one limit on live bytes.
type Limits struct {
	// SetJoint is memory.SetLimit, counting in *used, which must last for good.
	// Nil keeps the counter that dev has.
	SetJoint func(dev dlpack.Device, maxBytes int64, used *int64) error
}
