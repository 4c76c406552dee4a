//go:build cgo

package cuda

import (
	"container/list"
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"
)

// amount measures pending memory.
type amount struct{ bytes, buffers int64 }

func (a amount) reaches(limit amount) bool {
	return a.bytes >= limit.bytes || a.buffers >= limit.buffers
}

// maxAmount of working memory makes a call wait for what an earlier call saw pending.
var maxAmount = amount{bytes: 1 << 30, buffers: 1024}

// working is memory that waits for work that ndbridge queued.
type working struct {
	fence   *fence
	place   *list.Element
	isFresh bool   // It was released, or used again, since the last drain.
	seenBy  uint64 // The first drain after that.
}

// pendingMemory holds memory from its last reference until our work on it has ended.
type pendingMemory struct {
	bytes, buffers atomic.Int64

	mu      sync.Mutex                  // Never held over a driver call, so that a deleter never waits.
	working list.List                   // Of *working, by last use, so the fresh ones are at the back.
	byFence map[unsafe.Pointer]*working // By the fence in C.

	draining sync.Mutex // It guards what follows.
	drains   uint64
}

var pending = pendingMemory{byFence: map[unsafe.Pointer]*working{}}

func (m *pendingMemory) count(bytes, buffers int64) {
	m.bytes.Add(bytes)
	m.buffers.Add(buffers)
}

// addWorking reports whether it took the memory. It need not if the same memory is
// here already, as happens when a loop passes one tensor again and again.
func (m *pendingMemory) addWorking(f *fence) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.byFence[f.InC()]; earlier != nil {
		m.refresh(earlier)
		return false
	}
	w := &working{fence: f, isFresh: true}
	w.place, m.byFence[f.InC()] = m.working.PushBack(w), w
	m.count(w.fence.bytes, 1)
	return true
}

// waitMode is what a drain waits for.
type waitMode int

const (
	waitForNothing waitMode = iota
	waitForOlder            // What an earlier drain saw, so that the newest work still overlaps.
	waitForAll
)

// reclaim frees the memory whose work has ended. It runs at every entry
// point, and waits or fails only when too much is pending.
func reclaim() error {
	now := amount{pending.bytes.Load(), pending.buffers.Load()}
	switch {
	case now.reaches(maxAmount):
		pending.draining.Lock()
		return pending.drain(waitForOlder)
	case now.buffers > 0 && pending.draining.TryLock():
		_ = pending.drain(waitForNothing) // The memory stays pending, for a later call.
	}
	return nil
}

// reclaimAll waits for all pending memory, exported or not, and frees it.
func reclaimAll() error {
	// Freeing an import that came from our own memory can make that pending in turn.
	const maxNesting = 4
	for range maxNesting {
		pending.draining.Lock()
		if err := errors.Join(pending.drain(waitForAll), exported.drain(amount{bytes: 1, buffers: 1})); err != nil {
			return err
		}
	}
	return nil
}

// Trim waits for all pending memory and frees it, then gives the pool's cached memory
// back to the driver.
func Trim() error {
	defer pool.Clear()
	return opError("trim", reclaimAll())
}

// drain unlocks m.draining, and only then runs the deleters.
func (m *pendingMemory) drain(mode waitMode) error {
	safe, err := m.takeWorking(mode)
	m.draining.Unlock()
	for _, f := range safe {
		f.finish()
	}
	return err
}

func (m *pendingMemory) takeWorking(mode waitMode) (safe []*fence, err error) {
	m.drains++
	fresh := m.takeFresh()
	for i, w := range fresh {
		if err := w.fence.catchUp(); err != nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			for _, left := range fresh[i:] {
				m.refresh(left)
			}
			return nil, err
		}
	}
	for w := m.oldest(); w != nil; w = m.oldest() {
		if ready, err := w.fence.reach(mode == waitForAll || mode == waitForOlder && w.seenBy < m.drains); !ready {
			return safe, err
		}
		if m.remove(w) {
			safe = append(safe, w.fence)
		}
	}
	return safe, nil
}

// refresh needs m.mu.
func (m *pendingMemory) refresh(w *working) {
	w.isFresh = true
	m.working.MoveToBack(w.place)
}

// takeFresh marks the memory that no drain has seen since its last use, and returns it.
func (m *pendingMemory) takeFresh() (fresh []*working) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for e := m.working.Back(); e != nil && e.Value.(*working).isFresh; e = e.Prev() {
		w := e.Value.(*working)
		w.isFresh, w.seenBy = false, m.drains
		fresh = append(fresh, w)
	}
	return fresh
}

// oldest returns nil if all that is left is fresh.
func (m *pendingMemory) oldest() *working {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.working.Front(); e != nil && !e.Value.(*working).isFresh {
		return e.Value.(*working)
	}
	return nil
}

// remove takes out memory whose fence was reached, unless it has been used again since.
func (m *pendingMemory) remove(w *working) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w.isFresh {
		return false
	}
	m.working.Remove(w.place)
	delete(m.byFence, w.fence.InC())
	m.count(-w.fence.bytes, -1)
	return true
}
