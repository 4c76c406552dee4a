package memory

import (
	"errors"
	"fmt"
	"os"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/system"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Shared is an [ndarray.NDAlloc] for host memory that other processes can map.
// Each buffer is a zeroed memfd, and holds one file descriptor. It has no name in
// any file system, so the kernel frees it when its last user exits or is killed.
//
// Only Linux has it: elsewhere the error wraps [errors.ErrUnsupported].
type Shared struct{}

// EmptyShared returns a zeroed array in [Shared] memory, whatever the CPU's
// allocator. It counts towards the CPU's [SetLimit].
func EmptyShared(shape []int64, dtype dlpack.DType) (*ndarray.Array, error) {
	alloc := choiceFor(dlpack.CPU()).budget.limit(Shared{})
	return ndarray.FromNDAlloc(alloc, shape, dtype, dlpack.CPU())
}

// AllocData creates and maps a memfd for t. Running out of file descriptors is
// also [ndarray.ErrOutOfMemory].
func (Shared) AllocData(t *dlpack.Tensor) error {
	if err := checkShareable(t.Device); err != nil {
		return fmt.Errorf("memory: share: %w", err)
	}
	size := max(t.NumBytes(), 1) // The kernel refuses empty mappings.
	shared, err := system.NewShared(size)
	if err != nil {
		return fmt.Errorf("memory: share %d bytes: %w", size, withKind(ndarray.ErrOutOfMemory, err))
	}
	t.Data, t.Context = shared.Data, shared
	return nil
}

func checkShareable(dev dlpack.Device) error {
	if dev != dlpack.CPU() {
		return fmt.Errorf("%w: shared memory is for the cpu, got %v", ndarray.ErrDevice, dev)
	}
	return nil
}

// FreeData unmaps t in this process.
func (Shared) FreeData(t *dlpack.Tensor) { t.Context.(*system.Shared).Unmap() }

// withKind gives err a kind, unless the system merely lacks shared memory.
func withKind(kind, err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, kind) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// SharedFile returns a new descriptor for the memfd behind a, and the offset in
// it of a's first element. Send the file through [os/exec.Cmd].ExtraFiles or a
// Unix socket, and close it: until then it keeps the memory. For an array that is
// not in [Shared] memory, the error wraps [ndarray.ErrDevice].
func SharedFile(a *ndarray.Array) (file *os.File, byteOffset int64, err error) {
	held, err := a.Retain()
	if err != nil {
		return nil, 0, err
	}
	defer held.Close()
	t, err := held.Tensor()
	if err != nil {
		return nil, 0, err
	}
	s, ok := t.Context.(*system.Shared)
	if !ok {
		return nil, 0, fmt.Errorf("memory: shared file: %w: the array is not in shared memory", ndarray.ErrDevice)
	}
	if file, err = s.File(); err != nil {
		return nil, 0, fmt.Errorf("memory: shared file: %w", err)
	}
	return file, int64(uintptr(t.Data) - uintptr(s.Data)), nil
}

// OpenShared maps all of a file from [SharedFile] as one axis of bytes, to be
// shaped with [ndarray.Array.View]. The caller may close the file at once. For
// any other kind of file, the error wraps [ndarray.ErrMalformed].
func OpenShared(file *os.File) (*ndarray.Array, error) {
	if err := system.CheckShared(file); err != nil {
		return nil, fmt.Errorf("memory: open shared: %w", withKind(ndarray.ErrMalformed, err))
	}
	info, err := file.Stat()
	if err != nil {
		return nil, fmt.Errorf("memory: open shared: %w", err)
	}
	return ndarray.FromNDAlloc(received{file: file}, []int64{info.Size()}, dlpack.Uint8, dlpack.CPU())
}

// received is Shared over a memfd that exists.
type received struct {
	Shared
	file *os.File
}

func (r received) AllocData(t *dlpack.Tensor) error {
	shared, err := system.OpenShared(r.file, max(t.NumBytes(), 1))
	if err == nil {
		t.Data, t.Context = shared.Data, shared
	}
	return err
}
