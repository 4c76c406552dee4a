package serve

import (
	"maps"
	"time"
)

// Stats describes a [Model]. All but Queued and Running are totals since [New].
type Stats struct {
	Queued  int // Calls that are waiting now.
	Running int // Runs that are under way now.

	Started int64 // Calls that have begun to run.
	Busy    int64 // Calls that got [ErrBusy].
	Shed    int64 // Calls that got [ErrShed].
	Runs    int64 // Runs of the model that have ended. A batch is one run.

	WaitTime time.Duration // That the Started calls spent in the queue.
	RunTime  time.Duration // That the Runs took.

	BatchSizes map[int]int64 // The Runs, by the number of calls in them.

	Swaps    int64
	Restarts int64 // Worker processes that the model has replaced.
}

// Stats returns the statistics as they are now.
func (s *Model) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Queued, stats.BatchSizes = len(s.queue), maps.Clone(stats.BatchSizes)
	stats.Restarts += s.current.restarts()
	return stats
}

func (v *version) restarts() int64 {
	if m, ok := v.Model.(interface{ Restarts() int64 }); ok {
		return m.Restarts()
	}
	return 0
}
