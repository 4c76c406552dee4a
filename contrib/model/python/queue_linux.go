package python

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model"
)

// job is one call.
type job struct {
	ctx  context.Context
	done chan result // Not buffered, so that outputs that nobody takes are seen and closed.

	reading sync.Mutex    // Held to read inputs, and to take them back.
	inputs  model.Tensors // The caller's again once ctx has ended.
}

type result struct {
	outputs model.Tensors
	err     error
}

func (j *job) finish(outputs model.Tensors, err error) {
	select {
	case j.done <- result{outputs, err}:
	case <-j.ctx.Done():
		_ = outputs.Close()
	}
}

// queue holds the calls that wait for a worker.
type queue struct {
	ready chan struct{} // Holds a token if a call may be waiting.

	mu      sync.Mutex
	waiting []*job
	usual   time.Duration // A running average of the time of a call.
}

func (q *queue) add(j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, j)
	q.signal()
}

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *queue) remove(j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiting, j); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
}

// next returns the oldest call that has time to finish, or else the newest, or nil. Under
// overload the oldest of all is always about to expire, so strict order would answer none.
func (q *queue) next() *job {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	last := len(q.waiting) - 1
	i := slices.IndexFunc(q.waiting[:last], func(j *job) bool {
		deadline, limited := j.ctx.Deadline()
		return !limited || time.Until(deadline) > 2*q.usual
	})
	if i < 0 {
		i = last
	}
	j := q.waiting[i]
	if q.waiting = slices.Delete(q.waiting, i, i+1); last > 0 {
		q.signal()
	}
	return j
}

func (q *queue) observe(took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.usual += (took - q.usual) / 4
}
