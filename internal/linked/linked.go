// Package linked lets a model's engine call the operators that "ndbridge link" has put in the
// program, and import nothing that it does not need when there are none.
//
// The engine is in another module, and may be of an earlier release. So this API may only grow.
package linked

import (
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Node is a call of an operator, as python/ndbridge/_export/operators.py wrote it.
type Node struct {
	Key    string // See include/private/call.h.
	Digest string // Of what was declared of the operator.
	// Counts has a number for each parameter that is no result: how many of the node's inputs it
	// takes, or -1 for nil. A list of tensors takes one for each. Any other value takes one:
	// numbers as bool, int64 or float64, a complex number as two of those, and text as bytes.
	Counts []int64
	// Hidden lists the declared results that are not among the node's outputs.
	Hidden []int64
}

// Operator runs a node on row-major tensors in host memory, and keeps none of them. It calls
// allocate once for each output, and does not keep the shape that it passes.
type Operator func(inputs []dlpack.Tensor, allocate func(output int, shape []int64) (dlpack.Tensor, error)) error

// Find returns the operator for a node. Package cbridge/call replaces it, if the program has that.
var Find = func(n Node) (Operator, error) { return nil, n.Missing() }

// Name returns the operator's name, with its package.
func (n Node) Name() string { return n.Key[:strings.IndexAny(n.Key+"(", "[(")] }

// Missing returns the error for an operator that the program lacks.
func (n Node) Missing() error {
	return fmt.Errorf("this program lacks the Go operator %s: run `go tool ndbridge link` on its package, in the program's folder", n.Name())
}
