package call

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ndbridge/ndbridge/internal/block"
)

// returned is the caller's place for the arrays that an operator returns. It has no other results.
func (c *Call) returned() []*block.Block {
	return unsafe.Slice((**block.Block)(c.frame.results), c.function.ResultSize/int(unsafe.Sizeof(uintptr(0))))
}

// settleReturned holds the arrays that an operator has returned to its directive, on which
// compiled code relies, and gives them to the caller as it wants them.
func (c *Call) settleReturned() error {
	if c.function.ResultSize == 0 {
		return nil
	}
	places := c.returned()
	for i, result := range c.function.Operator.Results {
		if !result.Returned {
			continue
		}
		if err := c.settle(i, &places[0]); err != nil {
			c.dropReturned()
			return err
		}
		places = places[1:]
	}
	return nil
}

func (c *Call) settle(index int, place **block.Block) error {
	op, result, b := &c.operation, c.function.Operator.Results[index], *place
	want := op.shapes.of[index].axes
	if b == nil || b.Tensor.DType != result.DType ||
		!slices.EqualFunc(want, b.Shape(), func(want, got int64) bool { return want == AnyLength || want == got }) {
		got := "nil"
		if b != nil {
			got = b.Tensor.DType.String() + bracket(b.Shape())
		}
		axes := strings.ReplaceAll(bracket(want), strconv.Itoa(AnyLength), "_")
		return fmt.Errorf("%s: the directive declares %v%s, but Go returned %s", c.function.Name, result.DType, axes, got)
	}
	var replacement *block.Block
	into, dtype := op.destination(index)
	var err error
	switch {
	case into != nil:
		into, err = op.batch.itemOf(into, false)
	case dtype != 0 && dtype != result.DType:
		replacement, err = emptyLike(b, dtype, b.Tensor.Device)
		into = replacement
	default:
		return nil
	}
	if err != nil {
		return err
	}
	*place = replacement
	defer b.Release()
	return c.narrow(into, b, result.Name)
}

func (c *Call) dropReturned() {
	for _, b := range c.returned() {
		if b != nil {
			b.Release()
		}
	}
	clear(c.returned())
}
