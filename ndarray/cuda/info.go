package cuda

// #include "private/cuda_driver.h"
import "C"

import "github.com/ndbridge/ndbridge/dlpack"

// DeviceCount returns the number of GPUs. If that is 0, the error says why.
func DeviceCount() (int, error) {
	var count C.int
	err := check(C.ndb_cuda_load(&count))
	return int(count), opError("count devices", err)
}

// DeviceInfo describes a GPU.
type DeviceInfo struct {
	Name            string
	Major, Minor    int // The compute capability.
	Multiprocessors int
	TotalBytes      int64
	FreeBytes       int64 // Memory that is pooled or pending is not free: see [Trim].
	DriverVersion   int   // 1000 * major + 10 * minor.
}

// ReadDeviceInfo describes a GPU as it is now. Like any use of dev, it starts the
// primary context there, which takes some of its memory.
func ReadDeviceInfo(dev dlpack.Device) (DeviceInfo, error) {
	info, err := describe(dev)
	return info, opError("read device info", err)
}

func describe(dev dlpack.Device) (info DeviceInfo, err error) {
	if err = checkIsGPU(dev); err != nil {
		return DeviceInfo{}, err
	}
	id := C.int(dev.ID)
	var (
		handle                           C.CUdevice
		name                             [256]C.char
		major, minor, sms, driverVersion C.int
	)
	if err = check(C.ndb_cuda_identify(id, &handle)); err != nil {
		return DeviceInfo{}, err
	}
	for _, result := range [...]C.ndb_cuda_result{
		C.ndb_cuDeviceGetName(id, &name[0], C.int(len(name)), handle),
		C.ndb_cuDeviceGetAttribute(id, &major, C.NDB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle),
		C.ndb_cuDeviceGetAttribute(id, &minor, C.NDB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle),
		C.ndb_cuDeviceGetAttribute(id, &sms, C.NDB_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle),
		C.ndb_cuDriverGetVersion(id, &driverVersion),
	} {
		if err = check(result); err != nil {
			return DeviceInfo{}, err
		}
	}
	info = DeviceInfo{
		Name: C.GoString(&name[0]), Major: int(major), Minor: int(minor),
		Multiprocessors: int(sms), DriverVersion: int(driverVersion),
	}
	info.FreeBytes, info.TotalBytes, err = memoryInfo(dev)
	return info, err
}

func memoryInfo(dev dlpack.Device) (free, total int64, err error) {
	if err := reclaim(); err != nil {
		return 0, 0, err
	}
	var unused, all C.size_t
	err = check(C.ndb_cuMemGetInfo_v2(C.int(dev.ID), &unused, &all))
	return int64(unused), int64(all), err
}
