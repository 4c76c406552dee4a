// Package serve keeps a model healthy under load. It limits the runs at a time, bounds the
// calls that wait, joins them into batches if asked to, and replaces the model with no pause.
// It is a library for your own server.
package serve

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

var (
	// ErrBusy refuses a call that finds the queue full.
	ErrBusy = errors.New("serve: the model is busy, and its queue is full")
	// ErrShed refuses a call that has not run, and whose deadline cannot be met.
	// It wraps [context.DeadlineExceeded].
	ErrShed = fmt.Errorf("serve: the call could not end in time: %w", context.DeadlineExceeded)
)

// Model is a [model.Model] that admits calls to another. It is safe for concurrent use.
type Model struct {
	settings
	gate    engine.Gate
	runners sync.WaitGroup // The goroutines of batches, which may outlast their callers.

	mu      sync.Mutex
	current *version
	queue   []*call // The oldest first. It is empty unless every turn is taken.
	stats   Stats
}

// version is one wrapped model.
type version struct {
	model.Model
	misfit  error // Why the options cannot apply to it.
	joins   bool  // Whether its calls may be batched.
	turns   sync.WaitGroup
	history history // Guarded by Model.mu.
}

// New wraps m, and takes it: closing the result closes m. If an option names an input or an
// output that m lacks, every call fails with an error that says so.
func New(m model.Model, options ...Option) *Model {
	s := &Model{settings: settingsOf(options), stats: Stats{BatchSizes: map[int]int64{}}}
	s.current = s.newVersion(m)
	return s
}

func (s *Model) newVersion(m model.Model) *version {
	inputs, outputs := m.Inputs(), m.Outputs()
	hasFixedRows := slices.ContainsFunc(slices.Concat(inputs, outputs), func(spec model.Spec) bool {
		return spec.Shape != nil && (len(spec.Shape) == 0 || spec.Shape[0] >= 0)
	})
	return &version{Model: m, misfit: s.check(inputs, outputs), joins: !hasFixedRows}
}

// Run runs the model as soon as it has room. It fails at once with [ErrBusy] if the queue is
// full, and with [ErrShed] rather than start too late.
func (s *Model) Run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	if err := s.gate.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.gate.Leave()
	c := &call{ctx: ctx, inputs: inputs, form: s.formOf(inputs), arrived: time.Now()}
	o := s.admit(c)
	if o.turn == nil && o.err == nil {
		o = s.wait(c)
	}
	if o.turn == nil {
		return o.outputs, o.err
	}
	defer s.endTurn(o.turn)
	return s.run(ctx, o.turn, inputs, 1, c.size)
}

// run runs the model once, for that many calls.
func (s *Model) run(ctx context.Context, v *version, inputs model.Tensors, calls int, size int64) (model.Tensors, error) {
	start := time.Now()
	outputs, err := v.Run(ctx, inputs)
	end := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Runs++
	s.stats.BatchSizes[calls]++
	s.stats.RunTime += end.Sub(start)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		v.history.add(size, start, end)
	}
	return outputs, err
}

func (s *Model) currentVersion() *version {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Inputs describes what the current model takes.
func (s *Model) Inputs() []model.Spec { return s.currentVersion().Inputs() }

// Outputs describes what the current model returns.
func (s *Model) Outputs() []model.Spec { return s.currentVersion().Outputs() }

// Swap takes next, which serves every call that has not started, and so must accept the same
// inputs. Swap then waits for the runs of the old model, and closes that.
//
// If the options do not fit next, or s is closed, Swap fails and next stays the caller's.
func (s *Model) Swap(next model.Model) error {
	if err := s.gate.Enter(context.Background()); err != nil {
		return err
	}
	defer s.gate.Leave()
	v := s.newVersion(next)
	if v.misfit != nil {
		return v.misfit
	}
	s.mu.Lock()
	old := s.current
	if reflect.ValueOf(next).Comparable() && next == old.Model {
		s.mu.Unlock()
		return nil
	}
	s.current = v
	s.stats.Swaps++
	s.stats.Restarts += old.restarts()
	s.mu.Unlock()
	old.turns.Wait()
	return old.Close()
}

// Close refuses new calls, lets those that wait or run finish, and closes the model.
func (s *Model) Close() (err error) {
	s.gate.Close(func() {
		s.runners.Wait()
		err = s.currentVersion().Close()
	})
	return err
}
