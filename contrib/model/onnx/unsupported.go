//go:build !cgo || !unix

package onnx

import (
	"errors"
	"fmt"

	"github.com/ndbridge/ndbridge/contrib/model"
)

type tuning struct{}

func open(source, settings) (model.Model, error) {
	return nil, fmt.Errorf("%w: this engine needs cgo and a Unix system", errors.ErrUnsupported)
}
