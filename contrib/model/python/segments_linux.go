package python

import (
	"sync"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

const (
	maxCachedBytes = 256 << 20 // Of each worker's pool.
	maxMapped      = 64        // Each mapping costs the worker a file descriptor.
)

// segments is the shared memory of one worker. It is the source of a pool, and remembers
// which of the pool's chunks the worker has mapped, so that each is mapped only once.
//
// Pooling is safe here, since a chunk is freed only when the worker has given it back or ended.
type segments struct {
	memory.Shared
	pool     *memory.Pool
	hasStale chan struct{} // Holds a token if takeStale may have something to return.

	mu     sync.Mutex
	lastID int64
	mapped map[any]int64 // A chunk's Context, and its number in messages.
	stale  []int64       // Numbers that the worker has yet to unmap.
}

func newSegments() *segments {
	s := &segments{mapped: map[any]int64{}, hasStale: make(chan struct{}, 1)}
	s.pool = memory.NewPool(s, maxCachedBytes)
	return s
}

// FreeData runs on whichever goroutine makes the pool give up a chunk.
func (s *segments) FreeData(t *dlpack.Tensor) {
	s.mu.Lock()
	if id, ok := s.mapped[t.Context]; ok {
		delete(s.mapped, t.Context)
		s.addStale(id)
	}
	s.mu.Unlock()
	s.Shared.FreeData(t)
}

// addStale is called with mu held.
func (s *segments) addStale(id int64) {
	s.stale = append(s.stale, id)
	select {
	case s.hasStale <- struct{}{}:
	default:
	}
}

func (s *segments) empty(shape []int64, dtype dlpack.DType) (*ndarray.Array, error) {
	return ndarray.FromNDAlloc(memory.Limited(s.pool, dlpack.CPU()), shape, dtype, dlpack.CPU())
}

// number returns the number of a chunk, and whether the worker knows it already. A nil chunk
// gets a number that is not remembered.
func (s *segments) number(chunk any) (id int64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id, known = s.mapped[chunk]; known {
		return id, true
	}
	s.lastID++
	if chunk == nil {
		s.addStale(s.lastID)
	} else {
		s.mapped[chunk] = s.lastID
	}
	return s.lastID, false
}

// takeStale returns the numbers that the worker should unmap. Call it between calls.
func (s *segments) takeStale() (ids []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids, s.stale = s.stale, nil
	if len(s.mapped) > maxMapped {
		for _, id := range s.mapped {
			ids = append(ids, id)
		}
		clear(s.mapped)
	}
	return ids
}
