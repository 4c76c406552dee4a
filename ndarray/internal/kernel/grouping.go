package kernel

import "unsafe"

// groupTransposed grows the columns along the destination and the rows along the
// source, each until it is long or meets the other. It declines if both sides
// start with the same axis, or if the columns are too few to be worth a loop.
func (p *plan) groupTransposed(dstCell, srcCell int) bool {
	fastest := nextInSource(p.axes)
	if fastest == 0 || p.axes[0].src == 0 {
		return false
	}
	cell, rowBytes := max(dstCell, srcCell), smallRowBytes
	if p.wantsLargeTiles() || p.route.length > 0 { // A cast costs a call for each row.
		rowBytes = largeRowBytes
	}
	// Whole lines stream well in shorter rows, which leaves room for longer columns.
	wholeLines := p.mode == streamed && p.route.length == 0 && p.axes[fastest].dst%line == 0
	if wholeLines {
		rowBytes /= 2
	}
	wantColumns := min(max(rowBytes/dstCell, 16), maxTable/2)

	// Take no axis that the source needs to fill a vector or a cache line.
	columns, taken := p.axes[0].n, 1
	for ; taken != fastest && columns < wantColumns && !shufflesAlone(p.axes[0], srcCell); taken++ {
		a := p.axes[taken]
		if a.dst != columns*dstCell || abs(a.src) < line && columns >= 16 || abs(a.src) < window && columns*srcCell >= window/2 && columns >= 4 {
			break
		}
		columns *= a.n
	}
	span := spanInSource(p.axes[taken:], srcCell)
	vector := span >= 4 && findTranspose(srcCell, columns, span) != nil
	if columns < 4 || !vector && !shufflesAlone(p.axes[0], srcCell) && columns < min(max(longRow/4/cell, 16), 64) {
		return false
	}
	for range taken {
		p.columns.add(p.take(0))
	}
	if columns <= 2*wantColumns {
		wantColumns = columns
	}

	// First take the rows that continue a run in the source.
	size := tileBytes
	if p.mode == streamed && columns <= fewRuns && columns*dstCell < smallRowBytes {
		size /= 4 // Reading then overlaps with writing.
	}
	if p.wantsLargeTiles() && columns*dstCell >= smallRowBytes {
		size = largeTileBytes
		if wholeLines {
			size *= 2
		}
	}
	wantRows := min(max(size/cell/min(columns, wantColumns), 16), maxTable)
	for len(p.axes) > 0 && p.rows.total() < wantRows &&
		(len(p.rows.axes) == 0 || abs(p.axes[nextInSource(p.axes)].src) < abs(p.columns.last().src)) {
		p.addRow()
	}
	if rows := p.rows.total(); rows < wantRows { // Then fill the tile with columns, or any rows.
		wide := tileBytes / cell / rows
		if vector {
			wide = min(wide, p.tableLimit())
		} else if taken > 1 || cell > 32 {
			wide = min(wide, maxTable)
		}
		wantColumns = max(wantColumns, wide)
		wantRows = max(rows, min(tileBytes/cell/min(columns, wantColumns), p.tableLimit()))
		p.growRows(wantRows)
	}
	p.rows.cut(wantRows, 16)
	p.columns.cut(wantColumns, max(line/(dstCell&-dstCell), 16))
	return true
}

// groupInOrder takes the columns from the destination's fastest axes, until a
// row is long enough.
func (p *plan) groupInOrder(dstCell, srcCell int) {
	cells := max(tileBytes/max(dstCell, srcCell), 1)
	p.columns.add(p.take(0))
	for len(p.axes) > 0 && !shufflesAlone(p.columns.axes[0], srcCell) {
		columns := p.columns.total()
		if columns >= min(cells, 128) || columns >= 32 && p.axes[0].dst != columns*dstCell {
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
	return p.mode == streamed || p.mode == fetched && (p.route.length > 0 || p.cell*p.src.width < 8)
}

// tableLimit keeps the tables of offsets cheap beside the copy itself.
func (p *plan) tableLimit() int { return min(max(p.bytes/512, maxTable/4), maxTable) }

func (p *plan) growRows(want int) {
	for len(p.axes) > 0 && p.rows.total() < want {
		p.addRow()
	}
}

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
