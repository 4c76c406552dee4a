//go:build cgo && unix

// Package wrapper makes onnxruntime_go's session options, and finds the C object behind them.
//
// That module keeps the object to itself. But ONNX Runtime passes it to any library of custom
// operators, so the program names itself as one.
package wrapper

import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model/internal/dl"
)

var (
	making sync.Mutex
	passed unsafe.Pointer // What ONNX Runtime gave to RegisterCustomOps, while making is held.
)

// New returns default options and their OrtSessionOptions, which lasts until they are destroyed.
// path and release describe the ONNX Runtime that is loaded.
func New(path, release string) (*ort.SessionOptions, unsafe.Pointer, error) {
	making.Lock()
	defer making.Unlock()
	if !ort.IsInitialized() {
		ort.SetSharedLibraryPath(path)
		if err := ort.InitializeEnvironment(); err != nil {
			return nil, nil, fmt.Errorf("this program's onnxruntime_go needs a newer ONNX Runtime than %s: %w", release, err)
		}
	}
	if theirs := ort.GetVersion(); theirs != release {
		return nil, nil, fmt.Errorf("the program has given onnxruntime_go release %s, not %s: name that library with WithLibrary", theirs, release)
	}
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, nil, err
	}
	if err := options.RegisterCustomOpsLibrary(dl.OwnName()); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("the linker must export the symbol RegisterCustomOps: %w", err), options.Destroy())
	}
	return options, passed, nil
}

// RegisterCustomOps is the function that ONNX Runtime calls in a library of custom operators.
//
//export RegisterCustomOps
func RegisterCustomOps(options, _ unsafe.Pointer) (status unsafe.Pointer) {
	passed = options
	return nil
}
