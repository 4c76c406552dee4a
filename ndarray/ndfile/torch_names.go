package ndfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// findName returns what stands in for a Python class or function. Each only describes data.
func (c *checkpoint) findName(name string) pickle.Func {
	switch name {
	case "torch.Size":
		return pickle.NewList
	case "torch.device":
		return nameDevice
	case "torch.torch_version.TorchVersion":
		return nameVersion
	case "numpy.dtype":
		return newNumPyDType
	}
	rebuild := c.findRebuilder(name)
	if rebuild == nil {
		return nil
	}
	return func(args []any) (any, error) {
		t, err := rebuild(args)
		if err != nil {
			t = &savedTensor{refusal: err}
		}
		return t, nil
	}
}

// oldTensorClass matches the classes that tensors had before torch 0.4.
var oldTensorClass = regexp.MustCompile(`^torch\.(cuda\.)?(sparse\.)?[A-Za-z]*Tensor$`)

// findRebuilder knows the names that make a tensor. One that we cannot represent must
// not pass for an object, and end in the metadata unnoticed.
func (c *checkpoint) findRebuilder(name string) func(args []any) (*savedTensor, error) {
	switch strings.Replace(name, "numpy.core.", "numpy._core.", 1) { // NumPy 1's name.
	case "torch._utils._rebuild_tensor":
		return rebuildOldTensor
	case "torch._utils._rebuild_tensor_v2":
		return rebuildTensor
	case "torch._utils._rebuild_tensor_v3":
		return rebuildTensorV3
	case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state":
		return rebuildParameter
	case "torch.nn.parameter.Parameter", "torch.autograd.variable.Variable", "torch.autograd.Variable":
		return newVariable
	case "torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2", "torch.tensor._rebuild_from_type":
		return rebuildFromType
	case "torch._utils._rebuild_device_tensor_from_cpu_tensor", "torch._utils._rebuild_device_tensor_from_numpy", "torch._utils._rebuild_xla_tensor":
		return rebuildDeviceTensor
	case "numpy._core.multiarray._reconstruct":
		return c.startNumPyArray
	case "numpy._core.multiarray.scalar":
		return c.newNumPyScalar
	case "numpy._core.numeric._frombuffer":
		return c.newNumPyArray
	case "numpy.ma.core._mareconstruct", "jax._src.array._reconstruct_array", "torch.storage._load_from_bytes":
	default:
		if isOld := oldTensorClass.MatchString(name); isOld && !strings.Contains(name, "sparse") {
			return newOldTensor
		} else if !isOld && !isTorchRebuilder(name) {
			return nil
		}
	}
	return func([]any) (*savedTensor, error) { return nil, notDense(name) }
}

func isTorchRebuilder(name string) bool {
	return strings.HasPrefix(name, "torch._utils._rebuild_") || strings.HasPrefix(name, "torch.nested.") && strings.Contains(name, "._rebuild_")
}

func notDense(name string) error {
	return fmt.Errorf("it needs %.200q, so it is not a plain, dense tensor", name)
}

func torchDType(name string) (dlpack.DType, bool) {
	if name == "torch.float4_e2m1fn_x2" {
		return float4Pairs, true
	}
	name, inTorch := strings.CutPrefix(name, "torch.")
	dtype, err := dlpack.ParseDType(name)
	return dtype, inTorch && err == nil && dtype.Lanes() == 1 && dtype.Bits()%8 == 0
}

// rebuildTensor takes a storage, an offset, a shape, strides, and then perhaps
// requires_grad, hooks and flags.
func rebuildTensor(args []any) (*savedTensor, error) { return newView(args, 0, 6) }

// rebuildTensorV3 takes a dtype before the flags.
func rebuildTensorV3(args []any) (*savedTensor, error) {
	var name *pickle.Global
	if err := pickle.Scan(args, nil, nil, nil, nil, nil, nil, &name); err != nil {
		return nil, err
	}
	dtype, known := torchDType(name.Name)
	if !known {
		return nil, fmt.Errorf("%w: DLPack has no %.40s", ndarray.ErrDType, name.Name)
	}
	return newView(args, dtype, 7)
}

// newView gives a tensor its storage's dtype if dtype is 0.
func newView(args []any, dtype dlpack.DType, flagsAt int) (*savedTensor, error) {
	var whole *savedTensor
	var shape, strides *pickle.List
	t := &savedTensor{dtype: dtype}
	if err := pickle.Scan(args, &whole, &t.offset, &shape, &strides); err != nil {
		return nil, err
	} else if whole.refusal != nil {
		return nil, whole.refusal
	}
	if t.storage = whole.storage; dtype == 0 {
		t.dtype, t.offset = whole.dtype, t.offset+whole.offset // The legacy format has parts of storages.
	}
	var shapeErr, stridesErr, flagsErr error
	t.shape, shapeErr = perAxis(shape)
	t.strides, stridesErr = perAxis(strides)
	if len(args) > flagsAt && args[flagsAt] != nil {
		flagsErr = t.setFlags(args[flagsAt])
	}
	return t, cmp.Or(shapeErr, stridesErr, flagsErr)
}

// setFlags takes the operations that torch has put off until the tensor is read.
func (t *savedTensor) setFlags(value any) error {
	var flags *pickle.Dict
	if err := pickle.Scan([]any{value}, &flags); err != nil {
		return err
	} else if len(flags.Items) > 4 {
		return errors.New("a tensor has flags other than conj and neg")
	}
	for pair := range slices.Chunk(flags.Items, 2) {
		var flag string
		if err := pickle.Scan(pair, &flag); err != nil {
			return err
		}
		switch flag { // torch heeds a flag that is present, whatever its value.
		case "conj":
			t.conjugated = true
		case "neg":
			t.negated = true
		default:
			return fmt.Errorf("a tensor has the unknown flag %.40q", flag)
		}
	}
	return nil
}

// perAxis reads a shape or strides.
func perAxis(list *pickle.List) ([]int64, error) {
	if len(list.Items) > dlpack.MaxDims {
		return nil, errTooManyAxes
	}
	numbers := make([]int64, len(list.Items))
	for i, item := range list.Items {
		n, ok := item.(int64)
		if !ok || n < 0 {
			return nil, errors.New("want a number from 0 to 2^63-1 for each axis")
		}
		numbers[i] = n
	}
	return numbers, nil
}

// rebuildParameter takes a tensor, requires_grad, hooks, and perhaps attributes.
func rebuildParameter(args []any) (*savedTensor, error) {
	var t *savedTensor
	if err := pickle.Scan(args, &t); err != nil || len(args) < 4 {
		return t, err
	}
	return t.withAttributes(args[3])
}

// rebuildFromType takes a function that makes a tensor, a class, the function's
// arguments, and attributes.
func rebuildFromType(args []any) (*savedTensor, error) {
	var rebuild, class *pickle.Global
	var inner *pickle.List
	if err := pickle.Scan(args, &rebuild, &class, &inner, nil); err != nil {
		return nil, err
	} else if class.Name != "torch.Tensor" && class.Name != "torch.nn.parameter.Parameter" {
		return nil, notDense(class.Name)
	} else if !isTorchRebuilder(rebuild.Name) || rebuild.Call == nil {
		return nil, notDense(rebuild.Name)
	}
	made, _ := rebuild.Call(inner.Items) // It keeps any error in the tensor.
	return made.(*savedTensor).withAttributes(args[3])
}

func (t savedTensor) withAttributes(state any) (*savedTensor, error) {
	if state == nil {
		return &t, nil
	}
	attributes := &pickle.Dict{}
	err := pickle.Scan([]any{state}, &attributes)
	t.attributes = attributes.Items
	return &t, err
}

// rebuildOldTensor is from before torch 0.4, when having no axes meant having no elements.
func rebuildOldTensor(args []any) (*savedTensor, error) {
	t, err := rebuildTensor(args)
	if err == nil && len(t.shape) == 0 && t.storage != nil && t.storage.size == 0 {
		t.shape, t.strides = []int64{0}, []int64{1}
	}
	return t, err
}

// newOldTensor stands in for a class such as torch.FloatTensor. Its state is a storage, an offset, a shape and strides.
func newOldTensor([]any) (*savedTensor, error) {
	return &savedTensor{complete: func(t *savedTensor, state []any) error {
		made, err := rebuildOldTensor(state)
		if err == nil {
			*t = *made
		}
		return err
	}}, nil
}

// newVariable stands in for Variable and Parameter before torch 1.0. The tensor is the first
// argument or, earlier still, the first field of the state. The rest is about gradients.
func newVariable(args []any) (*savedTensor, error) {
	t := &savedTensor{}
	takeData := func(t *savedTensor, fields []any) error {
		if data := t; pickle.Scan(fields, &data) == nil {
			*t = *data
		}
		return nil
	}
	err := takeData(t, args)
	t.complete = takeData
	return t, err
}

// rebuildDeviceTensor takes the host copy of a tensor from a device such as a TPU, and its dtype.
func rebuildDeviceTensor(args []any) (*savedTensor, error) {
	var t *savedTensor
	var name *pickle.Global
	if err := pickle.Scan(args, &t, &name); err != nil {
		return nil, err
	}
	if dtype, _ := torchDType(name.Name); dtype != t.dtype && t.refusal == nil {
		return nil, fmt.Errorf("a tensor of %s is stored as %v", name.Name, t.dtype)
	}
	return t, nil
}

func nameDevice(args []any) (any, error) {
	var kind string
	var index int64
	if err := pickle.Scan(args, &kind); err != nil || len(args) == 1 || args[1] == nil {
		return kind, err
	}
	err := pickle.Scan(args, nil, &index)
	return fmt.Sprintf("%s:%d", kind, index), err
}

// nameVersion stands in for the class of torch.__version__, which is a string.
func nameVersion(args []any) (any, error) {
	var version string
	err := pickle.Scan(args, &version)
	return version, err
}
