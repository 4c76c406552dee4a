package call

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/panics"
)

// Together these keep an interrupt under 100 ms.
const (
	pollInterval = 10 * time.Millisecond
	gracePeriod  = 40 * time.Millisecond // For a cancelled function to return.
)

var errInterrupted = errors.New("the call was interrupted")

// job is work on another goroutine than the caller's. It may outlast the call that
// started it, so it owns the call's arguments.
type job struct {
	ctx    context.Context
	cancel context.CancelFunc
	loans
	tensors    *tensorArguments
	ownsBlocks bool // Otherwise the caller keeps the tensors' blocks alive.
	callbacks  *callbacks
	function   func(context.Context, *Results) // For a worker.
	request    *request                        // The one being worked on, if any.
	// done is closed when the work has ended and the arguments are given back. It is nil for a
	// worker, whose answer says the same.
	done chan struct{}
	err  error // A panic, or what Close returned. It may be read once done is closed.
}

// newJob takes the arguments of c, and starts out with its request.
func (c *Call) newJob() *job {
	j := &job{loans: c.loans, tensors: c.tensors, callbacks: c.callbacks, request: c.results}
	c.loans, c.callbacks = loans{}, nil
	c.results.state.Store(asked)
	j.ctx, j.cancel = j.context()
	j.callbacks.cancelOnFailure(j.cancel)
	for _, o := range j.objects {
		handles.keep(o) // The caller may drop an object and go on with its iterator.
	}
	return j
}

// workers is where a goroutine that has run one function waits a moment for the next.
var workers = new(inbox)

// work runs the function of r's job, and of every request that follows closely.
func work(r *request) {
	for ; r != nil; r = workers.answerAndListen(r) {
		j := r.job
		r.job = nil
		j.run(func() { j.function(j.ctx, &r.Results) })
	}
}

// start runs work on a goroutine of its own.
func (j *job) start(work func()) {
	j.done = make(chan struct{})
	go func() {
		j.run(work)
		j.answerLast()
	}()
}

// run does the work and ends the job. It leaves the last request to be answered.
func (j *job) run(work func()) {
	checked.CatchFaults()
	returned := false
	defer func() {
		if !returned { // The work called runtime.Goexit.
			j.err = panics.New(recover())
			j.end()
			j.answerLast()
		}
	}()
	if err := protect(func() error { work(); return nil }); err != nil {
		j.err = err
	}
	returned = true
	j.end()
}

func (j *job) end() {
	j.cancel()
	if err := j.callbacks.end(); err != nil {
		if j.err = err; j.request != nil {
			j.request.overrule(err)
		}
	}
	if j.tensors.endLoan(); j.ownsBlocks {
		j.tensors.releaseBlocks()
	}
	kept := slices.Clone(j.objects)
	if err := j.release(); err != nil {
		j.err = errors.Join(j.err, err)
	}
	for _, o := range kept {
		letGo(o.handle)
	}
	if j.request != nil && j.err != nil {
		j.request.fail(j.err)
	}
	if j.done != nil {
		close(j.done)
	}
}

func (j *job) answerLast() {
	if j.request != nil {
		j.request.answer()
	}
}

// receive waits for j to answer the request of c. If c is interrupted first, it leaves
// the request and its tensors behind, to be freed once the answer has come.
func (c *Call) receive(j *job, spin time.Duration) {
	r := c.results
	if c.canceled != nil || !r.spin(&c.function.spinner, spin) {
		answer := r.sleep()
		if c.err = c.await(answer, j); c.err != nil {
			c.abandon(answer)
			return
		}
	}
	r.explain(j.ctx)
	c.err = r.err
}

func (c *Call) abandon(answer <-chan struct{}) {
	r := c.results
	c.results = new(request)
	var tensors tensorArguments
	if r.state.Load() != answered {
		tensors.list = c.keepTensors().list
	}
	go func() {
		<-answer
		r.discard()
		tensors.releaseBlocks()
	}()
}

// await waits for event. If the caller is interrupted first, it cancels j and returns an error.
// A caller that waits in the call gives j only a moment to end.
func (c *Call) await(event <-chan struct{}, j *job) error {
	var tick, patience <-chan time.Time
	if c.frame.poll != nil {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		tick = ticker.C
	}
	for {
		select {
		case <-event:
			return nil
		case <-c.canceled:
		case <-tick:
			if ask(c.frame) == goOn {
				continue
			}
			patience = time.After(gracePeriod)
		}
		j.cancel()
		if j.done != nil {
			event = j.done
		}
		select {
		case <-event:
		case <-patience:
		}
		j.callbacks.revoke()
		return errInterrupted
	}
}
