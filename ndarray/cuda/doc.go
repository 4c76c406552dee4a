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
// Each buffer has an [ndarray.Fence]: a CUDA event that stands for all the work on it so far.
// Its views share the fence, and so do C, Python and every Go library in the process. Copies,
// fills, launches and exports wait for it, on the device and whatever their streams, so they
// take effect in the order of the calls. [Stream.Use] gives other code the same order. The
// host waits for the fence before it touches pinned or managed memory.
//
// # Release
//
// Closing an array does not wait for its work. Memory that queued work or a consumer
// may still use is pending ([ndarray.Stats].PendingBytes) until a later call finds it
// safe to reuse. Nothing runs in the background. [Trim] frees all of it, as does an
// allocation that would otherwise fail.
//
// Memory that only this package has worked on is freed by the first call that finds the work
// ended. From 1 GiB or 1,024 such buffers on, calls wait for all but the newest.
//
// A consumer may have used any stream, so our own memory that was exported, even to NumPy,
// needs a wait for every GPU in use. The first allocation after 64 MiB or 256 such buffers
// makes that wait. CUDA's calls for it would invalidate any graph capture, so this package
// frees a scrap of memory instead. NVIDIA says only that a free may wait. So it first checks
// that three frees in a row do, which takes 60 ms for each GPU, and assumes that later ones
// will too. If they do not, it synchronizes the context. Before the free, it waits for events
// on the legacy stream and on the streams that the exports named, if those are sure to be alive
// still. So the usual case rests on what NVIDIA documents.
//
// In a Python process that has loaded torch, pinned memory comes from torch's allocator, and needs
// no such wait if it goes to torch alone.
package cuda
