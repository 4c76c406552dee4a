//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"fmt"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model/onnx/internal/wrapper"
)

// tuning holds the settings whose types exist only with cgo.
type tuning []func(*ort.SessionOptions) error

// WithSessionOptions lets configure change ONNX Runtime's other settings, such as its
// execution providers, before the model is loaded. It exists only where [Open] works.
//
// Only this option uses onnxruntime_go. It needs ONNX Runtime 1.25, or a later one if the program
// has a newer release of that module.
func WithSessionOptions(configure func(*ort.SessionOptions) error) Option {
	return func(s *settings) { s.tuning = append(s.tuning, configure) }
}

// newOptions returns default options, with a function that applies t to them and one that frees them.
func (t tuning) newOptions() (options *C.OrtSessionOptions, apply func() error, release func(), err error) {
	if len(t) == 0 {
		var made *C.OrtSessionOptions
		err = statusError(C.ortCreateSessionOptions(&made))
		return made, func() error { return nil }, func() { C.ortReleaseSessionOptions(made) }, err
	}
	wrapped, object, err := wrapper.New(libraryPath, libraryRelease)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("WithSessionOptions: %w", err)
	}
	apply = func() error {
		for _, configure := range t {
			if err := configure(wrapped); err != nil {
				return err
			}
		}
		return nil
	}
	return (*C.OrtSessionOptions)(object), apply, func() { _ = wrapped.Destroy() }, nil
}
