package call

/*
#include <stdlib.h>

#include "private/block.h"
#include "private/call.h"

static void free_lent(ndb_array *block) { free(block); }

static ndb_array *lend(uintptr_t data, const int64_t *shape, int32_t ndim, ndb_dtype dtype, bool written) {
  ndb_tensor t = {.data = (void *)data, .device = {NDB_CPU, 0}, .ndim = ndim, .dtype = dtype, .shape = (int64_t *)shape};
  ndb_array *block;
  if (ndb_block_describe(&t, NDB_FLAG_TRANSIENT | (written ? 0 : NDB_FLAG_READ_ONLY), &block)) return NULL;
  block->release = free_lent;
  return block;
}

static bool take_back(ndb_array *block) {
  bool kept = __atomic_load_n(&block->refs, __ATOMIC_ACQUIRE) > 1;
  ndb_block_release(block);
  return !kept;
}
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/linked"
	"github.com/ndbridge/ndbridge/ndarray"
)

// This file calls operators for a model that runs in this program. No C is between the two.

func init() { linked.Find = findLinked }

// node is one call of an operator in a model.
type node struct {
	linked.Node
	function *Function
	codes    []string // Of the parameters' types.
	inputs   int
	runs     sync.Pool
}

func findLinked(described linked.Node) (linked.Operator, error) {
	name := described.Name()
	i := slices.IndexFunc(functions, func(f *Function) bool {
		return f.Key == described.Key && f.Operator != nil && f.Operator.Digest == described.Digest
	})
	if i < 0 {
		if slices.ContainsFunc(functions, func(f *Function) bool { return linked.Node{Key: f.Key}.Name() == name }) {
			return nil, fmt.Errorf("the Go operator %s has another signature or directive than when the model was exported: "+
				"export the model again, or run `go tool ndbridge link` again", name)
		}
		return nil, described.Missing()
	}
	n := &node{Node: described, function: functions[i], codes: parameterCodes(described.Key)}
	n.runs.New = func() any { return &nodeRun{node: n, results: make([]C.ndb_result, len(n.function.Operator.Results))} }
	if !n.countInputs() {
		return nil, fmt.Errorf("the model's call of %s does not fit its parameters", name)
	}
	return n.run, nil
}

func (n *node) countInputs() (fits bool) {
	counts := n.Counts
	for i, code := range n.codes {
		if n.function.Params[i].Result > 0 {
			continue
		}
		if len(counts) == 0 || counts[0] < -1 || code != "[A]" && counts[0] != 1 && counts[0] != -1 {
			return false
		}
		n.inputs, counts = n.inputs+int(max(counts[0], 0)), counts[1:]
	}
	return len(counts) == 0
}

// nodeRun is the reusable state of one run of a node.
type nodeRun struct {
	*node
	packer
	results  []C.ndb_result
	slots    []Slot // Of each declared result that is a parameter.
	returned []*block.Block
	lent     []*block.Block
	owned    []*block.Block
	request  C.ndb_operation
	frame    frame
}

type allocator = func(output int, shape []int64) (dlpack.Tensor, error)

func (n *node) run(inputs []dlpack.Tensor, allocate allocator) (err error) {
	if len(inputs) != n.inputs {
		return fmt.Errorf("%s: want %d inputs, got %d", n.function.Name, n.inputs, len(inputs))
	}
	r := n.runs.Get().(*nodeRun)
	defer n.runs.Put(r)
	defer func() { err = cmp.Or(err, r.end()) }()
	if err := r.pass(inputs); err != nil {
		return err
	}
	if err := r.call(C.NDB_ONLY_SHAPES); err != nil {
		return err
	}
	if err := r.eachResult(false, allocate); err != nil {
		return err
	}
	if err := r.call(0); err != nil {
		return err
	}
	return r.eachResult(true, allocate)
}

// pass writes the arguments, and leaves the results' slots empty.
func (r *nodeRun) pass(inputs []dlpack.Tensor) error {
	r.begin(len(r.codes))
	r.slots = slices.Grow(r.slots[:0], len(r.results))[:len(r.results)]
	counts := r.Counts
	for i, code := range r.codes {
		param, slot := &r.function.Params[i], r.next(code)
		if param.Result > 0 {
			r.slots[param.Result-1] = slot
			continue
		}
		count := counts[0]
		if counts = counts[1:]; count < 0 {
			continue
		}
		if err := r.passValue(code, slot, inputs[:count]); err != nil {
			return fmt.Errorf("%s(%s): %w", r.function.Name, param.Name, err)
		}
		inputs = inputs[count:]
	}
	return nil
}

func (r *nodeRun) passValue(code string, slot Slot, values []dlpack.Tensor) error {
	switch code {
	case "A":
	case "[A]":
		slot = r.list(slot, len(values), pointerSize)
	default:
		return r.putPlain(code, slot, &values[0])
	}
	for i := range values {
		if err := r.lend(slot.At(i*pointerSize), &values[i], false); err != nil {
			return err
		}
	}
	return nil
}

func (r *nodeRun) lend(slot Slot, t *dlpack.Tensor, written bool) error {
	b := C.lend(C.uintptr_t(uintptr(t.Data)), (*C.int64_t)(unsafe.SliceData(t.Shape)), C.int32_t(len(t.Shape)),
		*(*C.ndb_dtype)(unsafe.Pointer(&t.DType)), C.bool(written))
	if b == nil {
		return fmt.Errorf("%w: cannot describe %v%s", ndarray.ErrMalformed, t.DType, bracket(t.Shape))
	}
	r.lent = append(r.lent, (*block.Block)(unsafe.Pointer(b)))
	Put(slot, r.lent[len(r.lent)-1])
	return nil
}

func (r *nodeRun) call(flags C.uint32_t) error {
	r.returned = slices.Grow(r.returned[:0], len(r.results))[:len(r.results)]
	r.request = C.ndb_operation{flags: flags, results: unsafe.SliceData(r.results)}
	r.frame = frame{arguments: r.arguments().at, results: unsafe.Pointer(unsafe.SliceData(r.returned)), operation: &r.request}
	c := calls.Get().(*Call)
	defer calls.Put(c)
	c.function, c.frame = r.function, &r.frame
	checked.CatchFaults()
	return c.operate()
}

// eachResult finds room for the results that are parameters, or else hands over those that Go has returned.
func (r *nodeRun) eachResult(returned bool, allocate allocator) error {
	output, fromGo := -1, r.returned
	for i, result := range r.function.Operator.Results {
		hidden := slices.Contains(r.Hidden, int64(i))
		if !hidden {
			output++
		}
		if result.Returned != returned {
			continue
		}
		var err error
		switch shape := unsafe.Slice((*int64)(&r.results[i].shape[0]), r.results[i].ndim); {
		case returned && hidden:
		case returned:
			err = r.handOver(fromGo[0], output, allocate)
		case hidden:
			err = r.scratch(r.slots[i], shape, result.DType)
		default:
			var t dlpack.Tensor
			if t, err = allocate(output, shape); err == nil {
				err = r.lend(r.slots[i], &t, true)
			}
		}
		if err != nil {
			return err
		}
		if returned {
			fromGo = fromGo[1:]
		}
	}
	return nil
}

func (r *nodeRun) handOver(b *block.Block, output int, allocate allocator) error {
	t, err := allocate(output, b.Shape())
	var into *block.Block
	if err == nil {
		err = r.lend(Slot{unsafe.Pointer(&into)}, &t, true)
	}
	if err != nil {
		return err
	}
	return arrayHooks.CopyBlocks(into, b)
}

// scratch gives memory to a result that only a backward function would read. With no dtype of its
// own, it has that of the first tensor.
func (r *nodeRun) scratch(slot Slot, shape []int64, dtype dlpack.DType) error {
	if dtype == 0 && len(r.lent) > 0 {
		dtype = r.lent[0].Tensor.DType
	}
	a, err := ndarray.Empty(shape, cmp.Or(dtype, dlpack.Float32), dlpack.CPU())
	if err != nil {
		return err
	}
	defer a.Close()
	b, err := arrayHooks.ToBlock(a)
	if err == nil {
		r.owned = append(r.owned, b)
		Put(slot, b)
	}
	return err
}

// end frees what the run has made, and reports a tensor that the operator has kept.
func (r *nodeRun) end() (err error) {
	for _, b := range append(r.owned, r.returned...) {
		if b != nil {
			b.Release()
		}
	}
	for _, b := range r.lent {
		if !C.take_back((*C.ndb_array)(unsafe.Pointer(b))) {
			err = errors.New(r.function.Name + ": Go kept a tensor whose memory the model takes back after the call: " +
				"close each view of it before returning, and keep a Clone")
		}
	}
	clear(r.returned)
	r.lent, r.owned = r.lent[:0], r.owned[:0]
	return err
}
