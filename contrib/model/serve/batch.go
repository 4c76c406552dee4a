package serve

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// runBatch answers each of the calls. If they fail together, it runs each half apart, so that
// only a call that fails alone gets an error.
func (s *Model) runBatch(v *version, calls []*call) {
	calls, answers, err := s.tryBatch(v, calls)
	switch {
	case err == nil:
		for i, c := range calls {
			c.answer(outcome{outputs: answers[i]})
		}
	case len(calls) == 1:
		calls[0].answer(outcome{err: cmp.Or(engine.ContextError(calls[0].ctx), err)})
	default:
		s.runBatch(v, calls[:len(calls)/2])
		s.runBatch(v, calls[len(calls)/2:])
	}
}

// answer frees the outputs if the caller has left.
func (c *call) answer(o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inputs == nil {
		o.outputs.Close()
		return
	}
	c.outcome <- o
}

// tryBatch runs the calls whose callers have not left, and returns them with their outputs.
func (s *Model) tryBatch(v *version, calls []*call) (present []*call, answers []model.Tensors, err error) {
	present, inputs, err := s.joinPresent(calls)
	if err != nil || len(present) == 0 {
		return present, nil, err
	}
	defer inputs.Close()
	defer func() { // No caller could recover from a panic on this goroutine.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("serve: %w: panic: %v\n%s", model.ErrFailed, cause, debug.Stack())
		}
	}()
	ctx, cancel := whileWanted(present)
	defer cancel()
	outputs, err := s.run(ctx, v, inputs, len(present), sizeOf(present))
	if err != nil || len(present) == 1 {
		return present, []model.Tensors{outputs}, err
	}
	defer outputs.Close()
	answers, err = s.split(outputs, present)
	return present, answers, err
}

// whileWanted returns a context that ends once that of every call has.
func whileWanted(calls []*call) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var ended atomic.Int64
	var stops []func() bool
	for _, c := range calls {
		stops = append(stops, context.AfterFunc(c.ctx, func() {
			if ended.Add(1) == int64(len(calls)) {
				cancel()
			}
		}))
	}
	return ctx, func() {
		cancel()
		for _, stop := range stops {
			stop()
		}
	}
}

// joinPresent copies the inputs of the callers that have not left. None leaves meanwhile.
func (s *Model) joinPresent(calls []*call) ([]*call, model.Tensors, error) {
	for _, c := range calls {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	calls = slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return c.inputs == nil })
	if len(calls) == 0 {
		return nil, nil, nil
	}
	joined := model.Tensors{}
	for name := range calls[0].inputs {
		a, err := s.join(name, calls)
		if err != nil {
			joined.Close()
			return calls, nil, engine.InputError(name, err)
		}
		joined[name] = a
	}
	return calls, joined, nil
}
