//go:build cgo

package core

import (
	"math"
	"math/rand/v2"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/testproducer"
	"github.com/ndbridge/ndbridge/ndarray"
)

// choices turns bytes into values: mostly ordinary ones, often those at a limit.
type choices []byte

func (c *choices) byte() (b byte) {
	if len(*c) > 0 {
		b, *c = (*c)[0], (*c)[1:]
	}
	return b
}

func (c *choices) rarely() bool { return c.byte() >= 240 }

func pick[T any](c *choices, values ...T) T { return values[int(c.byte())%len(values)] }

func (c *choices) number() int64 {
	switch b := c.byte(); {
	case b < 200:
		return int64(b % 5)
	case b < 215:
		return -int64(b % 5)
	case b < 250:
		return pick[int64](c, 1, 1, 1, -1)<<(c.byte()%64) + pick[int64](c, 0, -1, 1)
	}
	return pick[int64](c, math.MaxInt64, math.MinInt64, math.MaxInt64/8, math.MaxInt64/8+1, math.MaxInt64/32)
}

// numbers varies only the first few axes, or nearly every long shape would overflow.
func (c *choices) numbers(count int32) []int64 {
	values := make([]int64, count)
	for i := range values {
		values[i] = 1
		if i < 6 {
			values[i] = c.number()
		}
	}
	return values
}

func (c *choices) dtype() dlpack.DType {
	bits := pick[uint8](c, 32, 8, 8, 16, 64, 4, 6, 1, 128)
	code, lanes := c.byte()%20, uint16(1)
	if c.byte() < 160 {
		code %= 2
	}
	if c.rarely() {
		code, bits = c.byte(), c.byte()
	}
	if c.rarely() {
		lanes = pick[uint16](c, 0, 2, 3, math.MaxUint16)
	}
	return dlpack.NewDType(dlpack.TypeCode(code), bits, lanes)
}

// offer is a foreign tensor, well-formed or not. Nothing reads its elements.
type offer struct {
	managed        dlpack.ManagedTensorVersioned
	shape, strides []int64
	versioned      bool
}

// decode makes a tensor of any bytes. Each field is usually valid, so that all checks are reached.
func decode(c choices) (o offer) {
	t := &o.managed.Tensor
	o.versioned, o.managed.Version.Major = c.byte()%2 == 0, dlpack.MajorVersion
	o.managed.Version.Minor, o.managed.Flags = uint32(c.byte()), dlpack.Flags(c.byte())
	t.Data, t.Device, t.DType, t.NDim = 1<<20, dlpack.CPU(), c.dtype(), int32(c.byte()%5)
	if c.rarely() {
		o.managed.Version.Major = uint32(c.number())
	}
	if c.rarely() {
		t.Data = pick[uintptr](&c, 0, 0, 1, 64, 4095, 4096)
	}
	if c.rarely() {
		t.Device.Type = pick(&c, dlpack.DeviceType(c.byte()%20), -1, dlpack.DevicePrivate-1, dlpack.DevicePrivate)
		t.Device.ID = int32(c.number())
	}
	if c.rarely() {
		t.NDim = pick[int32](&c, -1, dlpack.MaxDims, dlpack.MaxDims+1, math.MinInt32, math.MaxInt32)
	}
	t.ByteOffset = uint64(c.number())
	count := t.NDim
	if count < 0 || count > dlpack.MaxDims {
		count = 0
	}
	if !c.rarely() {
		o.shape = c.numbers(count)
	}
	if c.byte()%4 != 0 {
		o.strides = c.numbers(count)
	}
	return o
}

type importer func(managed unsafe.Pointer, versioned bool) (description, error)

// giveTo copies the tensor to C memory for an importer, which must run its deleter once.
func (o offer) giveTo(t *testing.T, take importer) (description, error) {
	shape, freeShape := cInts(o.shape)
	defer freeShape()
	strides, freeStrides := cInts(o.strides)
	defer freeStrides()
	o.managed.Tensor.Shape, o.managed.Tensor.Strides, o.managed.Deleter = shape, strides, testproducer.Deleter()

	before := testproducer.Deletions()
	defer func() { require.Equal(t, before+1, testproducer.Deletions(), "deletions of %+v", o) }()
	if o.versioned {
		m, free := inC(o.managed)
		defer free()
		return take(unsafe.Pointer(m), true)
	}
	m, free := inC(dlpack.ManagedTensor{Tensor: o.managed.Tensor, Deleter: o.managed.Deleter})
	defer free()
	return take(unsafe.Pointer(m), false)
}

func importInGo(managed unsafe.Pointer, versioned bool) (description, error) {
	var a *ndarray.Array
	var err error
	if versioned {
		a, err = ndarray.FromDLPackVersioned((*dlpack.ManagedTensorVersioned)(managed))
	} else {
		a, err = ndarray.FromDLPack((*dlpack.ManagedTensor)(managed))
	}
	if err != nil {
		return description{}, err
	}
	defer a.Close()
	t, err := a.Tensor()
	made := description{
		device: t.Device, dtype: t.DType, shape: t.Shape, strides: t.Strides,
		numBytes: a.NumBytes(), contiguous: a.IsContiguous(), readOnly: t.ReadOnly, padded: t.Padded,
	}
	if made.numBytes > 0 {
		made.first = uintptr(t.Data) + t.Handle + uintptr(t.ByteOffset)
	}
	return made, err
}

var fieldName = regexp.MustCompile(`version|ndim|device type|dtype|shape is NULL|negative|strides\[\d+]|byte_offset|data is|size`)

// compare requires that Go and C both refuse, naming a field, or else both
// describe the same array. It returns the field that C names.
func compare(t *testing.T, input []byte) (field string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	o := decode(input)
	byGo, goErr := o.giveTo(t, importInGo)
	byC, cErr := o.giveTo(t, importInC)
	require.Equal(t, goErr == nil, cErr == nil, "%+v\nGo: %v\nC: %v", o, goErr, cErr)
	require.Equal(t, byGo, byC, "%+v", o)
	require.Zero(t, ndarray.ReadStats().LiveBuffers)
	if goErr == nil {
		return ""
	}
	require.ErrorIs(t, goErr, ndarray.ErrMalformed)
	require.NotErrorIs(t, cErr, errOtherStatus)
	require.Regexp(t, fieldName, goErr.Error())
	require.Regexp(t, fieldName, cErr.Error())
	return fieldName.FindString(cErr.Error())
}

func FuzzImport(f *testing.F) {
	source := rand.NewChaCha8([32]byte{})
	for range 32 {
		input := make([]byte, 64)
		_, _ = source.Read(input) // It cannot fail.
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) { compare(t, input) })
}

func TestGoAndCAgreeOnRandomTensors(t *testing.T) {
	source, input, verdicts := rand.NewChaCha8([32]byte{1}), make([]byte, 64), map[string]int{}
	for range rounds(50_000) {
		_, _ = source.Read(input) // It cannot fail.
		verdicts[compare(t, input)]++
	}
	t.Log(verdicts)
	for _, field := range []string{
		"", "version", "ndim", "device type", "dtype", "shape is NULL", "negative", "size",
		"strides[0]", "byte_offset", "data is",
	} {
		require.Positive(t, verdicts[field], "no tensor had the verdict %q", field)
	}
}

//go:noinline
func atDepth(frames int, run func()) {
	if frames == 0 {
		run()
		return
	}
	atDepth(frames-1, run)
}

// Rust gives an empty vector an address such as 4. Go ends the process if it finds
// such a pointer in a stack that it moves.
func TestAnEmptyTensorMayHaveADanglingAddress(t *testing.T) {
	o := offer{shape: []int64{0, 3}}
	o.managed.Tensor = dlpack.RawTensor{Data: 4, Device: dlpack.CPU(), DType: dlpack.Float32, NDim: 2}
	use := func(managed unsafe.Pointer, _ bool) (description, error) {
		a, err := ndarray.FromDLPack((*dlpack.ManagedTensor)(managed))
		if err != nil {
			return description{}, err
		}
		defer a.Close()
		described, err := a.Tensor()
		atDepth(2000, func() { _ = a.String() })
		runtime.KeepAlive(described.Data)
		return description{}, err
	}
	var done sync.WaitGroup
	var err error
	done.Go(func() { _, err = o.giveTo(t, use) }) // A new goroutine has a small stack.
	done.Wait()
	require.NoError(t, err)
}
