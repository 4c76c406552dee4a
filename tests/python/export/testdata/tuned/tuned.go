// Package tuned opens a model from a library that Python has loaded.
package tuned

import (
	ort "github.com/yalue/onnxruntime_go"

	"github.com/ndbridge/ndbridge/contrib/model/onnx"
)

// Optimize has ONNX Runtime save its optimized form of a model.
//
//ndbridge:export
func Optimize(from, to string) error {
	m, err := onnx.Open(from, onnx.WithSessionOptions(func(o *ort.SessionOptions) error {
		return o.SetOptimizedModelFilePath(to)
	}))
	if err != nil {
		return err
	}
	return m.Close()
}
