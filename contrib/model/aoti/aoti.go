// Package aoti runs, in this process, a torch model that ndbridge.export_model has compiled
// to a .pt2 file.
//
// Names, dtypes and lengths are checked before the model runs. A bad value, such as a token
// id past the vocabulary, fails that one call. A context is heeded until the run starts.
//
// A process has one team of OpenMP threads, as large as OMP_NUM_THREADS says. A run that finds
// it busy uses only its caller's thread.
//
// libtorch is found at run time: from [WithLibrary], from NDBRIDGE_LIBTORCH in the environment,
// beside the program, in the torch package of the python3 on the PATH, or by the system's search.
package aoti

import (
	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// Option is a setting for [Open].
type Option func(*settings)

type settings struct{ library string }

// WithLibrary names libtorch.so, or a folder that holds it. A process can load only one.
func WithLibrary(path string) Option { return func(s *settings) { s.library = path } }

// Open loads the .pt2 file at path. The file holds machine code, so open only one that
// you trust. Open needs cgo and Linux; elsewhere the error wraps [errors.ErrUnsupported],
// as it does for a model that this package cannot run.
func Open(path string, options ...Option) (model.Model, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	m, err := open(path, s)
	return m, engine.Wrap("aoti: open "+path, err)
}
