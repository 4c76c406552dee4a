//go:build cgo && unix

package onnx

// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/dl"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// tuning holds the settings whose types exist only with cgo.
type tuning []func(*ort.SessionOptions) error

// WithSessionOptions lets configure change ONNX Runtime's other settings, such as its
// execution providers, before the model is loaded. It exists only where [Open] works.
func WithSessionOptions(configure func(*ort.SessionOptions) error) Option {
	return func(s *settings) { s.tuning = append(s.tuning, configure) }
}

var library = engine.Library{
	Env: "NDBRIDGE_ONNXRUNTIME", Package: "onnxruntime", Folder: "capi", Pattern: "libonnxruntime.*", Open: loadLibrary,
}

// loadLibrary shares its environment with a program that uses onnxruntime_go itself.
func loadLibrary(path string) error {
	if !ort.IsInitialized() {
		ort.SetSharedLibraryPath(path)
		if err := ort.InitializeEnvironment(); err != nil {
			return fmt.Errorf("want ONNX Runtime 1.24 or later: %w", err)
		}
	}
	loaded, err := dl.Open(path, dl.IfLoaded)
	if err != nil {
		return errors.New("the program has given onnxruntime_go another library: name that one with WithLibrary")
	}
	return statusError(C.ndb_ort_start(loaded.Symbol("OrtGetApiBase")))
}

func statusError(status unsafe.Pointer) error {
	if status == nil {
		return nil
	}
	defer C.ndb_ort_release_status(status)
	return errors.New(strings.TrimSpace(C.GoString(C.ndb_ort_message(status))))
}

// dtypes is indexed by ONNX's number for an element type.
var dtypes = []dlpack.DType{
	1: dlpack.Float32, dlpack.Uint8, dlpack.Int8, dlpack.Uint16, dlpack.Int16, dlpack.Int32, dlpack.Int64,
	9: dlpack.Bool, dlpack.Float16, dlpack.Float64, dlpack.Uint32, dlpack.Uint64, dlpack.Complex64, dlpack.Complex128,
	16: dlpack.BFloat16, dlpack.Float8E4M3FN, dlpack.Float8E4M3FNUZ, dlpack.Float8E5M2, dlpack.Float8E5M2FNUZ,
	26: dlpack.Float8E8M0FNU,
}

// session is a loaded model.
type session struct {
	engine.Signature
	gate            engine.Gate
	owner           *ort.DynamicAdvancedSession
	handle          unsafe.Pointer // The OrtSession in owner.
	inputs, outputs []port         // Beside Signature's In and Out.
	calls           sync.Pool
}

// port is what a call needs to know of an input or output, beyond its Spec.
type port struct {
	name  *C.char
	dtype C.int32_t
	axes  []string // The model's name for each length, or "".
}

func open(path string, s settings) (model.Model, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	if err := library.Load(s.library); err != nil {
		return nil, err
	}
	owner, err := newSession(path, s)
	if err != nil {
		return nil, err
	}
	m := &session{owner: owner}
	m.calls.New = func() any { return &call{tensors: make([]C.ndb_ort_tensor, len(m.inputs)+len(m.outputs)+1)} }
	if m.handle, err = handleOf(owner); err == nil {
		err = m.describe()
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func newSession(path string, s settings) (*ort.DynamicAdvancedSession, error) {
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer options.Destroy() //nolint:errcheck // It fails only if called twice.
	if err := options.SetIntraOpNumThreads(s.threads); err != nil {
		return nil, err
	}
	for _, configure := range s.tuning {
		if err := configure(options); err != nil {
			return nil, err
		}
	}
	return ort.NewDynamicAdvancedSession(path, nil, nil, options)
}

// handleOf reads the C session out of its wrapper. The Run of onnxruntime_go 1.38 copies
// each output that it allocates, and mishandles scalars, empty tensors and 16-bit floats,
// so runs go to the C API instead.
func handleOf(owner *ort.DynamicAdvancedSession) (unsafe.Pointer, error) {
	field := reflect.ValueOf(owner)
	for _, name := range []string{"s", "ortSession"} {
		if field = field.Elem().FieldByName(name); field.Kind() != reflect.Pointer {
			return nil, fmt.Errorf("%w: this release of onnxruntime_go differs from 1.38", errors.ErrUnsupported)
		}
	}
	return field.UnsafePointer(), nil
}

func (m *session) describe() error {
	for _, list := range []C.int{C.NDB_ORT_INPUTS, C.NDB_ORT_DEFAULTS, C.NDB_ORT_OUTPUTS} {
		var count C.size_t
		if err := statusError(C.ndb_ort_count(m.handle, list, &count)); err != nil {
			return err
		}
		for index := range count {
			spec, p, err := m.describeEntry(list, index)
			switch {
			case err != nil && list == C.NDB_ORT_DEFAULTS: // The model runs without it.
			case err != nil:
				return err
			case list == C.NDB_ORT_OUTPUTS:
				m.Out, m.outputs = append(m.Out, spec), append(m.outputs, p)
			default:
				m.In, m.inputs = append(m.In, spec), append(m.inputs, p)
			}
		}
	}
	return nil
}

func (m *session) describeEntry(list C.int, index C.size_t) (spec model.Spec, p port, err error) {
	var e C.ndb_ort_entry
	defer C.ndb_ort_release_entry(&e)
	if err := statusError(C.ndb_ort_describe(m.handle, list, index, &e)); err != nil {
		return spec, p, err
	}
	spec = model.Spec{Name: C.GoString(e.name), Optional: list == C.NDB_ORT_DEFAULTS}
	if !e.is_tensor {
		return spec, p, fmt.Errorf("%w: want tensors, but %q is a sequence, a map or an optional", errors.ErrUnsupported, spec.Name)
	}
	if int(e.dtype) >= len(dtypes) || dtypes[e.dtype] == 0 {
		return spec, p, fmt.Errorf("%w: %w: %q holds %v", errors.ErrUnsupported, ndarray.ErrDType, spec.Name, ort.TensorElementDataType(e.dtype))
	}
	spec.DType, p = dtypes[e.dtype], port{name: C.CString(spec.Name), dtype: e.dtype}
	if e.has_shape {
		spec.Shape = make([]int64, e.ndim)
		for axis := range spec.Shape {
			spec.Shape[axis], p.axes = max(int64(e.shape[axis]), -1), append(p.axes, C.GoString(e.axes[axis]))
		}
	}
	return spec, p, nil
}

// Close leaves the outputs valid, since each keeps the allocator that made it.
func (m *session) Close() (err error) {
	m.gate.Close(func() {
		err = m.owner.Destroy()
		for _, p := range append(m.inputs, m.outputs...) {
			C.free(unsafe.Pointer(p.name))
		}
	})
	return engine.Wrap("onnx: close", err)
}
