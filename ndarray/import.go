package ndarray

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

// ImportOption is a requirement on an imported tensor. An import never copies:
// a tensor that falls short is refused.
type ImportOption struct {
	alignment  int
	contiguous bool
}

// RequireAlignment refuses a tensor unless [Array.IsAligned] holds for it.
func RequireAlignment(bytes int) ImportOption { return ImportOption{alignment: bytes} }

// RequireContiguous refuses a tensor unless [Array.IsContiguous] holds for it.
func RequireContiguous() ImportOption { return ImportOption{contiguous: true} }

func (o ImportOption) check(a *Array) error {
	if o.alignment != 0 && !a.IsAligned(o.alignment) {
		return errorf(ErrShape, "data is not aligned to %d bytes", o.alignment)
	}
	if o.contiguous && !a.IsContiguous() {
		return notContiguous(a.shape(), a.strides())
	}
	return nil
}

// managed is either kind of managed tensor.
type managed interface{ Delete() error }

// FromDLPack returns a writable array over m's memory. It takes m even when it
// fails: m's deleter runs exactly once, on the goroutine that drops the last
// reference. Without cgo it returns [errors.ErrUnsupported] and leaves m alone.
//
// CUDA memory is taken to be ready on the legacy default stream. Its deleter is
// delayed until any work that this package has queued on it has ended.
func FromDLPack(m *dlpack.ManagedTensor, opts ...ImportOption) (*Array, error) {
	if err := checkImportable(m == nil); err != nil {
		return nil, err
	}
	return importManaged(m, &m.Tensor, 0, 0, opts)
}

// FromDLPackVersioned is [FromDLPack] for the versioned struct, whose flags it honours.
// A dtype from a later version of DLPack is accepted. The array can be viewed and
// exported, and reading or copying it gives [ErrDType].
func FromDLPackVersioned(m *dlpack.ManagedTensorVersioned, opts ...ImportOption) (*Array, error) {
	if err := checkImportable(m == nil); err != nil {
		return nil, err
	}
	if major := m.Version.Major; major != dlpack.MajorVersion {
		err := errorf(ErrMalformed, "version.major is %d, want %d", major, dlpack.MajorVersion)
		return nil, opError("import", errors.Join(err, m.Delete()))
	}
	return importManaged(m, &m.Tensor, m.Version.Minor, m.Flags, opts)
}

func checkImportable(isNil bool) error {
	if errNoCgo == nil && isNil {
		return opError("import", errorf(ErrMalformed, "the managed tensor is NULL"))
	}
	return opError("import", errNoCgo)
}

func importManaged(m managed, raw *dlpack.RawTensor, minor uint32, flags dlpack.Flags, opts []ImportOption) (*Array, error) {
	a, err := unwrapExport(m)
	if a == nil && err == nil {
		alloc := &importAlloc{rawAlloc: rawAlloc{raw, flags}, managed: m}
		if minor <= lastKnownMinor && isLaterDType(raw.DType) {
			err = fmt.Errorf("%w: %w", ErrMalformed, checkDType(raw.DType))
		} else {
			a, err = fromRaw(alloc, raw)
		}
		if err != nil {
			alloc.FreeData(nil)
		}
	}
	if err != nil {
		return nil, opError("import", err)
	}
	if err := a.finishImport(opts); err != nil {
		a.drop()
		return nil, opError("import", err)
	}
	return made(a, nil)
}

// finishImport checks a new import, and orders it after its producer.
func (a *Array) finishImport(opts []ImportOption) error {
	for _, opt := range opts {
		if err := opt.check(a); err != nil {
			return err
		}
	}
	if a.buf.fence != nil {
		return a.buf.fence.orderImport(a.device)
	}
	return nil
}

// fromRaw validates raw, and builds an array through alloc, which lends its memory.
func fromRaw(alloc NDAlloc, raw *dlpack.RawTensor) (*Array, error) {
	switch {
	case raw.NDim < 0 || raw.NDim > dlpack.MaxDims:
		return nil, fmt.Errorf("%w: %w", ErrMalformed, errorf(ErrShape, "ndim is %d, want 0 to %d", raw.NDim, dlpack.MaxDims))
	case raw.Shape == nil && raw.NDim > 0:
		return nil, errorf(ErrMalformed, "shape is NULL for %d axes", raw.NDim)
	case raw.Device.Type < dlpack.DeviceCPU || raw.Device.Type >= dlpack.DevicePrivate:
		return nil, errorf(ErrMalformed, "device type %d is not a DLPack device", raw.Device.Type)
	}
	a, err := allocate(alloc, unsafe.Slice(raw.Shape, raw.NDim), raw.DType, raw.Device)
	if err != nil && !errors.Is(err, ErrMalformed) {
		err = fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return a, err
}

// rawAlloc is the AllocData half of an allocator over a foreign tensor.
type rawAlloc struct {
	raw   *dlpack.RawTensor
	flags dlpack.Flags
}

// foreign marks the allocators that may bring a dtype from a later version.
func (*rawAlloc) foreign() {}

// minHostAddress ends the addresses that count as NULL. Rust gives them to empty
// vectors, and Go ends the process if it finds one in a pointer.
const minHostAddress = 4096

func (r *rawAlloc) AllocData(t *dlpack.Tensor) error {
	if !t.Device.IsHost() {
		t.Handle = r.raw.Data
	} else if r.raw.Data >= minHostAddress {
		t.Data = *(*unsafe.Pointer)(unsafe.Pointer(&r.raw.Data))
	}
	if r.raw.Strides != nil {
		t.Strides = slices.Clone(unsafe.Slice(r.raw.Strides, r.raw.NDim))
	}
	t.ByteOffset = r.raw.ByteOffset
	t.ReadOnly, t.Padded = r.flags&dlpack.FlagReadOnly != 0, r.flags&dlpack.FlagSubBytePadded != 0
	return nil
}

// importAlloc lends the memory of a managed tensor.
type importAlloc struct {
	rawAlloc
	managed managed
}

// FreeData runs the deleter, once: a failed import calls it without knowing
// whether allocate already has.
func (i *importAlloc) FreeData(*dlpack.Tensor) {
	if m := i.managed; m != nil {
		i.managed = nil
		_ = m.Delete() // It fails only without cgo, where nothing is imported.
	}
}
