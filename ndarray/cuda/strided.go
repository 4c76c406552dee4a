package cuda

// #include "private/cuda_driver.h"
import "C"

import (
	"cmp"
	_ "embed" // For the kernel.
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

//go:embed strided.ptx
var stridedPTX string

var stridedKernel = NewKernel(stridedPTX, "strided")

const (
	maxWord = 16 // The widest load and store, in bytes.
	// maxThreads fills any GPU. In a larger launch each thread takes several words.
	maxThreads = 1 << 22
)

// axis has the kernel's layout. Steps are in bytes.
type axis struct{ length, dst, src int64 }

// plan is the parameters of the kernel.
type plan struct {
	dst, src    C.CUdeviceptr
	word        [2]uint64
	count       int64
	width, ndim uint32
	// Axes of length 1 are left out, so 64 would overflow the count of elements.
	axes [dlpack.MaxDims]axis
}

// newPlan walks dst in the order of its memory, so that neighbouring threads write
// neighbouring words. The first axis is the bytes of a run that both tensors hold
// without gaps. A nil src stands for one element.
func newPlan(dst, src *dlpack.Tensor) *plan {
	size := dst.ElementBits() / 8
	p := &plan{dst: address(dst)}
	axes := append(p.axes[:0], axis{size, 1, 1})
	for i, length := range dst.Shape {
		if length > 1 {
			next := axis{length: length, dst: stride(dst, i) * size}
			if src != nil {
				next.src = stride(src, i) * size
			}
			axes = append(axes, next)
		}
	}
	slices.SortFunc(axes[1:], func(a, b axis) int { return cmp.Compare(max(a.dst, -a.dst), max(b.dst, -b.dst)) })
	p.ndim = 1
	for _, next := range axes[1:] {
		if last := &axes[p.ndim-1]; next.dst == last.dst*last.length && next.src == last.src*last.length {
			last.length *= next.length
		} else {
			axes[p.ndim] = next
			p.ndim++
		}
	}
	if src != nil {
		p.src = address(src)
	}
	p.chooseWidth()
	return p
}

func stride(t *dlpack.Tensor, axis int) int64 {
	if t.Strides != nil {
		return t.Strides[axis]
	}
	inner := dlpack.Tensor{Shape: t.Shape[axis+1:]}
	return inner.NumElements()
}

// chooseWidth turns the first axis into the widest words to which all is aligned.
func (p *plan) chooseWidth() {
	run := p.axes[0].length
	bits := int64(p.dst|p.src) | run | maxWord
	for _, a := range p.axes[1:p.ndim] {
		bits |= a.dst | a.src
	}
	width := bits & -bits
	p.width, p.axes[0] = uint32(width), axis{run / width, width, width}
	if run == width && p.ndim > 1 {
		copy(p.axes[:], p.axes[1:p.ndim])
		p.ndim--
	}
	p.count = 1
	for _, a := range p.axes[:p.ndim] {
		p.count *= a.length
	}
}

func (p *plan) launch(dev dlpack.Device, stream C.CUstream) error {
	f, err := stridedKernel.on(dev)
	if err != nil {
		return err
	}
	offsets := []uint32{
		uint32(unsafe.Offsetof(p.dst)), uint32(unsafe.Offsetof(p.src)), uint32(unsafe.Offsetof(p.word)), uint32(unsafe.Offsetof(p.word) + 8),
		uint32(unsafe.Offsetof(p.count)), uint32(unsafe.Offsetof(p.width)), uint32(unsafe.Offsetof(p.ndim)), uint32(unsafe.Offsetof(p.axes)),
	}
	return f.launch(stream, GridFor(min(p.count, maxThreads)), unsafe.Pointer(p), offsets)
}

func (deviceAPI) CopyStrided(dst, src *dlpack.Tensor, stream ndarray.Stream) error {
	s, err := resolve(dst.Device, uintptr(stream))
	if err != nil || dst.NumElements() == 0 {
		return err
	}
	return newPlan(dst, src).launch(dst.Device, s)
}

func (deviceAPI) Fill(dst *dlpack.Tensor, element []byte, stream ndarray.Stream) error {
	s, err := resolve(dst.Device, uintptr(stream))
	if err != nil || dst.NumElements() == 0 {
		return err
	}
	p := newPlan(dst, nil)
	if int(p.width) != len(element) {
		return fmt.Errorf("cuda: fill with elements of %d bytes at address %#x: %w", len(element), p.dst, errors.ErrUnsupported)
	}
	var word [maxWord]byte
	copy(word[:], element)
	p.word = [2]uint64{binary.LittleEndian.Uint64(word[:]), binary.LittleEndian.Uint64(word[8:])}
	if id, count := C.int(dst.Device.ID), C.size_t(p.count); p.ndim == 1 && p.axes[0].dst == int64(p.width) {
		switch p.width {
		case 1:
			return check(C.ndb_cuMemsetD8Async(id, p.dst, C.uchar(p.word[0]), count, s))
		case 2:
			return check(C.ndb_cuMemsetD16Async(id, p.dst, C.ushort(p.word[0]), count, s))
		case 4:
			return check(C.ndb_cuMemsetD32Async(id, p.dst, C.uint(p.word[0]), count, s))
		}
	}
	return p.launch(dst.Device, s)
}
