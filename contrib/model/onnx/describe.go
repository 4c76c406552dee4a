//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// dtypes is indexed by the C API's number for an element type, which is not always ONNX's.
var dtypes = [...]dlpack.DType{
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:          dlpack.Float32,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:         dlpack.Float64,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:        dlpack.Float16,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:       dlpack.BFloat16,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:           dlpack.Bool,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64:      dlpack.Complex64,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128:     dlpack.Complex128,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8:           dlpack.Int8,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16:          dlpack.Int16,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:          dlpack.Int32,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:          dlpack.Int64,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:          dlpack.Uint8,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16:         dlpack.Uint16,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32:         dlpack.Uint32,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64:         dlpack.Uint64,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN:   dlpack.Float8E4M3FN,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ: dlpack.Float8E4M3FNUZ,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2:     dlpack.Float8E5M2,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ: dlpack.Float8E5M2FNUZ,
	C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0:     dlpack.Float8E8M0FNU,
}

const stringType = C.ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING

// dtypeOf returns zero for a type that an array cannot hold.
func dtypeOf(code C.ort_enum) dlpack.DType {
	if int(code) < len(dtypes) {
		return dtypes[code]
	}
	return 0
}

// port is an input or an output.
type port struct {
	model.Spec
	name    *C.char
	code    C.ort_enum  // The element type.
	axes    []string    // The model's name for each length, or "".
	labels  *model.Spec // Of a list of maps, which becomes a matrix.
	onGPU   bool        // Whether it is passed or taken there.
	refusal error       // Why Go cannot pass or take it.
}

// The three lists of a session.
const (
	inputList   = iota
	defaultList // Inputs that have a default value.
	outputList
)

func (m *session) describeInputs() error {
	required, err := m.readList(inputList)
	if err != nil {
		return err
	}
	defaults, err := m.readList(defaultList)
	for i, p := range append(required, defaults...) {
		p.Optional = p.Optional || i >= len(required)
		if p.labels != nil {
			p.refusal = fmt.Errorf("%w: it is a sequence", errors.ErrUnsupported)
		}
		if p.refusal == nil {
			m.In, m.inputs = append(m.In, p.Spec), append(m.inputs, p)
		} else if !p.Optional {
			return fmt.Errorf("input %q: %w", p.Name, p.refusal)
		}
	}
	return err
}

// describeOutputs keeps those that are wanted, or else all.
func (m *session) describeOutputs(wanted []string) error {
	all, err := m.readList(outputList)
	if err != nil {
		return err
	}
	names := make([]string, len(all))
	for i, p := range all {
		names[i] = p.Name
	}
	if len(wanted) == 0 {
		wanted = names
	}
	taken := map[string]bool{} // A model too may list a name twice.
	for _, name := range wanted {
		i := slices.Index(names, name)
		switch {
		case i < 0:
			return fmt.Errorf("%w: want outputs among %q, got %q", model.ErrName, names, name)
		case all[i].refusal != nil:
			return fmt.Errorf("output %q: %w: leave it out with WithOutputs", name, all[i].refusal)
		case taken[name]:
			continue
		}
		p := all[i]
		m.Out, m.outputs, taken[name] = append(m.Out, p.Spec), append(m.outputs, p), true
		if p.labels != nil {
			if slices.Contains(wanted, p.labels.Name) {
				return fmt.Errorf("%w: the labels of %q would have the name of another output", errors.ErrUnsupported, name)
			}
			m.Out = append(m.Out, *p.labels)
		}
	}
	return nil
}

func (m *session) readList(list int) ([]port, error) {
	var s steps
	var count C.size_t
	switch list {
	case inputList:
		s.do(C.ortSessionGetInputCount(m.handle, &count))
	case defaultList:
		s.do(C.ortSessionGetOverridableInitializerCount(m.handle, &count))
	case outputList:
		s.do(C.ortSessionGetOutputCount(m.handle, &count))
	}
	ports, allocator := make([]port, count), C.ndb_ort_default_allocator
	for i := range count {
		var name *C.char
		var info *C.OrtTypeInfo
		var typing steps
		switch list {
		case inputList:
			s.do(C.ortSessionGetInputName(m.handle, i, allocator, &name))
			typing.do(C.ortSessionGetInputTypeInfo(m.handle, i, &info))
		case defaultList:
			s.do(C.ortSessionGetOverridableInitializerName(m.handle, i, allocator, &name))
			typing.do(C.ortSessionGetOverridableInitializerTypeInfo(m.handle, i, &info))
		case outputList:
			s.do(C.ortSessionGetOutputName(m.handle, i, allocator, &name))
			typing.do(C.ortSessionGetOutputTypeInfo(m.handle, i, &info))
		}
		p := &ports[i]
		p.Name = s.take(name)
		p.name = m.names.text(p.Name)
		if typing.err == nil {
			p.readType(&typing, info)
		}
		if typing.err != nil {
			p.refusal = fmt.Errorf("%w: %w", errors.ErrUnsupported, typing.err)
		}
	}
	return ports, s.err
}

// readType describes p, and releases info.
func (p *port) readType(s *steps, info *C.OrtTypeInfo) {
	defer C.ortReleaseTypeInfo(info)
	var kind C.ort_enum
	var inner *C.OrtTypeInfo
	s.do(C.ortGetOnnxTypeFromTypeInfo(info, &kind))
	switch kind {
	case C.ONNX_TYPE_TENSOR:
		var tensor *C.OrtTensorTypeAndShapeInfo
		if s.do(C.ortCastTypeInfoToTensorInfo(info, &tensor)) {
			p.readTensorType(s, tensor)
		}
	case C.ONNX_TYPE_OPTIONAL:
		var optional *C.OrtOptionalTypeInfo
		p.Optional = true
		if s.do(C.ortCastTypeInfoToOptionalTypeInfo(info, &optional)) && s.do(C.ortGetOptionalContainedTypeInfo(optional, &inner)) {
			p.readType(s, inner)
		}
	case C.ONNX_TYPE_SEQUENCE:
		var sequence *C.OrtSequenceTypeInfo
		if s.do(C.ortCastTypeInfoToSequenceTypeInfo(info, &sequence)) && s.do(C.ortGetSequenceElementType(sequence, &inner)) {
			p.readMapType(s, inner)
		}
	default:
		s.err = errors.New("it is a map, a sparse tensor or an opaque value")
	}
}

func (p *port) readTensorType(s *steps, tensor *C.OrtTensorTypeAndShapeInfo) {
	var code C.ort_enum
	var ndim C.size_t
	s.do(C.ortGetTensorElementType(tensor, &code))
	s.do(C.ortGetDimensionsCount(tensor, &ndim))
	if C.ortTensorTypeAndShape_HasShape(tensor) {
		lengths, axes := make([]C.int64_t, ndim+1), make([]*C.char, ndim+1)
		s.do(C.ortGetDimensions(tensor, &lengths[0], ndim))
		s.do(C.ortGetSymbolicDimensions(tensor, &axes[0], ndim))
		p.Shape = make([]int64, ndim)
		for axis := range p.Shape {
			p.Shape[axis], p.axes = max(int64(lengths[axis]), -1), append(p.axes, C.GoString(axes[axis]))
		}
	}
	p.code = code
	if p.Spec = withType(p.Spec, code); p.DType == 0 {
		s.err = fmt.Errorf("%w: its elements, of ONNX Runtime's type %d, are smaller than a byte or unknown", ndarray.ErrDType, code)
	}
}

// readMapType describes p as the matrix that a sequence of such elements becomes, and releases element.
func (p *port) readMapType(s *steps, element *C.OrtTypeInfo) {
	defer C.ortReleaseTypeInfo(element)
	var kind, key C.ort_enum
	if s.do(C.ortGetOnnxTypeFromTypeInfo(element, &kind)) && kind != C.ONNX_TYPE_MAP {
		s.err = errors.New("it is a sequence")
	}
	var mapType *C.OrtMapTypeInfo
	// ONNX Runtime's only sequences of maps have float32 values.
	if s.err == nil && s.do(C.ortCastTypeInfoToMapTypeInfo(element, &mapType)) && s.do(C.ortGetMapKeyType(mapType, &key)) {
		labels := withType(model.Spec{Name: p.Name + ".labels", Shape: []int64{-1}}, key)
		p.DType, p.Shape, p.labels = dlpack.Float32, []int64{-1, -1}, &labels
	}
}

func withType(spec model.Spec, code C.ort_enum) model.Spec {
	if spec.DType = dtypeOf(code); code == stringType {
		spec.DType, spec.Strings = dlpack.Uint8, true
		if spec.Shape != nil {
			spec.Shape = append(spec.Shape, -1)
		}
	}
	return spec
}
