package kernel

import (
	"math"
	"unsafe"
)

// groupTransposed grows the columns along the destination and the rows along the
// source, each until it is long or meets the other. It declines if both sides
// start with the same axis, or if the columns are too few to be worth a loop.
func (p *plan) groupTransposed() bool {
	fastest := nextInSource(p.axes)
	if fastest == 0 || p.axes[0].src == 0 {
		return false
	}
	// Whole lines stream well in shorter rows, which leaves room for longer columns.
	wholeLines := p.mode == streamed && p.route.length == 0 && p.axes[fastest].dst%line == 0
	wantColumns := min(max(p.transposedRowBytes(wholeLines)/p.dstCell, 16), maxTable/2)
	taken, columns := p.findColumns(fastest, wantColumns)
	vector := hasTranspose(p.srcCell, columns, spanInSource(p.axes[taken:], p.srcCell))
	if columns < p.leastColumns(vector) {
		return false
	}
	for range taken {
		p.columns.add(p.take(0))
	}
	if columns <= 2*wantColumns { // Too few to cut.
		wantColumns = columns
	}

	wantRows := min(max(p.transposedTileBytes(wholeLines)/p.widerCell()/wantColumns, 16), maxTable)
	p.growRowsWithinColumn(wantRows)
	if rows := p.rows.total(); rows < wantRows { // Fill the tile with more columns, or else with any rows.
		cells := tileBytes / p.widerCell()
		wantColumns = max(wantColumns, min(cells/rows, p.mostColumns(vector)))
		wantRows = max(rows, min(cells/min(columns, wantColumns), p.tableLimit()))
		p.growRows(wantRows)
	}
	p.rows.cut(wantRows, 16)
	p.columns.cut(wantColumns, max(line/(p.dstCell&-p.dstCell), 16))
	return true
}

// transposedRowBytes returns how long a row should be in the destination.
func (p *plan) transposedRowBytes(wholeLines bool) int {
	switch {
	case wholeLines:
		return largeRowBytes / 2
	case p.wantsLargeTiles() || p.route.length > 0: // A cast costs a call for each row.
		return largeRowBytes
	default:
		return smallRowBytes
	}
}

// transposedTileBytes returns how large a tile should be, once the columns have their axes.
func (p *plan) transposedTileBytes(wholeLines bool) int {
	columns := p.columns.total()
	switch wide := columns*p.dstCell >= smallRowBytes; {
	case wide && wholeLines:
		return 2 * largeTileBytes
	case wide && p.wantsLargeTiles():
		return largeTileBytes
	case p.mode == streamed && columns <= fewRuns:
		return tileBytes / 4 // Reading then overlaps with writing.
	default:
		return tileBytes
	}
}

// findColumns returns how many of the axes before fastest should make the columns
// of a transpose, and the product of their lengths.
func (p *plan) findColumns(fastest, want int) (axes, columns int) {
	axes, columns = 1, p.axes[0].n
	if shufflesAlone(p.axes[0], p.srcCell) {
		return axes, columns
	}
	for ; axes < fastest && columns < want; axes++ {
		// Leave the rows an axis that they need to fill a cache line or a vector of the source.
		a := p.axes[axes]
		fillsLine := abs(a.src) < line && columns >= 16
		fillsVector := abs(a.src) < window && columns >= 4 && columns*p.srcCell >= window/2
		if a.dst != columns*p.dstCell || fillsLine || fillsVector {
			break
		}
		columns *= a.n
	}
	return axes, columns
}

// leastColumns returns the fewest columns that are worth a transpose, with or
// without a transposeLoop.
func (p *plan) leastColumns(vector bool) int {
	if vector || shufflesAlone(p.axes[0], p.srcCell) {
		return 4
	}
	return min(max(longRow/4/p.widerCell(), 16), 64)
}

// mostColumns bounds the columns of a transpose that needs a table of them.
func (p *plan) mostColumns(vector bool) int {
	switch {
	case vector:
		return p.tableLimit()
	case p.listsColumns():
		return maxTable
	default:
		return math.MaxInt
	}
}

// groupInOrder takes the columns from the destination's fastest axes, until a
// row is long enough.
func (p *plan) groupInOrder() {
	cells := max(tileBytes/p.widerCell(), 1)
	p.columns.add(p.take(0))
	for len(p.axes) > 0 && !shufflesAlone(p.columns.axes[0], p.srcCell) {
		columns := p.columns.total()
		if columns >= min(cells, 128) || columns >= 32 && p.axes[0].dst != columns*p.dstCell {
			break
		}
		p.columns.add(p.take(0))
	}
	wantColumns := cells
	if len(p.columns.axes) > 1 {
		wantColumns = min(cells, p.tableLimit())
	}
	p.columns.cut(wantColumns, line)
	wantRows := min(cells/p.columns.length(), maxTable)
	if i := nextInSource(p.axes); i >= 0 && p.axes[i].src != 0 && abs(p.axes[i].src) < line {
		wantRows = max(wantRows, line/abs(p.axes[i].src)) // Use up each line that is read.
	}
	p.growRows(wantRows)
	p.rows.cut(wantRows, 1)
}

// wantsLargeTiles reports whether long runs in memory are worth a pass through a
// buffer. Wide cells that need no cast gain only once they are streamed.
func (p *plan) wantsLargeTiles() bool {
	return p.mode == streamed || p.mode == fetched && (p.route.length > 0 || p.srcCell < 8)
}

// tableLimit keeps the tables of offsets cheap beside the copy itself.
func (p *plan) tableLimit() int { return min(max(p.bytes/512, maxTable/4), maxTable) }

// growRowsWithinColumn takes at least one axis for the rows, and then those that
// step less far in the source than the columns do.
func (p *plan) growRowsWithinColumn(want int) {
	for len(p.axes) > 0 && p.rows.total() < want {
		if len(p.rows.axes) > 0 && abs(p.axes[nextInSource(p.axes)].src) >= abs(p.columns.last().src) {
			return
		}
		p.addRow()
	}
}

// growRows takes any axes for the rows, until there are enough.
func (p *plan) growRows(want int) {
	for len(p.axes) > 0 && p.rows.total() < want {
		p.addRow()
	}
}

// addRow gives the rows the source's fastest axis, running forward in the source.
func (p *plan) addRow() {
	a := p.take(nextInSource(p.axes))
	if a.src < 0 {
		p.reverse(&a)
	}
	p.rows.add(a)
}

// alignColumns shortens the first piece of the columns, so that the others
// start on a cache line of the destination.
func (p *plan) alignColumns(dst unsafe.Pointer) {
	g := &p.columns
	if g.count == 1 {
		return
	}
	a := g.last()
	for shift := range min(g.piece, line) {
		if (int(uintptr(dst))+p.dst.origin+(g.piece-shift)*a.dst)%line == 0 {
			g.shift, g.count = shift, ceilDiv(a.n+shift, g.piece)
			return
		}
	}
}
