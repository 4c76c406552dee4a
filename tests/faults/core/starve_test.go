//go:build cgo

package core

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

// ration is the NDAlloc of the CPU and the DeviceAPI of a device whose memory the
// host cannot address. It refuses allocations by their number.
type ration struct {
	mu      sync.Mutex
	count   int
	refuse  func(number int) bool
	refused bool
	live    map[uintptr][]byte
	strays  int // Frees of what was not live.
}

var (
	rationed = &ration{live: map[uintptr][]byte{}}
	cpu, far = dlpack.CPU(), dlpack.Device{Type: dlpack.DevicePrivate}
	register = sync.OnceValue(func() error { return ndarray.RegisterDevice(far.Type, rationed) })
)

// plan numbers the allocations afresh, and reports whether the last plan refused one.
func (r *ration) plan(refuse func(int) bool) (refused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refused = r.refused
	r.count, r.refuse, r.refused = 0, refuse, false
	return refused
}

func (r *ration) AllocData(t *dlpack.Tensor) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count++; r.refuse != nil && r.refuse(r.count) {
		r.refused = true
		return ndarray.ErrOutOfMemory
	}
	data := make([]byte, t.NumBytes()+16)
	key := uintptr(unsafe.Pointer(&data[0]))
	if r.live[key] = data; t.Device == cpu {
		t.Data = unsafe.Pointer(&data[0])
	} else {
		t.Handle = key
	}
	return nil
}

func (r *ration) FreeData(t *dlpack.Tensor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := uintptr(t.Data) + t.Handle
	if r.live[key] == nil {
		r.strays++
	}
	delete(r.live, key)
}

func (r *ration) bytes(t *dlpack.Tensor) []byte {
	if t.Device == cpu {
		return unsafe.Slice((*byte)(unsafe.Add(t.Data, t.ByteOffset)), t.NumBytes())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[t.Handle][t.ByteOffset:][:t.NumBytes()]
}

func (r *ration) Alloc(t *dlpack.Tensor, _ string) error        { return r.AllocData(t) }
func (r *ration) Free(t *dlpack.Tensor)                         { r.FreeData(t) }
func (*ration) Synchronize(dlpack.Device, ndarray.Stream) error { return nil }

func (*ration) Attribute(dlpack.Device, ndarray.Attribute) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (r *ration) Copy(dst, src *dlpack.Tensor, _ ndarray.Stream) error {
	copy(r.bytes(dst), r.bytes(src))
	return nil
}

// operands are made before any allocation is refused. All are 4 by 4.
type operands struct{ host, hostT, device, deviceT *ndarray.Array }

func newOperands(t *testing.T, s *ndarray.Scope) operands {
	must := func(a *ndarray.Array, err error) *ndarray.Array {
		require.NoError(t, err)
		return a
	}
	host, device := must(s.Zeros([]int64{4, 4}, dlpack.Int32, cpu)), must(s.Zeros([]int64{4, 4}, dlpack.Float32, far))
	return operands{host, must(host.Transpose()), device, must(device.Transpose())}
}

// closing closes what a call made, or returns its error.
func closing[T io.Closer](made T, err error) error {
	if err != nil {
		return err
	}
	return made.Close()
}

func errorOf[T any](_ T, err error) error { return err }

func reread(file *ndfile.File) error {
	var stream bytes.Buffer
	if err := ndfile.Write(&stream, file); err != nil {
		return err
	}
	return closing(ndfile.Read(&stream))
}

var allocating = map[string]func(o operands) error{
	"zeros on a device":   func(operands) error { return closing(ndarray.Zeros([]int64{3}, dlpack.Int8, far)) },
	"contiguous":          func(o operands) error { return closing(o.hostT.Contiguous()) },
	"convert on a device": func(o operands) error { return closing(o.deviceT.AsType(dlpack.Float16)) },
	"upload":              func(o operands) error { return closing(o.hostT.To(far)) },
	"download":            func(o operands) error { return closing(o.deviceT.To(cpu)) },
	"overlapping copy":    func(o operands) error { return ndarray.Copy(o.host, o.hostT) },
	"overlap on a device": func(o operands) error { return ndarray.Copy(o.deviceT, o.device) },
	"converting upload":   func(o operands) error { return ndarray.Copy(o.deviceT, o.hostT) },
	"converting download": func(o operands) error { return ndarray.Copy(o.hostT, o.deviceT) },
	"fill on a device":    func(o operands) error { return o.deviceT.Fill(1) },
	"random on a device":  func(o operands) error { return o.deviceT.FillRandom(1) },
	"bytes to a device":   func(o operands) error { return o.deviceT.CopyFromBytes(make([]byte, 64)) },
	"bytes from a device": func(o operands) error { return o.deviceT.CopyToBytes(make([]byte, 64)) },
	"compare on a device": func(o operands) error { return errorOf(ndarray.Equal(o.device, o.deviceT)) },
	"hash on a device":    func(o operands) error { return errorOf(o.deviceT.Hash()) },
	"storage":             func(operands) error { return closing(memory.NewStorage(64, far)) },
	"npy":                 func(o operands) error { return reread(&ndfile.File{Array: o.deviceT}) },
	"safetensors":         rereadSafetensors,
	"mirror":              mirrorTwice,
	"pool":                throughPool,
	"prefetch":            prefetchCopies,
}

func rereadSafetensors(o operands) error {
	return reread(&ndfile.File{Tensors: map[string]*ndarray.Array{"a": o.hostT, "b": o.deviceT}})
}

func mirrorTwice(o operands) error {
	var mirror memory.Mirror
	defer mirror.Clear()
	return errors.Join(closing(mirror.Get(o.hostT, far)), closing(mirror.Get(o.host, far)))
}

func throughPool(operands) error {
	pool := memory.NewPool(rationed, 1<<20)
	defer pool.Close()
	var errs []error
	for _, length := range []int64{8, 8, 8000, 80_000} {
		errs = append(errs, closing(ndarray.FromNDAlloc(pool, []int64{length}, dlpack.Int8, cpu)))
	}
	return errors.Join(errs...)
}

func prefetchCopies(o operands) error {
	load := func(_ context.Context, dev dlpack.Device) (*ndarray.Array, error) { return o.hostT.To(dev) }
	for a, err := range ndarray.Prefetch(context.Background(), slices.Values([]dlpack.Device{far, far, far}), 2, load) {
		if err := closing(a, err); err != nil {
			return err
		}
	}
	return nil
}

func TestEachAllocationFailsInTurn(t *testing.T) {
	require.NoError(t, register())
	require.NoError(t, memory.SetAllocator(cpu, rationed))
	defer func() { require.NoError(t, memory.SetAllocator(cpu, nil)) }()
	for name, operation := range allocating {
		t.Run(name, func(t *testing.T) {
			turn := 1
			for starve(t, operation, func(n int) bool { return n == turn }) &&
				starve(t, operation, func(n int) bool { return n >= turn }) {
				turn++
			}
			require.Greater(t, turn, 1, "the operation allocates nothing")
		})
	}
}

// starve runs operation once, and reports whether an allocation was refused.
func starve(t *testing.T, operation func(operands) error, refuse func(int) bool) (refused bool) {
	s := ndarray.NewScope()
	o := newOperands(t, s)
	members, before := s.Len(), ndarray.ReadStats().LiveBuffers
	rationed.plan(refuse)
	err := operation(o)
	refused = rationed.plan(nil)
	leftMembers, leftBuffers := s.Len()-members, ndarray.ReadStats().LiveBuffers-before
	require.NoError(t, s.Close())

	if err != nil {
		require.True(t, refused, "%v", err)
		require.ErrorIs(t, err, ndarray.ErrOutOfMemory)
	}
	require.Zero(t, leftMembers)
	require.Zero(t, leftBuffers)
	require.Empty(t, rationed.live)
	require.Zero(t, rationed.strays)
	requireNothingLive(t)
	return refused
}
