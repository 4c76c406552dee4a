// Package cuda is the CUDA back end of package ndarray. Importing it registers
// device, pinned and managed memory:
//
//	import _ "github.com/ndbridge/ndbridge/ndarray/cuda"
//
//	a, err := ndarray.Zeros(shape, dlpack.Float32, dlpack.CUDA(0))
//
// It needs cgo, but no toolkit: libcuda.so.1 is loaded at first use. On a machine
// without CUDA that use fails with [ndarray.ErrDevice], and says why. All work is
// done in the devices' primary contexts, which PyTorch, CuPy and JAX share, and
// every call leaves its thread's context as it was.
//
// # Order
//
// Each buffer remembers the work queued on it. Copies, fills, launches and exports
// wait for that work, on the device and whatever their streams, so they take effect
// in the order of the calls. [Stream.Use] gives other code the same order.
//
// # Release
//
// Closing an array does not wait for its work. Memory that queued work or a consumer
// may still use is pending ([ndarray.Stats].PendingBytes) until a later call finds it
// safe to reuse. [Trim] frees all of it.
package cuda
