//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"
)

// tuning holds the settings whose types exist only with cgo.
type tuning []func(*ort.SessionOptions) error

// WithSessionOptions lets configure change ONNX Runtime's other settings, such as its
// execution providers, before the model is loaded. It exists only where [Open] works.
//
// Only this option uses onnxruntime_go. A newer release of that module needs a newer ONNX Runtime.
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
	wrapper, err := newWrapper()
	if err != nil {
		return nil, nil, nil, err
	}
	apply = func() error {
		for _, configure := range t {
			if err := configure(wrapper); err != nil {
				return err
			}
		}
		return nil
	}
	// onnxruntime_go has no call that gives the C object, but the wrapper is only a pointer to it.
	return *(**C.OrtSessionOptions)(unsafe.Pointer(wrapper)), apply, func() { _ = wrapper.Destroy() }, nil
}

var startingWrapper sync.Mutex

func newWrapper() (*ort.SessionOptions, error) {
	if unsafe.Sizeof(ort.SessionOptions{}) != unsafe.Sizeof(uintptr(0)) {
		return nil, fmt.Errorf("%w: WithSessionOptions with this release of onnxruntime_go", errors.ErrUnsupported)
	}
	startingWrapper.Lock()
	defer startingWrapper.Unlock()
	if !ort.IsInitialized() {
		ort.SetSharedLibraryPath(libraryPath)
		if err := ort.InitializeEnvironment(); err != nil {
			return nil, fmt.Errorf("WithSessionOptions needs an onnxruntime_go that is no newer than ONNX Runtime %s: %w", libraryRelease, err)
		}
	}
	if theirs := ort.GetVersion(); theirs != libraryRelease {
		return nil, fmt.Errorf("the program has given onnxruntime_go release %s, not %s: name that library with WithLibrary", theirs, libraryRelease)
	}
	return ort.NewSessionOptions()
}
