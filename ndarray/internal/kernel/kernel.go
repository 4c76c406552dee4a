package kernel

import (
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Operand is one side of a copy.
type Operand struct {
	Data    unsafe.Pointer // Element [0, ..., 0], at any alignment.
	Strides []int64        // In elements; zero and negative strides are allowed.
	DType   dlpack.DType
	Padded  bool // As in [dlpack.Tensor].
}

// bits returns the storage that one element takes.
func (o *Operand) bits() int {
	n := o.DType.Bits() * o.DType.Lanes()
	if o.Padded {
		return (n + 7) &^ 7
	}
	return n
}

// CanCast reports whether [Copy] converts src elements to dst elements.
func CanCast(dst, src dlpack.DType) bool {
	return dst == src && dst.IsValid() || isNumber(dst) && isNumber(src)
}

func isNumber(d dlpack.DType) bool {
	return d.IsValid() && d.Lanes() == 1 && d.Code() != dlpack.CodeOpaqueHandle
}

// workspace is the memory that one goroutine needs for a copy.
type workspace struct {
	relay       relay // First, so that it is aligned.
	plan        plan
	shuffleRows shuffleRows
	buffers     [2][]byte
	columns     []int // A table that differs from the plan's.
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Copy converts each element of src and stores it in dst, leaving all other
// bits as they are. The caller has checked the shape and [CanCast], and that
// dst overlaps neither src nor itself. A panic in a worker, a memory fault
// included, is raised again in the caller.
func Copy(shape []int64, dst, src Operand) {
	for _, n := range shape {
		if n == 0 {
			return
		}
	}
	w := workspaces.Get().(*workspace) //nolint:forcetypeassert // The pool holds nothing else.
	if w.plan.route.find(dst.DType, src.DType); w.plan.route.length > 0 {
		withStandardFloats(func() { w.copy(shape, &dst, &src) })
	} else {
		w.copy(shape, &dst, &src)
	}
	workspaces.Put(w)
}

// copy plans and runs a copy whose route is set.
func (w *workspace) copy(shape []int64, dst, src *Operand) {
	p := &w.plan
	if p.route.length > 0 && isFill(shape, src.Strides) {
		// Convert the one number once.
		p.route.run(unsafe.Pointer(&p.number), src.Data, 1, cached, &w.relay)
		src.Data, src.DType, src.Padded = unsafe.Pointer(&p.number), dst.DType, true
		p.route.length = 0
	}
	if p.setAxes(shape, dst, src); w.copyOneRun(dst.Data, src.Data) {
		return
	}
	p.build(dst)
	if helpers := p.helpers(); helpers > 0 {
		w.runShared(dst.Data, src.Data, helpers)
	} else {
		w.run(p, dst.Data, src.Data, 0, p.tiles)
	}
}

func isFill(shape, srcStrides []int64) bool {
	for i, n := range shape {
		if n > 1 && srcStrides[i] != 0 {
			return false
		}
	}
	return true
}
