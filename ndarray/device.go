package ndarray

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Stream is a device's queue of work, in the device's own numbering. Zero is
// the queue that its DeviceAPI uses by default.
type Stream uintptr

// Attribute is a property of a device.
type Attribute int

// The attributes that a device may report.
const (
	AttrAlignment   Attribute = iota + 1 // Bytes to which allocations are aligned.
	AttrTotalMemory                      // Bytes of memory.
	AttrFreeMemory                       // Bytes of memory not in use.
)

// DeviceAPI drives one type of device. It must be safe for concurrent use.
type DeviceAPI interface {
	// Attribute reports a property of dev. For one that it does not know, the
	// error wraps [errors.ErrUnsupported].
	Attribute(dev dlpack.Device, attr Attribute) (int64, error)
	// Alloc is [NDAlloc].AllocData in a memory scope: a kind of memory that the
	// device defines, such as a texture. "" and "global" are the ordinary kind.
	Alloc(t *dlpack.Tensor, memoryScope string) error
	// Free is [NDAlloc].FreeData.
	Free(t *dlpack.Tensor)
	// Copy queues a copy between contiguous tensors of one size in bytes, which
	// do not overlap. One of them may be in host memory. The stream is of dst's
	// device, unless that is the host.
	Copy(dst, src *dlpack.Tensor, stream Stream) error
	// Synchronize waits for the work queued on stream.
	Synchronize(dev dlpack.Device, stream Stream) error
}

// StridedCopier is a [DeviceAPI] that can change a layout without the host.
type StridedCopier interface {
	// CopyStrided queues a copy between tensors of one device, shape and dtype,
	// with any strides. They do not overlap, and elements are whole bytes.
	CopyStrided(dst, src *dlpack.Tensor, stream Stream) error
}

// Filler is a [DeviceAPI] that can fill a tensor without the host.
type Filler interface {
	// Fill queues the setting of every element of dst, which has any strides, to
	// the bytes of element. It must not keep them. If the error wraps
	// [errors.ErrUnsupported], the host does the work.
	Fill(dst *dlpack.Tensor, element []byte, stream Stream) error
}

// registry is a map that is read without a lock and seldom written.
type registry[K comparable, V any] struct {
	writing sync.Mutex
	entries atomic.Pointer[map[K]V]
}

func (r *registry[K, V]) get(key K) (value V) {
	if entries := r.entries.Load(); entries != nil {
		return (*entries)[key]
	}
	return value
}

func (r *registry[K, V]) set(key K, value V) {
	r.writing.Lock()
	defer r.writing.Unlock()
	entries := map[K]V{}
	if old := r.entries.Load(); old != nil {
		maps.Copy(entries, *old)
	}
	entries[key] = value
	r.entries.Store(&entries)
}

var (
	deviceAPIs  registry[dlpack.DeviceType, DeviceAPI]
	allocators  registry[dlpack.Device, NDAlloc]
	registering sync.Mutex
)

// RegisterDevice makes api the driver of a type of device, for good: buffers
// go back to the driver that made them. It fails if the type has a driver.
func RegisterDevice(typ dlpack.DeviceType, api DeviceAPI) error {
	registering.Lock()
	defer registering.Unlock()
	if api == nil {
		return opError("register", errorf(ErrDevice, "the DeviceAPI for %v is nil", typ))
	}
	if _, err := deviceAPI(typ); err == nil {
		return opError("register", errorf(ErrDevice, "%v already has a DeviceAPI", typ))
	}
	deviceAPIs.set(typ, api)
	return nil
}

// LookupDevice returns the driver of a type of device.
func LookupDevice(typ dlpack.DeviceType) (DeviceAPI, error) {
	api, err := deviceAPI(typ)
	return api, opError("look up", err)
}

func deviceAPI(typ dlpack.DeviceType) (DeviceAPI, error) {
	if typ == dlpack.DeviceCPU {
		return cpuDevice{}, nil
	}
	if api := deviceAPIs.get(typ); api != nil {
		return api, nil
	}
	return nil, errorf(ErrDevice, "no DeviceAPI is registered for %v", typ)
}

// DeviceAlloc is the [NDAlloc] that asks a device's [DeviceAPI] for memory.
// The zero value gives ordinary memory.
type DeviceAlloc struct {
	MemoryScope string // See [DeviceAPI].Alloc.
}

// AllocData allocates on t's device.
func (d DeviceAlloc) AllocData(t *dlpack.Tensor) error {
	if t.Device.Type == dlpack.DeviceCPU { // The look-up would show in a small allocation.
		return cpuDevice{}.Alloc(t, d.MemoryScope)
	}
	api, err := deviceAPI(t.Device.Type)
	if err != nil {
		return err
	}
	return api.Alloc(t, d.MemoryScope)
}

// FreeData frees on t's device.
func (DeviceAlloc) FreeData(t *dlpack.Tensor) {
	if t.Device.Type == dlpack.DeviceCPU {
		cpuDevice{}.Free(t)
		return
	}
	// AllocData found the driver, and drivers are never removed.
	api, _ := deviceAPI(t.Device.Type)
	api.Free(t)
}

var plainAlloc NDAlloc = DeviceAlloc{}

// Empty returns a row-major array with arbitrary contents. Its memory is from
// [DeviceAlloc], unless package memory has given dev another allocator.
func Empty(shape []int64, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	return made(empty(shape, dtype, dev))
}

func empty(shape []int64, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	alloc := allocators.get(dev)
	if alloc == nil {
		return allocate(plainAlloc, shape, dtype, dev)
	}
	a, err := allocate(alloc, shape, dtype, dev)
	if err == nil && (!a.IsContiguous() || a.readOnly || a.padded) {
		a.drop()
		return nil, errorf(ErrMalformed, "the allocator of %v must give writable, packed, row-major memory", dev)
	}
	return a, err
}

// Zeros returns a row-major array in which every bit is zero, allocated as by [Empty].
func Zeros(shape []int64, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	return made(zeros(shape, dtype, dev))
}

func zeros(shape []int64, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	a, err := empty(shape, dtype, dev)
	if err != nil {
		return nil, err
	}
	if err := a.zero(); err != nil {
		a.drop()
		return nil, err
	}
	return a, nil
}
