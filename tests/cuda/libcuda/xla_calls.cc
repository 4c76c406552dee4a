// The driver calls that only XLA makes.
#include "driver.h"
#include "private/cuda_driver.h"

extern "C" {

// XLA backs each range of addresses whole and once, so the range can stand for the memory.
CUresult cuMemAddressReserve(CUdeviceptr *range, size_t size, size_t, CUdeviceptr, uint64_t) {
  CALL(*range = memory.allocate(Kind::device, driver.current(), size));
}
CUresult cuMemAddressFree(CUdeviceptr range, size_t) { UNDO(memory.release(range, false)); }
CUresult cuMemGetAllocationGranularity(size_t *bytes, const void *, int) { CALL(*bytes = 512); }
CUresult cuMemCreate(uint64_t *backing, size_t, const void *, uint64_t) {
  CALL(*backing = driver.new_handle());
}
CUresult cuMemRelease(uint64_t) { UNDO(); }
CUresult cuMemMap(CUdeviceptr, size_t, size_t, uint64_t, uint64_t) { CALL(); }
CUresult cuMemUnmap(CUdeviceptr, size_t) { UNDO(); }
CUresult cuMemSetAccess(CUdeviceptr, size_t, const void *, size_t) { CALL(); }

// For a copy between GPUs.
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr at) {
  return call(__func__, [&] {
    Allocation *a = memory.find(at);
    if (!a || which != NDB_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) throw Failure{invalid_value};
    *static_cast<int *>(value) = a->device;
  });
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice of) {
  CALL(snprintf(text, size, "0000:%02x:00.0", driver.ordinal(of) + 1));
}
CUresult cuDeviceCanAccessPeer(int *can, CUdevice, CUdevice) { CALL(*can = false); }
CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest) {
  CALL(if (lowest) *lowest = 0; if (highest) *highest = -5);
}
}
