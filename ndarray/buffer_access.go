package ndarray

import (
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/private"
)

func init() {
	private.Provide(private.Buffers[*Array]{
		Bytes:  (*Array).bufferBytes,
		Rebase: (*Array).rebase,
		OnFree: func(a *Array, freed func()) { a.buf.onFree(freed) },
	})
}

// extent returns the bytes that b spans, from its Data or Handle.
func (b *buffer) extent() (start, size int64) {
	lo, hi := span(&b.tensor)
	return int64(b.tensor.ByteOffset) + lo, hi - lo
}

func (a *Array) bufferBytes() (*Array, error) {
	if err := a.hold(); err != nil {
		return nil, err
	}
	defer a.drop()
	start, size := a.buf.extent()
	if start < 0 && !a.device.IsAddressable() {
		return nil, errorf(ErrDevice, "the buffer reaches before its opaque handle on %v", a.device)
	}
	v := a.newView([]int64{size})
	v.dtype, v.padded, v.offset = dlpack.Uint8, false, start
	return v, nil
}

func (a *Array) rebase(copied *Array) (*Array, error) {
	return a.derive("rebase", func() (*Array, error) {
		if err := copied.hold(); err != nil {
			return nil, err
		}
		defer copied.drop()
		v := copied.newView(a.shape())
		copy(v.strides(), a.strides())
		v.dtype, v.padded, v.readOnly = a.dtype, a.padded, a.readOnly
		if start, _ := a.buf.extent(); a.NumElements() > 0 {
			v.offset += a.offset - start
		}
		return v, nil
	})
}
