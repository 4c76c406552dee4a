package kernel

import "slices"

// An axis is a loop of a copy. Strides and offsets count bytes, or bits on a
// packed side.
type axis struct {
	n        int
	dst, src int
}

// A side tells how to address one operand.
type side struct {
	width  int // Of an element, or of a lane if packed.
	packed bool
	origin int // The offset of the element that comes first in the loops.
}

func abs(x int) int { return max(x, -x) }

// setAxes reduces a copy to the fewest axes, with the destination's strides
// positive and rising. Without a cast, the elements become bytes.
func (p *plan) setAxes(shape []int64, dst, src *Operand) {
	dstBits, srcBits := dst.bits(), src.bits()
	p.dst, p.src = side{width: dstBits / 8}, side{width: srcBits / 8}
	dstUnit, srcUnit := p.dst.width, p.src.width
	axes := p.axisStore[:0]
	if lanes := dst.DType.Lanes(); dstBits%8 != 0 || srcBits%8 != 0 {
		if dstBits%8 != 0 || lanes > 1 {
			p.dst, dstUnit = side{width: dst.DType.Bits(), packed: true}, dstBits
		}
		if srcBits%8 != 0 || lanes > 1 {
			p.src, srcUnit = side{width: src.DType.Bits(), packed: true}, srcBits
		}
		if lanes > 1 {
			axes = append(axes, axis{lanes, p.dst.width, p.src.width})
		}
	} else if p.route.length == 0 && dstUnit > 1 {
		axes = append(axes, axis{dstUnit, 1, 1})
		p.dst.width, p.src.width = 1, 1
	}

	for i := len(shape) - 1; i >= 0; i-- {
		if shape[i] == 1 {
			continue
		}
		a := axis{int(shape[i]), int(dst.Strides[i]) * dstUnit, int(src.Strides[i]) * srcUnit}
		if a.dst < 0 {
			p.reverse(&a)
		}
		at := len(axes)
		for axes = append(axes, a); at > 0 && axes[at-1].dst > a.dst; at-- {
			axes[at] = axes[at-1]
		}
		axes[at] = a
	}

	p.axes = axes[:0]
	for _, a := range axes {
		if last := len(p.axes) - 1; last >= 0 && a.dst == axes[last].dst*axes[last].n && a.src == axes[last].src*axes[last].n {
			axes[last].n *= a.n
		} else {
			p.axes = append(p.axes, a)
		}
	}
	if len(p.axes) == 0 {
		p.axes = append(p.axes, axis{1, p.dst.width, p.src.width})
	}
	p.bytes = p.dst.bytes() + p.src.bytes()
	for _, a := range p.axes {
		p.bytes *= a.n
	}
}

// reverse makes a loop run from its other end.
func (p *plan) reverse(a *axis) {
	p.dst.origin += (a.n - 1) * a.dst
	p.src.origin += (a.n - 1) * a.src
	a.dst, a.src = -a.dst, -a.src
}

// nextInSource returns the index of the axis with the least source stride, or
// -1 if there are no axes. Broadcast axes come last.
func nextInSource(axes []axis) int {
	best := -1
	for i, a := range axes {
		if best < 0 || uint(abs(a.src)-1) < uint(abs(axes[best].src)-1) {
			best = i
		}
	}
	return best
}

// spanInSource returns how many cells the axes make adjacent in the source.
func spanInSource(axes []axis, cell int) int {
	for n := 1; ; {
		i := slices.IndexFunc(axes, func(a axis) bool { return abs(a.src) == n*cell })
		if i < 0 {
			return n
		}
		n *= axes[i].n
	}
}

// A group is the axes that make up the columns or the rows of a tile. All but
// the last lie wholly within each tile; the last is cut into pieces.
type group struct {
	axes  []axis
	inner int // The product of all lengths but the last.
	piece int // The length of a piece.
	shift int // How much shorter the first piece is.
	count int // The number of pieces.
	store [maxGroupAxes]axis
}

// maxGroupAxes is enough for any tile, since no axis is shorter than 2.
const maxGroupAxes = 20

func (g *group) reset() { g.axes, g.inner, g.piece, g.shift, g.count = g.store[:0], 1, 1, 0, 1 }

func (g *group) add(a axis) {
	g.inner = g.total()
	g.axes = append(g.axes, a)
}

func (g *group) last() axis {
	if len(g.axes) == 0 {
		return axis{n: 1}
	}
	return g.axes[len(g.axes)-1]
}

// total returns the number of positions before cutting.
func (g *group) total() int { return g.inner * g.last().n }

// length returns the number of positions in a whole piece.
func (g *group) length() int { return g.inner * g.piece }

// cut makes even pieces of about limit positions. Where it can, it makes
// them a multiple of round.
func (g *group) cut(limit, round int) {
	n := g.last().n
	g.piece, g.count = n, 1
	if g.inner*n <= limit+limit/4 {
		return
	}
	g.piece = ceilDiv(n, ceilDiv(n, max(limit/g.inner, 1)))
	if round /= min(g.inner&-g.inner, round); g.piece >= round {
		g.piece = min(ceilDiv(g.piece, round)*round, n)
	}
	g.count = ceilDiv(n, g.piece)
}

// locate returns the offsets and the number of positions of piece i.
func (g *group) locate(i int) (dst, src, length int) {
	a := g.last()
	start := max(i*g.piece-g.shift, 0)
	return start * a.dst, start * a.src, (min((i+1)*g.piece-g.shift, a.n) - start) * g.inner
}

// dense returns how many leading positions lie step apart in one operand.
func (g *group) dense(step int, stride func(axis) int) int {
	n := 1
	for _, a := range g.axes {
		if stride(a) != n*step {
			break
		}
		n *= a.n
	}
	return n
}

// fillsDestination reports whether each piece, with size bytes at each
// position, is one run in the destination.
func (g *group) fillsDestination(size int) bool {
	for left := len(g.axes); left > 0; left-- {
		i := slices.IndexFunc(g.axes, func(a axis) bool { return a.dst == size })
		if i < 0 || i == len(g.axes)-1 && left > 1 && g.count > 1 {
			return false
		}
		size *= g.axes[i].n
	}
	return true
}

func dstStride(a axis) int { return a.dst }
func srcStride(a axis) int { return a.src }

// offsets lists where each position of a piece lies in one operand.
func (g *group) offsets(table []int, stride func(axis) int) []int {
	table = resize(table, g.length())
	table[0] = 0
	filled := 1
	for _, a := range g.axes {
		step := stride(a)
		next := table[filled:min(filled*a.n, len(table))]
		for i := range next {
			next[i] = table[i] + step
		}
		filled += len(next)
	}
	return table
}

// evenOffsets lists n offsets that lie step apart.
func evenOffsets(table []int, n, step int) []int {
	table = resize(table, n)
	for i := range table {
		table[i] = i * step
	}
	return table
}

// resize returns n elements of any value, reusing s if it can.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
