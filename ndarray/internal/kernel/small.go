package kernel

import "unsafe"

// copyOneRun does a small copy whose axes have merged into one run of the destination, and
// reports whether it was one. Planning its only tile would take longer than the copy.
func (w *workspace) copyOneRun(dst, src unsafe.Pointer) bool {
	p := &w.plan
	if p.bytes >= min(shareBytes, fetchBytes) || p.dst.packed || p.src.packed || len(p.axes) > 2 {
		return false
	}
	dst, src = unsafe.Add(dst, p.dst.origin), unsafe.Add(src, p.src.origin)
	first, last := p.axes[0], p.axes[len(p.axes)-1]
	adjacent := first.dst == p.dst.width && first.src == p.src.width
	switch {
	case adjacent && len(p.axes) == 1 && p.route.length > 0:
		p.route.run(dst, src, first.n, cached, &w.relay)
	case adjacent && len(p.axes) == 1:
		copy(unsafe.Slice((*byte)(dst), first.n), unsafe.Slice((*byte)(src), first.n))
	case adjacent && p.route.length == 0 && last.src == 0 && last.dst == first.n: // The first axis is one element's bytes.
		repeat, ok := repeatStep(first.n)
		if ok {
			repeat.run(dst, src, last.n, cached, &w.relay)
		}
		return ok
	default:
		return false
	}
	return true
}
