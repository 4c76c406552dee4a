// Package onnx runs ONNX models in this process, with ONNX Runtime 1.24 or later.
//
// The library is found at run time: from [WithLibrary], from NDBRIDGE_ONNXRUNTIME in the
// environment, beside the program, in the onnxruntime package of the python3 on the PATH,
// or by the system's search. Its telemetry is turned off, unless the environment sets
// ORT_DISABLE_TELEMETRY.
//
// Row-major inputs in host memory are shared, and outputs are the memory that ONNX Runtime
// wrote. When a context ends, the run stops before the model's next operator.
//
// A model from ndbridge.export_model may call Go operators, if "go tool ndbridge link" has put
// them in the program. If one is missing or has changed, Open fails.
//
// Strings pass as [model.FromStrings] makes them. An output that is a sequence of maps, as
// a classifier's ZipMap gives, becomes a matrix with a row for each map. A second output,
// whose name ends in ".labels", holds the keys of its columns.
package onnx

import (
	"errors"
	"fmt"
	"maps"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
)

// Option is a setting for [Open].
type Option func(*settings)

type settings struct {
	library string
	threads int
	outputs []string
	device  dlpack.Device
	tuning  tuning
}

// source is a model's bytes, or else its path.
type source struct {
	path string
	data []byte
}

// WithLibrary names ONNX Runtime's library, or a folder that holds it. A process can
// load only one.
func WithLibrary(path string) Option { return func(s *settings) { s.library = path } }

// WithThreads sets how many threads one operator may use. The default is one for each core.
func WithThreads(n int) Option { return func(s *settings) { s.threads = n } }

// WithOutputs picks the outputs that a run returns. The default is all of them.
func WithOutputs(names ...string) Option {
	return func(s *settings) { s.outputs = append(s.outputs, names...) }
}

// WithDevice runs the model on a CUDA GPU, for which the library must be onnxruntime-gpu's. Inputs
// on that GPU are shared, and outputs stay there, except for strings and maps. Run only queues the
// work, and what is done with an output later comes after it.
func WithDevice(dev dlpack.Device) Option { return func(s *settings) { s.device = dev } }

// Open loads the model at path. It needs cgo and a Unix system; elsewhere the error wraps
// [errors.ErrUnsupported]. So it does if a required input or a picked output is a sequence
// of tensors, a map, a sparse tensor, or of elements smaller than a byte.
func Open(path string, options ...Option) (model.Model, error) {
	m, err := open(source{path: path}, settingsOf(options))
	return m, engine.Wrap("onnx: open "+path, err)
}

// OpenBytes is [Open] for the contents of a file that holds its own weights. It does not keep data.
func OpenBytes(data []byte, options ...Option) (model.Model, error) {
	if len(data) == 0 {
		return nil, errors.New("onnx: open: the model has no bytes")
	}
	m, err := open(source{data: data}, settingsOf(options))
	return m, engine.Wrap("onnx: open", err)
}

func settingsOf(options []Option) settings {
	s := settings{device: dlpack.CPU()}
	for _, option := range options {
		option(&s)
	}
	return s
}

// Metadata is what a model's file says of itself.
type Metadata struct {
	Producer, Graph, Domain, Description string
	Version                              int64
	Properties                           map[string]string // ONNX's metadata_props.
}

// MetadataOf returns the metadata of a model from [Open] or [OpenBytes]. For any other
// the error wraps [errors.ErrUnsupported].
func MetadataOf(m model.Model) (Metadata, error) {
	described, ok := m.(interface{ Metadata() Metadata })
	if !ok {
		return Metadata{}, fmt.Errorf("onnx: read metadata: %w: want a model of this package, got %T", errors.ErrUnsupported, m)
	}
	metadata := described.Metadata()
	metadata.Properties = maps.Clone(metadata.Properties)
	return metadata, nil
}
