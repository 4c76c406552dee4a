package kernel

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

const (
	longRow  = 1024 // The bytes from which a row is worth a call of its own.
	fewRuns  = 16   // So many runs in memory can be followed side by side at full speed.
	maxTable = 1024 // About the most rows, or columns of several axes, in a tile.
)

// A loader puts the cells of a tile in the order of the destination.
type loader uint8

const (
	loadNothing   loader = iota // The source rows are in order already.
	loadRuns                    // Likewise, and they need only be moved: each is taken as one cell.
	loadRepeat                  // Each row repeats one cell.
	loadTranspose               // The source is contiguous along the columns.
	loadShuffle                 // The rows follow a short pattern.
	loadCells                   // Anything else.
	loadBits                    // A side is packed.
)

// A storer takes the loaded cells to the destination.
type storer uint8

const (
	storeNothing   storer = iota // The loader writes to the destination.
	storeWhole                   // The tile is one run in the destination.
	storeRows                    // Each row is a long run.
	storeStrips                  // Likewise, from a buffer of strips.
	storeLines                   // Likewise, straight from the source, in whole lines.
	storeShortRows               // Each row is a short run, and is stored as one cell.
	storeCells                   // Convert into a second buffer, and move from there.
)

// A plan cuts a copy into tiles of rows and columns of cells. A cell is a short
// run of elements that are adjacent on both sides; often it is one element.
// Columns follow the destination's fastest axes, and rows the source's.
type plan struct {
	route    route
	dst, src side
	axes     []axis // Those outside the tile, once the groups have taken theirs.
	bytes    int    // Read and written in all.
	tiles    int
	mode     mode

	cell             int // In elements.
	dstCell, srcCell int // In bytes. Only planCells sets them.
	columns, rows    group
	transposed       bool
	footprint        int // The size of a tile's source if it is one run worth prefetching, or 0.
	span             int // How many rows are adjacent in the source.

	load    loader
	store   storer
	repeat  step
	shuffle shuffle

	// Where the cells of a tile lie. The loader fills loaded, and the route
	// converted.
	dstGrid, srcGrid, loaded, converted grid
	pitch                               int // The bytes from one row of loaded to the next.

	number    [2]uint64 // The source of a fill.
	axisStore [dlpack.MaxDims + 1]axis
}

// build completes a plan whose route and axes are set.
func (p *plan) build(dst *Operand) {
	p.mode = p.modeForSize()
	p.cell, p.transposed, p.footprint = 1, false, 0
	p.columns.reset()
	p.rows.reset()

	first := p.axes[0]
	adjacent := first.dst == p.dst.width && first.src == p.src.width
	switch {
	case p.dst.packed || p.src.packed:
		p.planRows(loadBits, tileBytes/4)
	case adjacent && (len(p.axes) == 1 || p.isRow(first.n)):
		p.planRows(loadNothing, min(max(p.bytes/32, 4*tileBytes), runTileBytes)/max(p.dst.width, p.src.width))
		if p.mode == fetched { // The processor follows long runs better on its own.
			p.mode = cached
		}
	default:
		if adjacent {
			p.cell = p.take(0).n
		}
		p.planCells(dst.Data)
	}
	if p.mode != cached {
		p.alignColumns(dst.Data)
	}
	p.tiles = p.columns.count * p.rows.count
	for _, a := range p.axes {
		p.tiles *= a.n
	}
}

// modeForSize returns the mode that the size calls for. The layout may lower it.
func (p *plan) modeForSize() mode {
	switch {
	case storeFence == nil || p.bytes < fetchBytes || p.dst.packed || p.src.packed:
		return cached
	case p.bytes < streamBytes || p.bytes < streamBytes*7/4 && Threads() > 1: // More cores often bring more cache.
		return fetched
	default:
		return streamed
	}
}

// bytes returns the size of an element once it is unpacked.
func (s *side) bytes() int {
	if s.packed {
		return 1
	}
	return s.width
}

// isRow reports whether a run of n elements is long enough for a row, or is a cell.
func (p *plan) isRow(n int) bool {
	size := n * p.dst.width
	if p.mode == streamed {
		return size >= longRow
	}
	// Cells would cost a pass through a buffer, and a row costs calls for each step of a cast.
	return size >= 2*line && n*(p.dst.width+p.src.width) >= smallRowBytes*p.route.length*p.route.length
}

// take removes an axis from those outside the tile.
func (p *plan) take(i int) axis {
	a := p.axes[i]
	p.axes = slices.Delete(p.axes, i, i+1)
	return a
}

// planRows makes tiles of about limit elements, whose rows run along the first axis.
func (p *plan) planRows(load loader, limit int) {
	p.columns.add(p.take(0))
	p.columns.cut(limit, line)
	limit = min(limit/p.columns.length(), maxTable)
	for len(p.axes) > 0 && p.rows.total() < limit {
		if p.mode == streamed { // Scattered reads stall, and scattered streaming does not.
			p.addRow()
		} else {
			p.rows.add(p.take(0))
		}
	}
	p.rows.cut(limit, 1)
	p.dstGrid.rows = p.rows.offsets(p.dstGrid.rows, dstStride)
	p.srcGrid.rows = p.rows.offsets(p.srcGrid.rows, srcStride)
	p.load, p.store = load, storeRows
	switch plain := load == loadNothing && p.route.length == 0; {
	case plain && p.mode == streamed:
		p.route.add(kindUint8, kindUint8, nil)
	case plain:
		p.load, p.store = loadRuns, storeNothing
	}
}

// planCells makes tiles for a copy whose runs are too short to take one by one.
func (p *plan) planCells(dst unsafe.Pointer) {
	p.dstCell, p.srcCell = p.cell*p.dst.width, p.cell*p.src.width
	if p.transposed = p.groupTransposed(); !p.transposed {
		p.groupInOrder()
	}
	rowBytes := p.columns.length() * p.dstCell
	denseRows := p.columns.dense(p.dstCell, dstStride) == p.columns.total()
	denseTile := denseRows && p.columns.count == 1 && p.rows.fillsDestination(rowBytes)
	// Streaming needs long runs, and a buffer, which costs a narrow transpose of wide cells more than it gains.
	longRuns := denseTile || denseRows && rowBytes >= longRow/2
	narrow := p.transposed && p.route.length == 0 && p.dstCell >= 4 && rowBytes < line
	if narrow || !longRuns {
		p.mode = min(p.mode, fetched)
	}

	p.chooseStorer(denseRows, denseTile)
	adjacent := denseRows || p.store != storeNothing
	p.chooseLoader(adjacent)
	if p.mode == streamed && p.load == loadTranspose && p.route.length == 0 {
		if p.suitsLines(dst) {
			p.store = storeLines
		} else if p.suitsStrips(dst, denseTile) {
			p.store, p.pitch = storeStrips, stripWidth
		}
	}
	if p.store != storeNothing && p.route.length == 0 {
		p.route.add(kindUint8, kindUint8, nil)
	}
	p.setGrids(denseRows)
	if p.load == loadCells && adjacent && p.shuffle.build(p, p.srcCell) {
		p.load = loadShuffle
	}
	p.setFootprint()
}

func (p *plan) widerCell() int { return max(p.dstCell, p.srcCell) }

// listsColumns reports whether even the Go loops need a table of the columns.
func (p *plan) listsColumns() bool { return len(p.columns.axes) > 1 || p.widerCell() > 32 }

// chooseStorer needs to know whether each row, and each tile, is one run in the destination.
func (p *plan) chooseStorer(denseRows, denseTile bool) {
	rowBytes := p.columns.length() * p.dstCell
	// Memory is best written in order, which a large transposed tile needs a buffer for.
	largeTranspose := p.transposed && p.wantsLargeTiles() && denseRows && rowBytes >= longRow/2 && p.rows.length() > fewRuns &&
		(!denseTile || p.rows.length()*rowBytes > 2*tileBytes)
	p.pitch = p.columns.length() * p.srcCell
	switch {
	case p.route.length == 0 && p.mode != streamed && !largeTranspose:
		p.store = storeNothing
	case denseTile:
		p.store = storeWhole
	case denseRows && rowBytes >= smallRowBytes:
		p.store = storeRows
		p.pitch = oddLines(p.pitch)
	case denseRows:
		p.store = storeShortRows
	default:
		p.store = storeCells
	}
}

// chooseLoader needs to know whether the cells of a row end up adjacent. A shuffle
// may replace loadCells later, once the grids are set.
func (p *plan) chooseLoader(adjacent bool) {
	p.load = loadCells
	if !adjacent {
		return
	}
	var ok bool
	if len(p.columns.axes) == 1 && p.columns.last().src == 0 {
		if p.repeat, ok = repeatStep(p.srcCell); ok {
			p.load = loadRepeat
			if p.route.length == 0 { // A repeat can stream without a buffer.
				p.store = storeNothing
			}
		}
	} else if p.transposed {
		p.span = p.rows.dense(p.srcCell, srcStride)
		// A shuffle of the widest cells is quicker than their transpose.
		shuffles := p.srcCell == window/2 && len(p.columns.axes) == 1 && shufflesAlone(p.columns.last(), p.srcCell)
		if !shuffles && hasTranspose(p.srcCell, p.columns.length(), p.span) {
			p.load = loadTranspose
		}
	}
}

// setGrids sets the grids that the loader and the storer use. The others keep what
// an earlier copy left in them.
func (p *plan) setGrids(denseRows bool) {
	columns, rows := p.columns.length(), p.rows.length()
	tables := p.listsColumns() || p.load == loadTranspose
	p.srcGrid.follow(&p.columns, &p.rows, srcStride, tables)
	p.dstGrid.follow(&p.columns, &p.rows, dstStride, tables)
	if denseRows {
		p.dstGrid.step, p.dstGrid.even = p.dstCell, true
	}
	if p.store != storeNothing {
		p.loaded.spread(columns, rows, p.srcCell, p.pitch, tables)
	}
	if p.store == storeWhole { // The buffer takes the destination's order of rows.
		up, down := bits.TrailingZeros(uint(p.src.width)), bits.TrailingZeros(uint(p.dst.width))
		for y, offset := range p.dstGrid.rows {
			p.loaded.rows[y] = offset >> down << up
		}
	}
	if p.store == storeShortRows || p.store == storeCells {
		p.converted.spread(columns, rows, p.dstCell, columns*p.dstCell, tables)
	}
}

// setFootprint lets each tile prefetch the next, if a tile's source has no gap of a line.
func (p *plan) setFootprint() {
	if p.mode == cached || p.columns.count == 1 || p.columns.inner > 1 {
		return
	}
	columnBytes := p.rows.dense(p.srcCell, srcStride) * p.srcCell
	if step := p.columns.last().src; step > 0 && step <= min(max(line, columnBytes), longRow) {
		p.footprint = p.columns.piece * step
	}
}
