package dlpack

import "unsafe"

// MaxDims is the largest number of axes that a tensor may have.
const MaxDims = 64

// Tensor describes elements in memory. It owns nothing.
//
// The first element lies ByteOffset bytes after Data on a host device, and
// after Handle on any other. Later versions may add fields, so name them in literals.
type Tensor struct {
	Data       unsafe.Pointer // Host memory. Go memory is allowed, and is pinned while exported.
	Handle     uintptr        // A device address or an opaque handle.
	Device     Device
	DType      DType
	ReadOnly   bool
	Padded     bool    // Sub-byte elements take a whole byte each instead of being packed.
	Shape      []int64 // Empty for a scalar.
	Strides    []int64 // In elements. Nil means row-major.
	ByteOffset uint64
	Context    any // For the allocator's own use.
}

// NumElements returns the product of the shape.
func (t *Tensor) NumElements() int64 {
	n := int64(1)
	for _, length := range t.Shape {
		n *= length
	}
	return n
}

// ElementBits returns the storage that one element takes. Packed elements fill
// each byte from its lowest bit.
func (t *Tensor) ElementBits() int64 {
	bits := int64(t.DType.Bits() * t.DType.Lanes())
	if t.Padded {
		return (bits + 7) &^ 7
	}
	return bits
}

// NumBytes returns the size of the elements when stored without gaps.
func (t *Tensor) NumBytes() int64 {
	return int64((uint64(t.NumElements()*t.ElementBits()) + 7) / 8)
}
