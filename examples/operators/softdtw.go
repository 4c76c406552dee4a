package operators

import (
	"fmt"
	"math"

	"github.com/ndbridge/ndbridge/ndarray"
)

// lanes is how many pairs are aligned at once. The cells of one table depend on each other, so
// a vector holds the same cell of several tables.
const lanes = 8

// SoftDTW returns the soft dynamic-time-warping loss of each of b pairs of sequences: the
// squared distance between x and y along their best alignment in time. The larger gamma is,
// the more the other alignments count.
//
//ndbridge:export x=[b,n,d] y=[b,m,d] gamma=1.0 -> loss=[b] shares=[(b+7)/8,n,m,3,8]
//ndbridge:saved shares
//ndbridge:overwrites loss shares
func SoftDTW[T Float](x, y ndarray.In[T], gamma float64, loss, shares ndarray.Out[T]) error {
	if !(gamma > 0) {
		return fmt.Errorf("soft_dtw: gamma is %v, want more than 0", gamma)
	}
	losses, align := loss.Data(), kernelsFor[T]().align
	forEachGroup(x, y, shares.Data(), func(g *group[T]) {
		fill(g.row.above, T(math.Inf(1)))
		clear(g.row.above[:lanes])
		for i := range g.n {
			fill(g.row.cells[:lanes], T(math.Inf(1)))
			align(g.rowAt(i), T(max(gamma, 1e-30))) // A float32 must hold its inverse.
			g.row.above, g.row.cells = g.row.cells, g.row.above
		}
		copy(losses[g.first:][:g.row.pairs], part(g.row.above, g.row.m, lanes))
	})
	return nil
}

// SoftDTWBackward gives the gradients of [SoftDTW]. It spreads that of the loss from the last
// cell of the table to the first.
//
//ndbridge:backward SoftDTW
//ndbridge:overwrites xGrad yGrad
func SoftDTWBackward[T Float](x, y, shares, lossGrad ndarray.In[T], xGrad, yGrad ndarray.Out[T]) {
	seeds, dxs, dys, alignBack := lossGrad.Data(), xGrad.Data(), yGrad.Data(), kernelsFor[T]().alignBack
	forEachGroup(x, y, shares.Data(), func(g *group[T]) {
		dx, dy := make([]T, len(g.x)), make([]T, len(g.row.y))
		clear(g.row.cells)
		fill(part(g.row.cells, g.row.m, lanes), 1)
		for i := g.n - 1; i >= 0; i-- {
			clear(g.row.above)
			alignBack(g.rowAt(i), part(dx, i, g.row.d*lanes), dy)
			g.row.above, g.row.cells = g.row.cells, g.row.above
		}
		for lane, seed := range seeds[g.first:][:g.row.pairs] {
			extract(part(dxs, g.first+lane, len(dx)/lanes), dx, lane, 2*seed)
			extract(part(dys, g.first+lane, len(dy)/lanes), dy, lane, 2*seed)
		}
	})
}

// tableRow is one row of the tables of some pairs. Cell (i, j) aligns i steps of x with j steps
// of y. Every slice has a number for each lane in turn.
type tableRow[T Float] struct {
	pairs, m, d  int
	x, y         []T // One step of x, and all of y.
	above, cells []T // Each has m+1 cells.
	// shares has, for all but the first cell, how much of its cost is due to each of three
	// neighbours: the one above, the one to the left, and the one between those.
	shares []T
}

// group is up to one pair for each lane.
type group[T Float] struct {
	first, n  int
	x, shares []T
	row       tableRow[T]
}

func (g *group[T]) rowAt(i int) *tableRow[T] {
	g.row.x, g.row.shares = part(g.x, i, g.row.d*lanes), part(g.shares, i, g.row.m*3*lanes)
	return &g.row
}

// forEachGroup hands the groups to use, in parallel.
func forEachGroup[T Float](x, y ndarray.In[T], shares []T, use func(*group[T])) {
	xs, ys := x.Data(), y.Data()
	pairs, n, m, d := int(x.Shape()[0]), int(x.Shape()[1]), int(y.Shape()[1]), int(x.Shape()[2])
	ndarray.ParallelFor((pairs+lanes-1)/lanes, 1024/(n*m+1), func(start, end int) {
		vectors := func(count int) []T { return make([]T, count*lanes) }
		g := group[T]{n: n, x: vectors(n * d), row: tableRow[T]{m: m, d: d, y: vectors(m * d), above: vectors(m + 1), cells: vectors(m + 1)}}
		for i := start; i < end; i++ {
			g.first, g.row.pairs, g.shares = i*lanes, min(lanes, pairs-i*lanes), part(shares, i, n*m*3*lanes)
			for lane := range lanes { // A spare lane repeats the last pair.
				pair := min(g.first+lane, pairs-1)
				insert(g.x, part(xs, pair, n*d), lane)
				insert(g.row.y, part(ys, pair, m*d), lane)
			}
			use(&g)
		}
	})
}

func insert[T Float](vectors, values []T, lane int) {
	for i, value := range values {
		vectors[i*lanes+lane] = value
	}
}

func extract[T Float](values, vectors []T, lane int, factor T) {
	for i := range values {
		values[i] = vectors[i*lanes+lane] * factor
	}
}

func fill[T Float](values []T, value T) {
	for i := range values {
		values[i] = value
	}
}
