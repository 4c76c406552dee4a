package memory

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// sharedName is the name of every memfd. The Python package finds mappings by it.
const sharedName = "ndbridge"

// Shared is an [ndarray.NDAlloc] for host memory that other processes can map.
// Each buffer is a zeroed memfd, and holds one file descriptor. It has no name in
// any file system, so the kernel frees it when its last user exits or is killed.
//
// Do not put a [Pool] over it: another process may still use a freed block.
type Shared struct{}

// segment is a mapped memfd, and the Context of a shared tensor.
type segment struct {
	fd    int
	pages []byte
}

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
	fd, err := createMemfd(size)
	if err == nil {
		err = mapSegment(t, fd, size)
	}
	if err != nil {
		return fmt.Errorf("memory: share %d bytes: %w: %w", size, ndarray.ErrOutOfMemory, err)
	}
	return nil
}

func checkShareable(dev dlpack.Device) error {
	if dev != dlpack.CPU() {
		return fmt.Errorf("%w: shared memory is for the cpu, got %v", ndarray.ErrDevice, dev)
	}
	return nil
}

func createMemfd(size int64) (int, error) {
	// A memfd escapes the kernel's own test for hopeless allocations.
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil && uint64(size) > (info.Totalram+info.Totalswap)*uint64(info.Unit) {
		return 0, errors.New("more than the machine has")
	}
	fd, err := unix.MemfdCreate(sharedName, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, os.NewSyscallError("memfd_create", err)
	}
	if err = unix.Ftruncate(fd, size); err == nil {
		// If another process could shrink it, reading would raise SIGBUS.
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

// mapSegment takes fd, even when it fails.
func mapSegment(t *dlpack.Tensor, fd int, size int64) error {
	pages, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		_ = unix.Close(fd)
		return os.NewSyscallError("mmap", err)
	}
	t.Data, t.Context = unsafe.Pointer(&pages[0]), &segment{fd, pages}
	return nil
}

// FreeData unmaps t in this process.
func (Shared) FreeData(t *dlpack.Tensor) {
	s := t.Context.(*segment)
	// The last reference is gone, so no caller could act on a failure.
	_ = unix.Munmap(s.pages)
	_ = unix.Close(s.fd)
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
	s, ok := t.Context.(*segment)
	if !ok {
		return nil, 0, fmt.Errorf("memory: shared file: %w: the array is not in shared memory", ndarray.ErrDevice)
	}
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("memory: shared file: %w", os.NewSyscallError("dup", err))
	}
	return os.NewFile(uintptr(fd), "memfd:"+sharedName), int64(uintptr(t.Data) - uintptr(unsafe.Pointer(&s.pages[0]))), nil
}

// OpenShared maps all of a file from [SharedFile] as one axis of bytes, to be
// shaped with [ndarray.Array.View]. The caller may close the file at once. For
// any other kind of file, the error wraps [ndarray.ErrMalformed].
func OpenShared(file *os.File) (*ndarray.Array, error) {
	// File.Fd returns an invalid descriptor for a nil or closed file.
	seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, fmt.Errorf("memory: open shared: %w: want an open memfd that is sealed against shrinking", ndarray.ErrMalformed)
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
	fd, err := unix.FcntlInt(r.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	return mapSegment(t, fd, max(t.NumBytes(), 1))
}
