package serve

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// A turn is the right to run the model. A call that goes alone takes its turn on its caller's
// goroutine, as if there were no queue. A batch has a goroutine of its own.

// call is one Run.
type call struct {
	form
	ctx     context.Context
	arrived time.Time
	outcome chan outcome // Made when it is queued. It gets one value.

	mu     sync.Mutex
	inputs model.Tensors // Nil once the caller has left, and may close or change them.
}

// outcome is a turn for the caller to take, or else the call's result.
type outcome struct {
	turn    *version
	outputs model.Tensors
	err     error
}

func (c *call) timeLeft(now time.Time) time.Duration {
	if deadline, ok := c.ctx.Deadline(); ok {
		return deadline.Sub(now)
	}
	return math.MaxInt64
}

// admit gives c a turn or refuses it. If it queues c instead, the outcome is empty.
func (s *Model) admit(c *call) outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch least, _ := s.current.history.estimate(c.size, c.arrived); {
	case s.current.misfit != nil:
		return outcome{err: s.current.misfit}
	case c.timeLeft(c.arrived) <= least:
		s.stats.Shed++
		return outcome{err: ErrShed}
	case s.stats.Running < s.maxRuns:
		return outcome{turn: s.beginTurn(c.arrived, c)}
	case len(s.queue) >= s.maxQueue:
		s.stats.Busy++
		return outcome{err: ErrBusy}
	}
	c.outcome = make(chan outcome, 1)
	s.queue = append(s.queue, c)
	return outcome{}
}

// wait returns the outcome of a queued call, or leaves when its context ends.
func (s *Model) wait(c *call) outcome {
	select {
	case o := <-c.outcome:
		return o
	case <-c.ctx.Done():
	}
	if err := s.withdraw(c); err != nil {
		return outcome{err: err}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case o := <-c.outcome: // A turn is sent as the call leaves the queue, so none is lost.
		return o
	default:
		c.inputs = nil
		return outcome{err: engine.ContextError(c.ctx)}
	}
}

// withdraw takes a call whose context has ended out of the queue, and returns its error.
// That is nil if the call was no longer there.
func (s *Model) withdraw(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.queue, c)
	if i < 0 {
		return nil
	}
	s.queue = slices.Delete(s.queue, i, i+1)
	if !errors.Is(c.ctx.Err(), context.DeadlineExceeded) {
		return engine.ContextError(c.ctx)
	}
	s.stats.Shed++
	return ErrShed
}

// beginTurn needs s.mu.
func (s *Model) beginTurn(now time.Time, calls ...*call) *version {
	for _, c := range calls {
		s.stats.Started++
		s.stats.WaitTime += now.Sub(c.arrived)
	}
	s.stats.Running++
	s.current.turns.Add(1)
	return s.current
}

// endTurn passes a turn on to the calls that have waited longest.
func (s *Model) endTurn(v *version) {
	v.turns.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Running--
	now := time.Now()
	var calls []*call
	for len(calls) == 0 && len(s.queue) > 0 {
		calls = s.shedLate(s.takeLike(), now)
	}
	switch len(calls) {
	case 0:
	case 1:
		calls[0].outcome <- outcome{turn: s.beginTurn(now, calls...)}
	default:
		next := s.beginTurn(now, calls...)
		s.runners.Go(func() {
			defer s.endTurn(next)
			s.runBatch(next, calls)
		})
	}
}

// takeLike takes the oldest call out of the queue, with those that can join it.
func (s *Model) takeLike() []*call {
	calls, group := []*call{s.queue[0]}, newGroup(s.queue[0].form)
	s.queue = slices.DeleteFunc(s.queue, func(c *call) bool {
		if c == calls[0] {
			return true
		}
		joins := s.current.joins && group.add(c.form, s.maxRows)
		if joins {
			calls = append(calls, c)
		}
		return joins
	})
	return calls
}

// shedLate refuses the calls that would not end in time together, and returns the others.
func (s *Model) shedLate(calls []*call, now time.Time) []*call {
	for len(calls) > 0 {
		needed, most := s.current.history.estimate(sizeOf(calls), now)
		// Under overload every call is nearly late. Take no risk while another can use the turn.
		if len(s.queue) > 0 {
			needed = most
		}
		latest := slices.MinFunc(calls, func(a, b *call) int { return cmp.Compare(a.timeLeft(now), b.timeLeft(now)) })
		if latest.timeLeft(now) > needed {
			break
		}
		s.stats.Shed++
		latest.outcome <- outcome{err: ErrShed}
		calls = slices.DeleteFunc(calls, func(c *call) bool { return c == latest })
	}
	return calls
}

func sizeOf(calls []*call) (size int64) {
	for _, c := range calls {
		size += c.size
	}
	return size
}
