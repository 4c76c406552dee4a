// Package onnx runs ONNX models in this process, with ONNX Runtime 1.24 or later.
//
// The library is found at run time: from [WithLibrary], from NDBRIDGE_ONNXRUNTIME in
// the environment, or in the onnxruntime package of the python3 on the PATH.
//
// Row-major inputs in host memory are shared, and outputs are ONNX Runtime's own
// memory. When a context ends, the run stops before the model's next operator.
package onnx

import (
	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// Option is a setting for [Open].
type Option func(*settings)

type settings struct {
	library string
	threads int
	tuning  tuning
}

// WithLibrary names ONNX Runtime's library, or a folder that holds it. A process can
// load only one.
func WithLibrary(path string) Option { return func(s *settings) { s.library = path } }

// WithThreads sets how many threads one operator may use. The default is one for each core.
func WithThreads(n int) Option { return func(s *settings) { s.threads = n } }

// Open loads the model at path. All its inputs and outputs must be tensors of numbers
// or bools. Open needs cgo and a Unix system; elsewhere the error wraps
// [errors.ErrUnsupported].
func Open(path string, options ...Option) (model.Model, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	m, err := open(path, s)
	return m, engine.Wrap("onnx: open "+path, err)
}
