package call

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/internal/layout"
	"github.com/ndbridge/ndbridge/internal/lent"
	"github.com/ndbridge/ndbridge/ndarray"
)

var arrayHooks = hooks.Of[*ndarray.Array]()

// tensorArgument is a block that the caller has lent.
type tensorArgument struct {
	block   *block.Block
	shape   []int64        // The block's own.
	array   *ndarray.Array // What an In or an Out is over, unless that is the block itself.
	param   int
	written bool
	span    layout.Span // Its host addresses, once known.
}

// tensorArguments are those of a call, and the source of each In and Out.
type tensorArguments struct {
	list   []tensorArgument
	lender lent.Lender[*ndarray.Array]
	lends  bool // Whether any is an In or an Out.
}

func newTensorArguments() *tensorArguments {
	t := new(tensorArguments)
	t.lender.Source = t
	return t
}

// Shape may race with the end of the call, after which its result is not used.
func (t *tensorArguments) Shape(index int) []int64 {
	if list := t.list; index < len(list) {
		return list[index].shape
	}
	return nil
}

func (t *tensorArguments) Share(index int) (a *ndarray.Array, err error) {
	argument := &t.list[index]
	if argument.array != nil {
		a, err = argument.array.Share()
	} else {
		a, err = arrayHooks.FromBlock(argument.block)
	}
	if err != nil || argument.written || argument.block.Flags&block.FlagTransient == 0 {
		return a, err
	}
	defer a.Close()
	return a.Clone()
}

// endLoan makes each In and Out fail from now on. It comes before their memory is given back.
func (t *tensorArguments) endLoan() {
	if t.lends {
		t.lends = false
		t.lender.End(len(t.list))
	}
}

// keepTensors takes the tensors from c, with a reference to each block.
func (c *Call) keepTensors() *tensorArguments {
	t := c.tensors
	c.tensors = newTensorArguments()
	for i := range t.list {
		t.list[i].block.Retain()
	}
	return t
}

// releaseBlocks drops the references that keepTensors took.
func (t *tensorArguments) releaseBlocks() {
	for i := range t.list {
		t.list[i].block.Release()
	}
}

// In reads a tensor of the given dtype, which is T's.
func In[T ndarray.Element](c *Call, param int, s Slot, dtype dlpack.DType) ndarray.In[T] {
	return ndarray.In[T](elements[T](c, c.tensor(param, s, dtype, false)))
}

// Out is [In] for a tensor that will be written.
func Out[T ndarray.Element](c *Call, param int, s Slot, dtype dlpack.DType) ndarray.Out[T] {
	return ndarray.Out[T](elements[T](c, c.tensor(param, s, dtype, true)))
}

// elements lends t, which is the newest argument or nil.
func elements[T ndarray.Element](c *Call, t *tensorArgument) lent.Elements[T, *ndarray.Array] {
	if t == nil {
		return lent.Elements[T, *ndarray.Array]{}
	}
	var zero T
	b := t.block
	lender, index := &c.tensors.lender, len(c.tensors.list)-1
	c.tensors.lends = true
	count, rowMajor := layout.Measure(t.shape, b.Strides())
	fit := rowMajor && b.Tensor.Data%unsafe.Alignof(zero) == 0
	if fit && b.Tensor.Device.Type == dlpack.DeviceCPU && !checked.On {
		t.span = layout.Span{Hi: count * int64(unsafe.Sizeof(zero))}.From(int64(b.Tensor.Data))
		return lent.New(unsafe.Slice(*(**T)(unsafe.Pointer(&b.Tensor.Data)), count), lender, index)
	}
	data, err := ndarray.Data[T](c.asArray(t, fit))
	c.fail(err)
	return lent.New(data, lender, index)
}

// asArray serves a tensor that must be copied or guarded, or whose device must be waited for.
func (c *Call) asArray(t *tensorArgument, fit bool) *ndarray.Array {
	b := t.block
	if !fit && t.written {
		c.refuseToWrite(t)
		return nil
	}
	a := c.keep(arrayHooks.FromBlock(b))
	if !fit {
		a = c.keep(a.Clone())
	}
	t.array = c.guard(a, t.written)
	return t.array
}

func (c *Call) refuseToWrite(t *tensorArgument) {
	b := t.block
	c.refuse(t.param, ndarray.ErrShape, "want a contiguous, aligned tensor to write in place, got %v%s with strides %s at %#x",
		b.Tensor.DType, bracket(b.Shape()), bracket(b.Strides()), b.Tensor.Data)
}

// Array reads a tensor of any dtype, layout and device.
func (c *Call) Array(param int, s Slot) *ndarray.Array {
	t := c.tensor(param, s, 0, false)
	if t == nil {
		return nil
	}
	return c.guard(c.keep(arrayHooks.FromBlock(t.block)), t.block.Flags&dlpack.FlagReadOnly == 0)
}

// guard returns what the function gets for the newest tensor: a itself, or in the checked
// mode a protected copy. A callback's results are Go's to keep, and need none.
func (c *Call) guard(a *ndarray.Array, writable bool) *ndarray.Array {
	if !checked.On || c.err != nil || c.owned != nil {
		return a
	}
	param := c.function.Params[c.tensors.list[len(c.tensors.list)-1].param]
	if guarded := arrayHooks.Guard(a, writable, c.function.Name, param.Name); guarded != nil {
		return c.keep(guarded, nil)
	}
	return a
}

// keep arranges for a to be closed when the function has ended.
func (c *Call) keep(a *ndarray.Array, err error) *ndarray.Array {
	c.fail(err)
	c.arrays = append(c.arrays, a)
	return a
}

// tensor records an argument and returns it, or nil once the call has failed. Unless
// dtype is 0, the block must hold that dtype in host memory.
func (c *Call) tensor(param int, s Slot, dtype dlpack.DType, written bool) *tensorArgument {
	b := Get[*block.Block](s)
	if c.err != nil {
		return nil
	}
	if b == nil {
		c.refuse(param, cabi.Argument, "the array is NULL")
		return nil
	}
	shape := b.Shape()
	matches, because := c.matches(param, shape)
	switch {
	case dtype != 0 && b.Tensor.DType != dtype:
		c.mismatch(param, ndarray.ErrDType, dtype, b, because)
	case dtype != 0 && !b.Tensor.Device.IsHost():
		if c.function.Operator != nil && b.Tensor.Device.Type == dlpack.DeviceCUDA && !c.function.Operator.HasGPUBody {
			because += " (give it a GPU body with //ndbridge:cuda, or have it copied with //ndbridge:staged)"
		}
		c.mismatch(param, ndarray.ErrDevice, dtype, b, because)
	case !matches:
		c.mismatch(param, ndarray.ErrShape, dtype, b, because)
	case written && b.Flags&dlpack.FlagReadOnly != 0:
		c.refuse(param, ndarray.ErrReadOnly, "want a writable tensor, got a read-only one")
	default:
		c.tensors.list = append(c.tensors.list, tensorArgument{})
		t := &c.tensors.list[len(c.tensors.list)-1]
		t.block, t.shape, t.param, t.written = b, shape, param, written
		c.writes = c.writes || written
		return t
	}
	return nil
}

func (c *Call) mismatch(param int, kind error, dtype dlpack.DType, b *block.Block, because string) {
	var want, device string
	if pattern := c.function.Params[param].Pattern; pattern != nil {
		want = bracket(pattern)
	}
	if dtype != 0 {
		want = dtype.String() + want + " on cpu"
	} else {
		want = "shape " + want
	}
	if b.Tensor.Device != dlpack.CPU() {
		device = " on " + b.Tensor.Device.String()
	}
	c.refuse(param, kind, "want %s, got %v%s%s%s", want, b.Tensor.DType, bracket(b.Shape()), device, because)
}
