package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	exitWait     = 2 * time.Second // How long Close lets the workers exit by themselves.
	restartDelay = 5 * time.Second // Between failed starts, while no call is waiting.
	steadyAge    = time.Second     // An idle worker that dies younger is replaced only at this age.
)

// supervisor is a model whose calls go to workers. One goroutine looks after each worker.
type supervisor struct {
	engine.Signature
	settings
	gate       engine.Gate
	queue      queue
	version    version
	goroutines sync.WaitGroup
	restarts   atomic.Int64

	// The stages of Close: it has been called; no caller is left; the workers must die.
	closing, stopping, killing stage
}

// stage is a context that ends when something is reached.
type stage struct {
	context.Context
	reach context.CancelFunc
}

func newStage() stage {
	ctx, reach := context.WithCancel(context.Background())
	return stage{ctx, reach}
}

func start(ctx context.Context, s settings) (model.Model, error) {
	launched := time.Now()
	if err := cmp.Or(engine.ContextError(ctx), s.resolve()); err != nil {
		return nil, err
	}
	m := &supervisor{settings: s, closing: newStage(), stopping: newStage(), killing: newStage()}
	m.queue.ready, m.version.checksums = make(chan struct{}, 1), map[string]string{}
	started := make(chan error, s.workers)
	var describe sync.Once
	for range s.workers {
		m.goroutines.Go(func() {
			w, err := m.startWorker()
			if err == nil {
				describe.Do(func() { m.Signature = w.signature })
			}
			if started <- err; err == nil {
				m.supervise(w)
			}
		})
	}
	for range s.workers {
		var err error
		select {
		case err = <-started:
		case <-ctx.Done():
			err = engine.ContextError(ctx)
		}
		if err != nil {
			m.stopWorkers(0)
			return nil, err
		}
	}
	m.version.start(launched)
	return m, nil
}

// resolve fixes the paths and the environment, so that a replacement is like the first worker.
func (s *settings) resolve() (err error) {
	if s.interpreter, err = exec.LookPath(cmp.Or(s.interpreter, os.Getenv("NDBRIDGE_PYTHON"), "python3")); err != nil {
		return fmt.Errorf("%w: install Python and NumPy, or name an interpreter in NDBRIDGE_PYTHON or with WithInterpreter", err)
	}
	if s.interpreter, err = filepath.Abs(s.interpreter); err != nil {
		return err
	}
	s.env = append(os.Environ(), s.env...)
	if s.dir, err = filepath.Abs(s.dir); err == nil {
		_, err = os.Stat(s.dir)
	}
	return err
}

// startWorker returns when a new worker has imported the function.
func (m *supervisor) startWorker() (*worker, error) {
	p, err := startProcess(&m.settings)
	if err != nil {
		return nil, err
	}
	w := &worker{process: p, version: &m.version, segments: newSegments(), lent: map[int64]*ndarray.Array{}}
	defer context.AfterFunc(m.stopping.Context, w.kill)()
	defer w.killIfLate(m.killAfter, m.closing.Context)()
	if err := w.greet(); err != nil {
		w.kill()
		w.stop()
		return nil, err
	}
	return w, nil
}

// supervise serves calls with w and then with its replacements, until the model is closed.
func (m *supervisor) supervise(w *worker) {
	for w != nil {
		m.serve(w)
		w = m.replace()
	}
}

// serve returns when w has ended.
func (m *supervisor) serve(w *worker) {
	defer context.AfterFunc(m.killing.Context, w.kill)()
	defer w.stop()
	steady := time.After(steadyAge)
	for !w.isKilled() {
		select {
		case <-m.queue.ready:
			if j := m.queue.next(); j != nil {
				j.finish(m.call(w, j))
			}
		case <-w.segments.hasStale:
			_ = w.unmapStale() // If that fails, the worker has ended.
		case <-w.exited:
			select {
			case <-steady:
			case <-m.stopping.Done():
			}
			return
		case <-m.stopping.Done():
			return
		}
	}
}

// call lets w finish a call even if its caller has left, since a new worker would cost far more.
func (m *supervisor) call(w *worker, j *job) (model.Tensors, error) {
	began, inTime := time.Now(), w.killIfLate(m.killAfter, j.ctx, m.closing.Context)
	outputs, err := w.call(j)
	if !inTime() && err != nil {
		return nil, engine.Mark(model.ErrWorkerLost, fmt.Errorf("%w, and its worker was killed after %v more", engine.ErrClosed, m.killAfter))
	}
	if err == nil {
		m.queue.observe(time.Since(began))
	}
	return outputs, err
}

// replace returns a new worker, or nil once the model is closed. Each start that fails
// is reported to one call, if any is waiting.
func (m *supervisor) replace() *worker {
	for m.stopping.Err() == nil {
		w, err := m.startWorker()
		if err == nil {
			m.restarts.Add(1)
			return w
		}
		select {
		case <-m.queue.ready:
			if j := m.queue.next(); j != nil {
				j.finish(nil, engine.Mark(model.ErrWorkerLost, engine.Wrap("replace a worker", err)))
			}
		case <-time.After(restartDelay):
		case <-m.stopping.Done():
		}
	}
	return nil
}

// Restarts returns how many workers have been replaced.
func (m *supervisor) Restarts() int64 { return m.restarts.Load() }

func (m *supervisor) Run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	outputs, err := m.run(ctx, inputs)
	if err != nil {
		return nil, engine.Wrap("python: run "+m.function, err)
	}
	return outputs, nil
}

func (m *supervisor) run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	if err := m.gate.Enter(ctx); err != nil {
		return nil, err
	}
	defer m.gate.Leave()
	if err := m.Check(inputs); err != nil {
		return nil, err
	}
	j := &job{ctx: ctx, inputs: make(model.Tensors, len(inputs)), done: make(chan result)}
	defer func() {
		j.reading.Lock()
		defer j.reading.Unlock()
		_ = j.inputs.Close()
	}()
	for name, a := range inputs {
		held, err := a.Retain() // So that the caller's Close, and its scope, play no part.
		if err == nil && (a.DType().Bits()%8 != 0 || a.DType().Lanes() != 1) {
			err = fmt.Errorf("%w: want elements of whole bytes and one lane, got %v", ndarray.ErrDType, a.DType())
		}
		if j.inputs[name] = held; err != nil {
			return nil, engine.InputError(name, err)
		}
	}
	for retries := m.workers; ; retries-- {
		m.queue.add(j)
		select {
		case r := <-j.done:
			if r.err != nil && ctx.Err() != nil {
				return nil, engine.ContextError(ctx)
			}
			if retries == 0 || !errors.Is(r.err, errUnread) {
				return r.outputs, r.err
			}
		case <-ctx.Done():
			m.queue.remove(j)
			return nil, engine.ContextError(ctx)
		}
	}
}

func (m *supervisor) Close() error {
	m.closing.reach()
	m.gate.Close(func() { m.stopWorkers(exitWait) })
	return nil
}

func (m *supervisor) stopWorkers(wait time.Duration) {
	m.stopping.reach()
	defer time.AfterFunc(wait, m.killing.reach).Stop()
	m.goroutines.Wait()
}
