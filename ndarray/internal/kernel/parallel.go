package kernel

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ndbridge/ndbridge/ndarray/internal/helper"
)

var threads atomic.Int64

// SetThreads limits the goroutines that work on one copy. A count below 1
// restores the default, GOMAXPROCS.
func SetThreads(n int) { threads.Store(int64(n)) }

// Threads returns the limit that is in force.
func Threads() int {
	if n := threads.Load(); n > 0 {
		return int(n)
	}
	return runtime.GOMAXPROCS(0)
}

// work estimates the time of a copy, as the bytes that a plain one would move in it.
func (p *plan) work() int {
	if p.load == loadNothing || p.load == loadRuns {
		return p.bytes
	}
	return 3 * p.bytes
}

// helpers returns how many goroutines could usefully join the caller.
func (p *plan) helpers() int {
	if p.work() < 2*shareBytes {
		return 0
	}
	// Tiles of a packed destination may share a byte, unless they cut a single
	// run at whole bytes.
	if p.dst.packed && (p.rows.total() > 1 || len(p.axes) > 0 || (p.dst.origin|p.columns.piece*p.columns.last().dst)&7 != 0) {
		return 0
	}
	return min(Threads(), p.work()/shareBytes, p.tiles) - 1
}

// pollTime is how long a helper polls after a copy: about as long as it takes, since the
// next one is likely to find its data in the same cores' caches.
func (p *plan) pollTime() time.Duration {
	const bytesPerNanosecond = 16
	return min(max(time.Duration(p.work()/bytesPerNanosecond), helper.WakeTime), 10*helper.WakeTime)
}

var (
	latest   atomic.Pointer[job] // The job that polling helpers look at.
	idle     atomic.Int64        // The helpers that are starting or polling.
	lastCopy atomic.Int64        // When the last copy that could be shared ended.
	epoch    = time.Now()
)

// A job gives each goroutine an equal share of the tiles, so that repeated
// copies find them in the same cache. Whoever is done takes from the others.
// The caller waits for the tiles and not for the helpers, so one that starts
// late costs nothing.
type job struct {
	plan       *plan // Valid only while tiles are unfinished.
	dst, src   unsafe.Pointer
	pollTime   time.Duration
	batch      int // How many tiles are taken at a time.
	shares     []share
	joined     atomic.Int64 // How many helpers have tried to join.
	unfinished atomic.Int64
	running    sync.Mutex // Unlocked after the last tile. A WaitGroup could not cross a synctest bubble.
	failure    atomic.Pointer[any]
}

type share struct {
	next atomic.Int64
	end  int
	_    [line - 16]byte
}

func (w *workspace) runShared(dst, src unsafe.Pointer, helpers int) {
	const batchesEach = 16
	p := &w.plan
	defer func() { lastCopy.Store(int64(time.Since(epoch))) }()
	missing := helpers - int(idle.Load())
	if inBurst := time.Since(epoch)-time.Duration(lastCopy.Load()) < helper.WakeTime; !inBurst {
		missing = min(missing, p.work()/wakeBytes-1)
	}
	if missing <= 0 && idle.Load() == 0 {
		w.run(p, dst, src, 0, p.tiles)
		return
	}

	n := helpers + 1
	j := &job{plan: p, dst: dst, src: src, pollTime: p.pollTime(), batch: ceilDiv(p.tiles, batchesEach*n), shares: make([]share, n)}
	for i := range j.shares {
		j.shares[i].next.Store(int64(p.tiles * i / n))
		j.shares[i].end = p.tiles * (i + 1) / n
	}
	j.unfinished.Store(int64(p.tiles))
	j.running.Lock()
	latest.Store(j)
	idle.Add(int64(max(missing, 0)))
	helper.Start(missing, func() { help(j) })
	j.work(w, 0)
	// A helper that takes longer over its last batch has lost its processor, and can have this one.
	helper.Poll(helper.WakeTime, func() bool { return j.unfinished.Load() == 0 })
	j.running.Lock()
	latest.CompareAndSwap(j, nil)
	if failure := j.failure.Load(); failure != nil {
		panic(*failure)
	}
}

// help works on j, and then on each job that follows closely and has room.
func help(j *job) {
	debug.SetPanicOnFault(true)
	w := workspaces.Get().(*workspace) //nolint:forcetypeassert // The pool holds nothing else.
	defer workspaces.Put(w)
	defer idle.Add(-1)
	for {
		if worker := int(j.joined.Add(1)); worker < len(j.shares) {
			idle.Add(-1)
			withStandardFloats(func() { j.work(w, worker) })
			idle.Add(1)
		}
		seen := j
		if !helper.Poll(j.pollTime, func() bool { j = latest.Load(); return j != nil && j != seen }) {
			return
		}
	}
}

func (j *job) work(w *workspace, worker int) {
	for i := range j.shares {
		s := &j.shares[(worker+i)%len(j.shares)]
		for {
			first := int(s.next.Add(int64(j.batch))) - j.batch
			if first >= s.end {
				break
			}
			j.runBatch(w, first, min(first+j.batch, s.end))
		}
	}
}

func (j *job) runBatch(w *workspace, first, end int) {
	defer func() {
		if failure := recover(); failure != nil {
			j.fail(failure)
		}
		if j.unfinished.Add(int64(first-end)) == 0 {
			j.running.Unlock()
		}
	}()
	if j.failure.Load() == nil {
		w.run(j.plan, j.dst, j.src, first, end)
	}
}

func (j *job) fail(failure any) { j.failure.CompareAndSwap(nil, &failure) }
