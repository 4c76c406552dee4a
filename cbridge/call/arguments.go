package call

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Slot is the place of one argument or result.
type Slot struct{ at unsafe.Pointer }

// At returns the slot that lies offset bytes further on.
func (s Slot) At(offset int) Slot { return Slot{unsafe.Add(s.at, offset)} }

// IsNull reports whether the slot's first word is 0, which stands for nil.
func (s Slot) IsNull() bool { return Get[uintptr](s) == 0 }

// Target returns the slot that a pointer points to.
func (s Slot) Target() Slot { return Slot{Get[unsafe.Pointer](s)} }

// span has the layout of ndb_span.
type span struct {
	data  unsafe.Pointer
	count uint64
}

// Arguments returns the slot of the first argument.
func (c *Call) Arguments() Slot { return Slot{c.frame.arguments} }

// Get reads a number or a bool.
func Get[T any](s Slot) T { return *(*T)(s.at) }

// maxCount refuses a count that cannot be meant, such as (size_t)-1.
const maxCount = 1 << 40

// List returns the first element of a list, and their number.
func (c *Call) List(param int, s Slot) (Slot, int) {
	list := (*span)(s.at)
	if list.count == 0 {
		return Slot{}, 0 // Its address may be one that Go must not hold, as Rust's are.
	}
	if list.data == nil || list.count > maxCount {
		c.refuse(param, cabi.Argument, "got %d elements at %p", list.count, list.data)
		return Slot{}, 0
	}
	return Slot{list.data}, int(list.count)
}

// String copies text.
func (c *Call) String(param int, s Slot) string {
	first, count := c.List(param, s)
	return strings.Clone(unsafe.String((*byte)(first.at), count))
}

// ReadOnly replaces an array that [Call.Array] gave with a read-only one.
func (c *Call) ReadOnly(a *ndarray.Array) *ndarray.Array {
	if a == nil {
		return nil
	}
	defer a.Close()
	return c.guard(c.keep(a.AsReadOnly()), false)
}

// refusal is an error whose message does not repeat its kind.
type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// badArgument is the refusal of an argument, or of a part of it.
type badArgument struct {
	refusal
	param, path string
}

func (b *badArgument) Error() string {
	if b.path == "" {
		return b.message
	}
	return b.message + ", at " + b.param + b.path
}

// refuse fails the call on account of one argument.
func (c *Call) refuse(param int, kind error, format string, args ...any) {
	name := c.function.Params[param].Name
	message := fmt.Sprintf("%s(%s): %s", c.function.Name, name, fmt.Sprintf(format, args...))
	c.fail(&badArgument{refusal: refusal{kind, message}, param: name})
}

// Locate says in which element or field the refusal lies, as in "[3]" or ".ids". The
// innermost comes first.
func (c *Call) Locate(format string, args ...any) {
	if bad, ok := errors.AsType[*badArgument](c.err); ok {
		bad.path = fmt.Sprintf(format, args...) + bad.path
	}
}
