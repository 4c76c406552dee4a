//go:build cgo && linux

package aoti

// #include "torch.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti/internal/archive"
	"github.com/ndbridge/ndbridge/contrib/model/internal/dl"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
)

var libtorch = dl.Engine{
	Env: "NDBRIDGE_LIBTORCH", Package: "torch", Folder: "lib", Pattern: "libtorch.so",
	Names: []string{"libtorch.so"}, Symbol: "aoti_torch_get_dim", Open: loadTorch,
}

// torch's number for each dtype, and the reverse.
var (
	dtypeCodes = map[dlpack.DType]C.int32_t{}
	codeDTypes = map[C.int32_t]dlpack.DType{}
)

func loadTorch(path string) error {
	library, err := dl.Open(path, dl.Global)
	if err != nil {
		return err
	}
	torch := &C.ndb_aoti_libtorch
	if err := bind(library, map[string]**[0]byte{
		"aoti_torch_create_tensor_from_blob": &torch.from_blob,
		"aoti_torch_get_data_ptr":            &torch.get_data,
		"aoti_torch_get_dtype":               &torch.get_dtype,
		"aoti_torch_get_dim":                 &torch.get_ndim,
		"aoti_torch_get_sizes":               &torch.get_shape,
		"aoti_torch_get_strides":             &torch.get_strides,
		"aoti_torch_delete_tensor_object":    &torch.release,
		"aoti_torch_clone":                   &torch.clone,
		"omp_get_max_threads":                &torch.get_threads,
		"omp_set_num_threads":                &torch.set_threads,
	}); err != nil {
		return err
	}
	torch.start_thread = (*[0]byte)(library.Symbol("torch_get_num_threads"))
	for _, dtype := range []dlpack.DType{
		dlpack.Bool, dlpack.Int8, dlpack.Int16, dlpack.Int32, dlpack.Int64, dlpack.Uint8, dlpack.Uint16, dlpack.Uint32, dlpack.Uint64,
		dlpack.Float16, dlpack.BFloat16, dlpack.Float32, dlpack.Float64, dlpack.Complex32, dlpack.Complex64, dlpack.Complex128,
		dlpack.Float8E4M3FN, dlpack.Float8E4M3FNUZ, dlpack.Float8E5M2, dlpack.Float8E5M2FNUZ, dlpack.Float8E8M0FNU,
	} {
		if function := library.Symbol("aoti_torch_dtype_" + dtype.String()); function != nil {
			code := C.ndb_aoti_dtype(function)
			dtypeCodes[dtype], codeDTypes[code] = code, dtype
		}
	}
	return nil
}

func bind(library dl.Library, functions map[string]**[0]byte) error {
	for name, function := range functions {
		if *function = (*[0]byte)(library.Symbol(name)); *function == nil {
			return fmt.Errorf("the library has no function %s", name)
		}
	}
	return nil
}

// compiled is a loaded model.
type compiled struct {
	engine.Signature
	program *archive.Program
	gate    engine.Gate
	threads scheduler
	turns   chan struct{} // Holds a token for each instance of the model that is running.
	calls   sync.Pool

	library dl.Library
	c       *C.ndb_aoti_model
	users   atomic.Int64 // The model and its outputs, which may be views of its weights.
}

func open(path string, s settings) (model.Model, error) {
	file, err := archive.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	program, err := file.Program()
	if err != nil {
		return nil, err
	}
	if err := libtorch.Load(s.library); err != nil {
		return nil, err
	}
	instances := runtime.GOMAXPROCS(0)
	if program.Stateful { // The instances would share the state.
		instances = 1
	}
	m := &compiled{program: program, turns: make(chan struct{}, instances), c: new(C.ndb_aoti_model)}
	m.calls.New = m.newCall
	m.threads.alone = program.OneThread
	for _, in := range program.Inputs {
		if _, known := dtypeCodes[in.Spec().DType]; !known {
			return nil, fmt.Errorf("%w: input %q is of %s", errors.ErrUnsupported, in.Name, in.DType)
		}
		m.In = append(m.In, in.Spec())
	}
	for _, out := range program.Outputs {
		if out.Name != "" {
			m.Out = append(m.Out, out.Spec())
		}
	}
	if err := m.load(file); err != nil {
		return nil, err
	}
	m.users.Store(1)
	return m, nil
}

// load needs the library as a file only until the container has mapped the weights.
func (m *compiled) load(from *archive.Archive) error {
	file, err := os.CreateTemp("", "ndbridge-model-*.so")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(from.ExtractLibrary(file), file.Close()); err != nil {
		return err
	}
	if m.library, err = dl.Open(file.Name(), dl.Local); err != nil {
		return fmt.Errorf("load the model's code, which needs the torch that compiled it: %w", err)
	}
	m.c.last_error = (*[0]byte)(m.library.Symbol("AOTInductorGetLastError"))
	err = bind(m.library, map[string]**[0]byte{
		"AOTInductorModelContainerCreateWithDevice": &m.c.create,
		"AOTInductorModelContainerRun":              &m.c.run,
		"AOTInductorModelContainerDelete":           &m.c.destroy,
		"AOTInductorModelContainerGetNumInputs":     &m.c.count_inputs,
		"AOTInductorModelContainerGetNumOutputs":    &m.c.count_outputs,
	})
	var text message
	if err == nil && C.ndb_aoti_create(m.c, C.size_t(cap(m.turns)), C.size_t(len(m.In)), C.size_t(len(m.program.Outputs)), &text[0]) != 0 {
		err = errors.New(text.String())
	}
	if err != nil {
		m.library.Close()
	}
	return err
}

// message is where C describes a failure.
type message [C.NDB_AOTI_MESSAGE_SIZE]C.char

func (m *message) String() string { return C.GoString(&m[0]) }

func (m *compiled) Close() error {
	m.gate.Close(m.release)
	return nil
}

func (m *compiled) release() {
	if m.users.Add(-1) == 0 {
		C.ndb_aoti_destroy(m.c)
		m.library.Close()
	}
}
