package cuda

// #include "private/cuda_fence.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

const (
	alignment      = 256     // What the driver promises.
	maxPooledBytes = 1 << 30 // Of all kinds and devices together.
)

var pool = memory.NewPool(driverAlloc{}, maxPooledBytes)

var deviceTypes = []dlpack.DeviceType{dlpack.DeviceCUDA, dlpack.DeviceCUDAHost, dlpack.DeviceCUDAManaged}

func init() {
	for _, typ := range deviceTypes {
		// It fails only if the program has brought a driver of its own, which then stays.
		_ = ndarray.RegisterDevice(typ, deviceAPI{})
	}
}

// Pinned returns the device of page-locked host memory, which every GPU can copy
// to and from in the background. It is allocated in the context of the first GPU that the
// process uses, or else of GPU 0: set the ID to use another's.
func Pinned() dlpack.Device { return dlpack.Device{Type: dlpack.DeviceCUDAHost} }

// Managed returns the device of memory that the host and every GPU can address.
// It is allocated in the context of GPU 0: set the ID to use another's.
func Managed() dlpack.Device { return dlpack.Device{Type: dlpack.DeviceCUDAManaged} }

// deviceAPI drives all three kinds of memory.
type deviceAPI struct{}

var _ interface {
	ndarray.DeviceAPI
	ndarray.StridedCopier
	ndarray.Filler
	ndarray.Fencer
	hooks.BlockFencer[ndarray.Fence]
} = deviceAPI{}

func (deviceAPI) Attribute(dev dlpack.Device, attr ndarray.Attribute) (int64, error) {
	if attr == ndarray.AttrAlignment {
		_, err := open(dev)
		return alignment, err
	}
	if dev.Type != dlpack.DeviceCUDA || attr != ndarray.AttrFreeMemory && attr != ndarray.AttrTotalMemory {
		return 0, fmt.Errorf("cuda: attribute %d of %v: %w", attr, dev, errors.ErrUnsupported)
	}
	free, total, err := memoryInfo(dev)
	if attr == ndarray.AttrFreeMemory {
		return free, err
	}
	return total, err
}

func (deviceAPI) Alloc(t *dlpack.Tensor, scope string) error {
	if scope != "" && scope != "global" {
		return fmt.Errorf("%w: %v has no memory scope %q", ndarray.ErrDevice, t.Device, scope)
	}
	// Exported memory piles up only by way of allocations, so they alone wait for it.
	if err := errors.Join(reclaim(), exported.drain(barrierAmount)); err != nil {
		return err
	}
	if pinThroughTorch(t) {
		return nil
	}
	err := pool.AllocData(t)
	if errors.Is(err, ndarray.ErrOutOfMemory) {
		if err := reclaimAll(); err != nil {
			return err
		}
		err = pool.AllocData(t)
	}
	return err
}

func (deviceAPI) Free(t *dlpack.Tensor) {
	if memory, ok := t.Context.(torchMemory); ok {
		memory.free()
	} else {
		pool.FreeData(t)
	}
}

// FreePending lets a limit on live bytes reclaim memory before it refuses.
func (deviceAPI) FreePending() error { return reclaimAll() }

func (deviceAPI) Copy(dst, src *dlpack.Tensor, stream ndarray.Stream) error {
	dev := dst.Device
	if dev.IsHost() {
		dev = src.Device
	}
	if dev.IsHost() {
		cpu, _ := ndarray.LookupDevice(dlpack.DeviceCPU) // It is always there.
		return cpu.Copy(dst, src, 0)
	}
	s, err := resolve(dev, uintptr(stream))
	if err != nil {
		return err
	}
	id, size := C.int(dev.ID), C.size_t(dst.NumBytes())
	switch {
	case isHostOnly(src):
		return check(C.ndb_cuMemcpyHtoDAsync_v2(id, address(dst), unsafe.Add(src.Data, src.ByteOffset), size, s))
	case isHostOnly(dst):
		return check(C.ndb_cuMemcpyDtoHAsync_v2(id, unsafe.Add(dst.Data, dst.ByteOffset), address(src), size, s))
	case dst.Device.Type != src.Device.Type || dst.Device == src.Device:
		return check(C.ndb_cuMemcpyDtoDAsync_v2(id, address(dst), address(src), size, s))
	}
	to, err := open(dst.Device)
	if err != nil {
		return err
	}
	from, err := open(src.Device)
	if err != nil {
		return err
	}
	return check(C.ndb_cuMemcpyPeerAsync(id, address(dst), to.context, address(src), from.context, size, s))
}

// Synchronize guards host memory that the caller is about to give back, so when the
// stream cannot be waited for, it tries the whole device.
func (deviceAPI) Synchronize(dev dlpack.Device, stream ndarray.Stream) error {
	s, err := resolve(dev, uintptr(stream))
	if err != nil {
		return err
	}
	if err = check(C.ndb_cuStreamSynchronize(C.int(dev.ID), s)); err != nil && checkNotCapturing(dev, s) == nil {
		_ = synchronizeDevice(dev) // The first error is the one to report.
	}
	return err
}

func synchronizeDevice(dev dlpack.Device) error {
	return check(C.ndb_cuda_synchronize_device(C.int(dev.ID)))
}

func checkNotCapturing(dev dlpack.Device, s C.CUstream) error {
	return check(C.ndb_cuda_check_stream(C.int(dev.ID), s))
}

// resolve takes stream 0 for this library's own.
func resolve(dev dlpack.Device, stream uintptr) (C.CUstream, error) {
	if stream != 0 {
		return C.CUstream(stream), nil
	}
	opened, err := open(dev)
	return opened.stream, err
}

func isHostOnly(t *dlpack.Tensor) bool {
	return t.Device.IsHost() && t.Device.Type != dlpack.DeviceCUDAManaged
}

// address returns t's first element as a GPU addresses it.
func address(t *dlpack.Tensor) C.CUdeviceptr {
	base := t.Handle
	if t.Device.IsHost() {
		base = uintptr(t.Data)
	}
	return C.CUdeviceptr(uint64(base) + t.ByteOffset)
}

// driverAlloc is the source of the pool.
type driverAlloc struct{}

func (driverAlloc) AllocData(t *dlpack.Tensor) (err error) {
	id, size := C.int(t.Device.ID), C.size_t(max(t.NumBytes(), 1)) // The driver refuses 0.
	var at C.CUdeviceptr
	switch t.Device.Type {
	case dlpack.DeviceCUDAHost:
		var data unsafe.Pointer
		err = check(C.ndb_cuMemHostAlloc(pinningGPU(id), &data, size, C.NDB_CU_MEMHOSTALLOC_PORTABLE))
		t.Data = data
	case dlpack.DeviceCUDAManaged:
		err = check(C.ndb_cuMemAllocManaged(id, &at, size, C.NDB_CU_MEM_ATTACH_GLOBAL))
		t.Data = *(*unsafe.Pointer)(unsafe.Pointer(&at))
	default:
		err = check(C.ndb_cuMemAlloc_v2(id, &at, size))
		t.Handle = uintptr(at)
	}
	if err != nil {
		return fmt.Errorf("cannot allocate %d bytes on %v: %w", size, t.Device, err)
	}
	return nil
}

// FreeData drops any failure: the last reference is gone, so no caller could act on it.
func (driverAlloc) FreeData(t *dlpack.Tensor) { _ = freeData(t) }

func freeData(t *dlpack.Tensor) error {
	if t.Device.Type == dlpack.DeviceCUDAHost {
		return check(C.ndb_cuMemFreeHost(pinningGPU(C.int(t.Device.ID)), t.Data))
	}
	return check(C.ndb_cuMemFree_v2(C.int(t.Device.ID), address(t)))
}
