package ndarray

import (
	"sync/atomic"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
)

// Stats counts memory on all devices. Each field is exact; while other
// goroutines are at work, the fields may be from different moments.
type Stats struct {
	LiveBytes    int64 // Bytes in live buffers. Imports are their producer's, and not counted.
	PeakBytes    int64 // The largest LiveBytes so far.
	LiveBuffers  int64 // Buffers not yet freed, imports included.
	LiveImports  int64 // Imported tensors whose deleter has not run.
	LiveExports  int64 // Exported tensors whose deleter has not run.
	PendingBytes int64 // Bytes released, but waiting for work on a device to end.
}

var totals struct {
	bytes, peakBytes, buffers, imports, pendingBytes atomic.Int64
}

// ReadStats returns the current statistics.
func ReadStats() Stats {
	foreignImports, exports := blockCounts()
	bytes := totals.bytes.Load()
	return Stats{
		LiveBytes:    bytes,
		PeakBytes:    max(totals.peakBytes.Load(), bytes),
		LiveBuffers:  totals.buffers.Load() + foreignImports,
		LiveImports:  totals.imports.Load() + foreignImports,
		LiveExports:  exports,
		PendingBytes: totals.pendingBytes.Load(),
	}
}

// charge is what a buffer adds to the totals: its size in bytes, or one of the
// constants below.
type charge int64

const (
	chargeImport charge = -1 - iota
	chargeNothing
)

func chargeFor(alloc NDAlloc, t *dlpack.Tensor) charge {
	if _, ok := alloc.(*importAlloc); ok {
		return chargeImport
	}
	if _, ok := alloc.(hooks.Borrower); ok {
		return chargeNothing
	}
	return charge(spanOf(t).Size())
}

func (c charge) add()    { c.apply(1) }
func (c charge) remove() { c.apply(-1) }

func (c charge) apply(sign int64) {
	switch c {
	case chargeNothing:
		return
	case chargeImport:
		totals.imports.Add(sign)
	default:
		live := totals.bytes.Add(sign * int64(c))
		for peak := totals.peakBytes.Load(); live > peak; peak = totals.peakBytes.Load() {
			totals.peakBytes.CompareAndSwap(peak, live)
		}
	}
	totals.buffers.Add(sign)
}
