package memory_test

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

// opaqueDevice is a test device whose handles are serial numbers. It panics when
// it gets a handle, context or size that it did not give out.
type opaqueDevice struct {
	dlpack.Device
	mu                               sync.Mutex
	objects                          map[uintptr]*object
	capacity, used                   int64
	allocs, frees, copies, liveViews int
	beforeCopy                       func() error
	pending                          []*ndarray.Array
}

type object struct {
	bytes  []byte
	parent uintptr // Of a view.
}

var (
	cpu            = dlpack.CPU()
	lastDeviceType = dlpack.DevicePrivate
)

// newDevice also checks the test for leaks.
func newDevice(t *testing.T) *opaqueDevice {
	ndtest.CheckLeaks(t)
	lastDeviceType++
	d := &opaqueDevice{Device: dlpack.Device{Type: lastDeviceType}, objects: map[uintptr]*object{}, capacity: math.MaxInt32}
	require.NoError(t, ndarray.RegisterDevice(d.Type, d))
	t.Cleanup(func() { assert.Empty(t, d.objects, "left on the device") })
	return d
}

func (*opaqueDevice) Attribute(dlpack.Device, ndarray.Attribute) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (*opaqueDevice) Synchronize(dlpack.Device, ndarray.Stream) error { return nil }

func (d *opaqueDevice) Alloc(t *dlpack.Tensor, _ string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.used+t.NumBytes() > d.capacity {
		return fmt.Errorf("%w: the test device is full", ndarray.ErrOutOfMemory)
	}
	d.used += t.NumBytes()
	d.add(t, &object{bytes: make([]byte, t.NumBytes())})
	return nil
}

func (d *opaqueDevice) add(t *dlpack.Tensor, o *object) {
	d.allocs++
	t.Handle, t.ByteOffset, t.Context = uintptr(d.allocs), 0, o
	d.objects[t.Handle] = o
}

func (d *opaqueDevice) remove(t *dlpack.Tensor) {
	if len(d.bytes(t)) != len(d.objects[t.Handle].bytes) {
		panic("freed with another size")
	}
	d.frees++
	delete(d.objects, t.Handle)
}

func (d *opaqueDevice) Free(t *dlpack.Tensor) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used -= t.NumBytes()
	d.remove(t)
}

func (*opaqueDevice) NewFence(dlpack.Device) (ndarray.Fence, error) { return nil, nil }

func (d *opaqueDevice) FreePending() error {
	for _, a := range d.pending {
		a.Close()
	}
	return nil
}

func (d *opaqueDevice) AllocView(t *dlpack.Tensor, memoryScope string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if memoryScope == "broken" {
		panic("broken driver")
	}
	if memoryScope != "texture" {
		return fmt.Errorf("%w: no memory scope %q", ndarray.ErrDevice, memoryScope)
	}
	d.liveViews++
	d.add(t, &object{bytes: d.bytes(t), parent: t.Handle})
	return nil
}

func (d *opaqueDevice) FreeView(t *dlpack.Tensor) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.objects[d.objects[t.Handle].parent] == nil {
		panic("a view outlived its block")
	}
	d.liveViews--
	d.remove(t)
}

func (d *opaqueDevice) bytes(t *dlpack.Tensor) []byte {
	if t.Device.IsHost() {
		return unsafe.Slice((*byte)(t.Data), t.NumBytes())
	}
	o := d.objects[t.Handle]
	if o == nil || t.Context != o {
		panic("unknown handle or context")
	}
	return o.bytes[t.ByteOffset:][:t.NumBytes()]
}

func (d *opaqueDevice) Copy(dst, src *dlpack.Tensor, _ ndarray.Stream) error {
	if d.beforeCopy != nil {
		if err := d.beforeCopy(); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.copies++
	copy(d.bytes(dst), d.bytes(src))
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func bytesOf(a *ndarray.Array) []byte {
	data := make([]byte, a.NumBytes())
	return must(data, a.CopyToBytes(data))
}

func allocate(alloc ndarray.NDAlloc, size int64, dev dlpack.Device) (*ndarray.Array, error) {
	return ndarray.FromNDAlloc(alloc, []int64{size}, dlpack.Uint8, dev)
}

func empty(size int64, dev dlpack.Device) (*ndarray.Array, error) {
	return ndarray.Empty([]int64{size}, dlpack.Uint8, dev)
}
