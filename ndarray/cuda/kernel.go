package cuda

// #include "private/cuda_driver.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Kernel is a function for a GPU. It is loaded on each GPU when it first runs there,
// and stays loaded, so make it once. It is safe for concurrent use.
type Kernel struct {
	image, name string
	mu          sync.Mutex
	functions   map[dlpack.Device]*function
}

// NewKernel returns the entry called name in an image, which is a fatbin, a cubin or PTX. It does
// not touch the driver, so it can set a package's variable; errors come from [Stream.Launch].
func NewKernel[Image ~string | ~[]byte](image Image, name string) *Kernel {
	return &Kernel{image: string(image), name: name, functions: map[dlpack.Device]*function{}}
}

// function is a kernel on one GPU.
type function struct {
	handle C.CUfunction
	device dlpack.Device
	sizes  []int // Of the parameters. Nil on a driver before CUDA 12.4, which does not tell.

	mu          sync.Mutex
	sharedBytes uint32 // The most that it has opted in to.
}

func (k *Kernel) on(dev dlpack.Device) (*function, error) {
	if k == nil || k.functions == nil {
		return nil, closedError("kernel")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if f := k.functions[dev]; f != nil {
		return f, nil
	}
	id := C.int(dev.ID)
	module, err := loadModule(id, k.image)
	if err != nil {
		return nil, fmt.Errorf("compile %s: %w", k.name, err)
	}
	var handle C.CUfunction
	var sizes []int
	if err = check(C.ndb_cuModuleGetFunction(id, &handle, module, (*C.char)(cString(k.name)))); err == nil {
		sizes, err = parameterSizes(id, handle)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("find %s: %w", k.name, err), checkCleanup(C.ndb_cuModuleUnload(id, module)))
	}
	k.functions[dev] = &function{handle: handle, device: dev, sizes: sizes}
	return k.functions[dev], nil
}

func parameterSizes(id C.int, handle C.CUfunction) ([]int, error) {
	for sizes := []int{}; ; {
		var offset, size C.size_t
		switch result := C.ndb_cuFuncGetParamInfo(id, handle, C.size_t(len(sizes)), &offset, &size); result.code {
		case 0:
			sizes = append(sizes, int(size))
		case C.NDB_CUDA_ERROR_INVALID_VALUE: // Past the last one.
			return sizes, nil
		case C.NDB_CUDA_NO_SYMBOL:
			return nil, nil
		default:
			return nil, check(result)
		}
	}
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(s + "\x00")) }

func loadModule(id C.int, image string) (module C.CUmodule, err error) {
	if err := checkImage(image); err != nil {
		return 0, err
	}
	log := make([]byte, 4096)
	var pin runtime.Pinner
	defer pin.Unpin()
	pin.Pin(&log[0])
	options := []C.CUjit_option{C.NDB_CU_JIT_ERROR_LOG_BUFFER, C.NDB_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES}
	values := []uintptr{uintptr(unsafe.Pointer(&log[0])), uintptr(len(log) - 1)}
	err = check(C.ndb_cuModuleLoadDataEx(id, &module, cString(image), C.uint(len(options)), &options[0], (*unsafe.Pointer)(unsafe.Pointer(&values[0]))))
	if text, _, _ := strings.Cut(string(log), "\x00"); err != nil && text != "" {
		err = fmt.Errorf("%w\n%s", err, text)
	}
	return module, err
}

// allowShared opts in to dynamic shared memory, which a launch needs if a block is to have over 48 KiB in all.
func (f *function) allowShared(bytes uint32) error {
	if bytes == 0 {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if bytes <= f.sharedBytes {
		return nil
	}
	const limit = C.NDB_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
	if err := check(C.ndb_cuFuncSetAttribute(C.int(f.device.ID), f.handle, limit, C.int(min(bytes, math.MaxInt32)))); err != nil {
		return fmt.Errorf("%v cannot give a block of this kernel %d bytes of shared memory: %w", f.device, bytes, err)
	}
	f.sharedBytes = bytes
	return nil
}
