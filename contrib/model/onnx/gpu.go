//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

// gpu is where a session with [WithDevice] runs.
//
// ONNX Runtime queues all its work on our stream, and is told not to wait for it. It would order
// none of its own copies between devices with that stream, so each input is put where it is wanted
// beforehand. The fences of the inputs and outputs then order everything else.
type gpu struct {
	stream *cuda.Stream
	memory *C.OrtMemoryInfo
}

// attach makes options use dev. Close g even if it fails.
func (g *gpu) attach(options *C.OrtSessionOptions, dev dlpack.Device) (err error) {
	if g.stream, err = cuda.NewStream(dev); err != nil {
		return err
	}
	var s steps
	defer s.end()
	var provider *C.OrtCUDAProviderOptionsV2
	var memory *C.OrtMemoryInfo
	if s.do(C.ortCreateCUDAProviderOptions(&provider)) {
		defer C.ortReleaseCUDAProviderOptions(provider)
		keys := []*C.char{s.text("device_id"), s.text("has_user_compute_stream"), s.text("user_compute_stream")}
		values := []*C.char{s.text(fmt.Sprint(dev.ID)), s.text("1"), s.text(strconv.FormatUint(uint64(g.stream.Handle()), 10))}
		_ = s.do(C.ortUpdateCUDAProviderOptions(provider, &keys[0], &values[0], C.size_t(len(keys)))) &&
			s.do(C.ortSessionOptionsAppendExecutionProvider_CUDA_V2(options, provider)) &&
			s.do(C.ortCreateMemoryInfo(s.text("Cuda"), C.OrtDeviceAllocator, C.int(dev.ID), C.OrtMemTypeDefault, &memory))
	}
	if g.memory = memory; s.err != nil {
		return fmt.Errorf("%w: running on %v needs onnxruntime-gpu, with CUDA's libraries and cuDNN: %w", ndarray.ErrDevice, dev, s.err)
	}
	return nil
}

// within is the stream's Use, but leaves work's error in its own words. Without a GPU it just calls work.
func (g *gpu) within(work func([]dlpack.Tensor) error, arrays ...*ndarray.Array) error {
	if g == nil {
		return work(nil)
	}
	var failure error
	err := g.stream.Use(func(tensors []dlpack.Tensor) error {
		failure = work(tensors)
		return nil
	}, arrays...)
	return cmp.Or(failure, err)
}

// close waits for the queued work, which may still read the weights, and then calls release.
func (g *gpu) close(release func()) error {
	if g == nil || g.stream == nil {
		release()
		return nil
	}
	err := g.stream.Synchronize()
	release()
	C.ortReleaseMemoryInfo(g.memory)
	return cmp.Or(err, g.stream.Close())
}

// placePorts notes which inputs the session wants on the GPU, and which outputs go there.
func (m *session) placePorts() error {
	for i := range m.outputs {
		p := &m.outputs[i]
		p.onGPU = !p.Strings && p.labels == nil
	}
	all, err := m.readList(inputList)
	if err != nil || len(all) == 0 {
		return err
	}
	places := make([]*C.OrtMemoryInfo, len(all))
	if err := statusError(C.ortSessionGetMemoryInfoForInputs(m.handle, &places[0], C.size_t(len(all)))); err != nil {
		return err
	}
	for i := range m.inputs {
		p := &m.inputs[i]
		if at := slices.IndexFunc(all, func(other port) bool { return other.Name == p.Name }); at >= 0 && places[at] != nil {
			var kind C.ort_enum
			C.ortMemoryInfoGetDeviceType(places[at], &kind)
			p.onGPU = kind == C.OrtMemoryInfoDeviceType_GPU && !p.Strings
		}
	}
	return nil
}

// pass describes in t an input that goes to the GPU, and keeps it until the call ends.
func (g *gpu) pass(c *call, t *C.ndb_ort_tensor, a *ndarray.Array) (err error) {
	var held *ndarray.Array
	if dev := g.stream.Device(); a.Device() == dev && a.IsContiguous() && a.IsAligned(gpuAlignment) {
		held, err = a.Retain()
	} else if held, err = ndarray.Empty(a.Shape(), a.DType(), dev); err == nil {
		err = ndarray.Copy(held, a)
	}
	c.onGPU = append(c.onGPU, held)
	t.gpu, t.bytes, t.ndim = g.memory, C.size_t(a.NumBytes()), C.size_t(len(a.Shape()))
	copy(shapeOf(t), a.Shape())
	return err
}

// gpuAlignment is what kernels that load several elements at once assume.
const gpuAlignment = 16

// run queues a run that c describes.
func (g *gpu) run(session *C.OrtSession, options *C.OrtRunOptions, c *call, outputs int) error {
	var s steps
	defer s.end()
	if !s.do(C.ortAddRunConfigEntry(options, s.text("disable_synchronize_execution_providers"), s.text("1"))) {
		return s.err
	}
	return g.within(func(held []dlpack.Tensor) error {
		for i := range c.inputs {
			if t := &c.tensors[i]; t.gpu != nil {
				t.gpu_data, held = C.uintptr_t(held[0].Handle)+C.uintptr_t(held[0].ByteOffset), held[1:]
			}
		}
		return statusError(C.ndb_ort_run(session, options, true, &c.tensors[0], C.size_t(c.inputs), C.size_t(outputs)))
	}, c.onGPU...)
}

// output returns an array over t's memory on the GPU, whose work comes after the run. It sees that
// free is called once. If the model has returned an input as it is, the array is a copy.
func (g *gpu) output(c *call, t *C.ndb_ort_tensor, free func()) (*ndarray.Array, error) {
	held := c.onGPU
	for i := range c.tensors[:c.inputs] {
		if in := &c.tensors[i]; in.gpu != nil {
			// Two inputs may start at one address.
			if in.bytes > 0 && uintptr(in.gpu_data) == uintptr(t.data) && in.dtype == t.dtype && slices.Equal(shapeOf(in), shapeOf(t)) {
				free()
				return held[0].Clone()
			}
			held = held[1:]
		}
	}
	a, err := engine.DeviceOutput(uintptr(t.data), shapeOf(t), dtypeOf(t.dtype), g.stream.Device(), free)
	if err == nil {
		err = g.stream.Use(nil, a)
	}
	return a, err
}
