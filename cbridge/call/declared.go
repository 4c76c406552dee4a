package call

import (
	"fmt"
	"math"
	"slices"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/ndarray"
)

// AnyLength stands for a length that depends on the data.
const AnyLength = -1

// Shapes works out the shapes of an operator's results. Generated code matches each argument
// that is a tensor, and then describes each result in turn.
type Shapes struct {
	c       *Call
	of      []declaredShape
	current int
}

type declaredShape struct {
	isKnown bool // False for the gradient of an argument that Go is not given.
	axes    []int64
}

// forget makes every shape unknown.
func (s *Shapes) forget(c *Call) {
	count := len(c.function.Operator.Results)
	s.c, s.of = c, slices.Grow(s.of[:0], count)[:count]
	for i := range s.of {
		s.of[i].isKnown, s.of[i].axes = false, s.of[i].axes[:0]
	}
}

func (s *Shapes) compute(c *Call) error {
	s.forget(c)
	c.unbindLengths()
	c.function.Operator.Shapes(s)
	err := c.err
	c.reset()
	return err
}

// Arguments returns the slot of the first argument.
func (s *Shapes) Arguments() Slot { return s.c.Arguments() }

// OK reports whether every tensor has matched.
func (s *Shapes) OK() bool { return s.c.OK() }

// itemShape leaves out the axes of a batch.
func (s *Shapes) itemShape(b *block.Block) []int64 {
	return b.Shape()[len(s.c.operation.batch.shape):]
}

// Match compares a tensor with its parameter's pattern. The dtype is only for a message.
func (s *Shapes) Match(param int, slot Slot, dtype dlpack.DType) {
	c, b := s.c, Get[*block.Block](slot)
	if b == nil {
		c.refuse(param, cabi.Argument, "the array is NULL")
		return
	}
	if err := c.operation.batch.note(b, c.function.Params[param].Batched); err != nil {
		c.refuse(param, err, "%v", err)
	} else if matches, because := c.matches(param, s.itemShape(b)); !matches {
		c.mismatch(param, ndarray.ErrShape, dtype, b, because)
	}
}

// Begin starts the shape of a result.
func (s *Shapes) Begin(result int) { s.current, s.of[result].isKnown = result, true }

func (s *Shapes) add(axes ...int64) {
	shape := &s.of[s.current]
	if shape.axes = append(shape.axes, axes...); len(shape.axes)+len(s.c.operation.batch.shape) > dlpack.MaxDims {
		s.refuse("is beyond the %d that a tensor may have", dlpack.MaxDims)
	}
}

// Like adds all the axes of an argument.
func (s *Shapes) Like(slot Slot) { s.add(s.itemShape(Get[*block.Block](slot))...) }

// Ellipsis adds the axes of an argument that the ... of its pattern stands for.
func (s *Shapes) Ellipsis(param int, slot Slot) {
	shape, pattern := s.itemShape(Get[*block.Block](slot)), s.c.function.Params[param].Pattern
	before := slices.IndexFunc(pattern, Axis.isEllipsis)
	s.add(shape[before : before+len(shape)-len(pattern)+1]...)
}

// Axis adds one axis.
func (s *Shapes) Axis(length int64) {
	if length < 0 {
		s.refuse("would have the length %d", length)
	}
	s.add(length)
}

// AnyAxis adds an axis whose length depends on the data.
func (s *Shapes) AnyAxis() { s.add(AnyLength) }

// Length returns the value of a named length.
func (s *Shapes) Length(symbol int) int64 { return s.c.lengths[symbol-1].length }

// Compute does one step of the arithmetic in an axis. Division rounds down.
func (s *Shapes) Compute(a int64, op string, b int64) int64 {
	var result int64
	var overflows bool
	switch op {
	case "min":
		result = min(a, b)
	case "max":
		result = max(a, b)
	case "+":
		result = a + b
		overflows = (result > a) != (b > 0)
	case "-":
		result = a - b
		overflows = (result < a) != (b > 0)
	case "*":
		result = a * b
		overflows = a != 0 && (result/a != b || a == -1 && b == math.MinInt64)
	default:
		if b == 0 {
			s.refuse("divides by 0")
			return 0
		}
		if result = a / b; a%b != 0 && (a < 0) != (b < 0) {
			result--
		}
		if op == "%" {
			result = a - result*b
		}
	}
	if overflows {
		s.refuse("is too big for 64 bits")
	}
	return result
}

// refuse fails the call on account of the axis that is being added.
func (s *Shapes) refuse(format string, args ...any) {
	f := s.c.function
	where := fmt.Sprintf("%s: axis %d of the result %s ", f.Name, len(s.of[s.current].axes), f.Operator.Results[s.current].Name)
	s.c.fail(&refusal{ndarray.ErrShape, where + fmt.Sprintf(format, args...)})
}

// check refuses a result that the caller has allocated with another shape.
func (s *Shapes) check(param int, b *block.Block) {
	want := &s.of[s.c.function.Params[param].Result-1]
	if rank := len(s.c.operation.batch.shape); want.isKnown && (len(b.Shape()) < rank || !slices.Equal(b.Shape()[rank:], want.axes)) {
		s.c.refuse(param, ndarray.ErrShape, "want the shape %s, got %s", bracket(want.axes), bracket(b.Shape()))
	}
}
