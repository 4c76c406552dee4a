package ndarray

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/system"
)

const (
	cpuAlignment = 64                      // JAX copies anything less aligned.
	minHugePaged = 2 * system.HugePageSize // Allocations from this size on ask for huge pages.
)

// cpuDevice is the DeviceAPI of the host. A tensor's Context is its [system.Mapping],
// which starts out zero, or the start of its chunk of the heap.
type cpuDevice struct{}

func (cpuDevice) Attribute(dev dlpack.Device, attr Attribute) (value int64, err error) {
	switch attr {
	case AttrAlignment:
		value = cpuAlignment
	case AttrTotalMemory:
		value, _, err = system.Memory()
	case AttrFreeMemory:
		_, value, err = system.Memory()
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return 0, fmt.Errorf("ndarray: attribute %d of %v: %w", attr, dev, err)
	}
	return value, nil
}

func (cpuDevice) Alloc(t *dlpack.Tensor, memoryScope string) error {
	if memoryScope != "" && memoryScope != "global" {
		return errorf(ErrDevice, "cpu has no memory scope %q", memoryScope)
	}
	size := t.NumBytes()
	if size >= minMapped {
		switch mapping, err := system.MapZeros(size); {
		case err == nil:
			t.Data, t.Context = mapping.Data, mapping
			return nil
		case !errors.Is(err, errors.ErrUnsupported):
			return cannotAllocate(size)
		}
	} else if checked.On {
		if mapping, err := mapChecked(size); err == nil {
			t.Data, t.Context = mapping.Data, mapping
			return nil
		}
	}
	alignment := int64(cpuAlignment)
	if size >= minHugePaged {
		alignment = system.HugePageSize
	}
	list, rounded := classOf(size)
	chunk := list.pop()
	if chunk == nil {
		if chunk = heapAlloc(rounded + alignment); chunk == nil {
			return cannotAllocate(size)
		}
	}
	t.Data, t.Context = alignUp(chunk, uintptr(alignment)), chunk
	if size >= minHugePaged {
		system.PreferHugePages(unsafe.Slice((*byte)(t.Data), size))
	}
	return nil
}

// startsZero reports whether a new buffer is fresh from the system.
func (b *buffer) startsZero() bool {
	_, mapped := b.tensor.Context.(system.Mapping)
	return mapped && b.isPlainCPU()
}

func cannotAllocate(size int64) error {
	return errorf(ErrOutOfMemory, "cannot allocate %d bytes on cpu", size)
}

func (cpuDevice) Free(t *dlpack.Tensor) {
	switch chunk := t.Context.(type) {
	case system.Mapping:
		if t.NumBytes() < minMapped {
			unmapChecked(chunk)
		} else {
			chunk.Unmap()
		}
	case unsafe.Pointer:
		if list, rounded := classOf(t.NumBytes()); !list.push(chunk, rounded) {
			heapFree(chunk)
		}
	}
}

func (cpuDevice) Copy(dst, src *dlpack.Tensor, _ Stream) error {
	if !dst.Device.IsHost() || !src.Device.IsHost() {
		return errorf(ErrDevice, "cpu cannot copy from %v to %v", src.Device, dst.Device)
	}
	copy(hostBytes(dst), hostBytes(src))
	return nil
}

func (cpuDevice) Synchronize(dlpack.Device, Stream) error { return nil }

// hostBytes returns the memory of a contiguous host tensor.
func hostBytes(t *dlpack.Tensor) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(t.Data, t.ByteOffset)), t.NumBytes())
}

func alignUp(p unsafe.Pointer, alignment uintptr) unsafe.Pointer {
	return unsafe.Add(p, -uintptr(p)&(alignment-1))
}
