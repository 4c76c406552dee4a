// Package python runs a Python function as a model, in worker processes that it starts
// and supervises. The workers need NumPy, but not the ndbridge package.
//
// The function gets each input by keyword, as a NumPy array. A parameter annotated
// torch.Tensor or jax.Array gets one of those, and a torch.nn.Module gets torch tensors and
// runs in evaluation mode, without gradients. The function returns a tensor, a tuple or a dict. Outputs are named by their keys in a dict, or else
// output0, output1 and so on.
//
// An exception becomes an error with its traceback. A call whose context ends returns at once,
// and its worker finishes. A worker that crashes fails its call and is replaced, unless the
// code on disk has changed. No worker outlives this process.
package python

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// Option is a setting for [Start].
type Option func(*settings)

type settings struct {
	function    string
	interpreter string
	dir         string
	env         []string
	workers     int
	killAfter   time.Duration
}

// WithWorkers sets the number of workers, each of which runs one call at a time. The default is 1.
func WithWorkers(n int) Option { return func(s *settings) { s.workers = n } }

// WithKillAfter sets how long a worker may go on with a call after the call's context has
// ended, or after Close, before it is killed. The default is ten seconds.
func WithKillAfter(limit time.Duration) Option { return func(s *settings) { s.killAfter = limit } }

// WithInterpreter names the Python to run. The default is NDBRIDGE_PYTHON in the
// environment, or else the python3 on the PATH.
func WithInterpreter(path string) Option { return func(s *settings) { s.interpreter = path } }

// WithDir sets the workers' working directory, where Python looks for the module first.
// The default is that of this process.
func WithDir(path string) Option { return func(s *settings) { s.dir = path } }

// WithEnv adds "NAME=value" entries to the environment that the workers inherit.
func WithEnv(entries ...string) Option {
	return func(s *settings) { s.env = append(s.env, entries...) }
}

// Start starts workers for a function, given as "module:name", and returns when all have
// imported it. ctx limits only that wait. What the workers print goes to standard error.
//
// The model's Close answers the calls that are running or queued, and then gives the workers
// two seconds to exit. Start needs Linux; elsewhere the error wraps [errors.ErrUnsupported].
func Start(ctx context.Context, function string, options ...Option) (model.Model, error) {
	s := settings{function: function, workers: 1, killAfter: 10 * time.Second}
	for _, option := range options {
		option(&s)
	}
	operation := "python: start " + function
	if module, name, _ := strings.Cut(function, ":"); module == "" || name == "" {
		return nil, fmt.Errorf(`%s: want "module:function", got %q`, operation, function)
	}
	if s.workers < 1 {
		return nil, fmt.Errorf("%s: want at least 1 worker, got %d", operation, s.workers)
	}
	m, err := start(ctx, s)
	return m, engine.Wrap(operation, err)
}
