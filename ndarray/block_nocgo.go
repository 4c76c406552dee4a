//go:build !cgo

package ndarray

import (
	"errors"
	"fmt"
	"unsafe"
)

var errNoCgo = fmt.Errorf("managed tensors need cgo: %w", errors.ErrUnsupported)

func (*Array) exportManaged(bool) (unsafe.Pointer, error) { return nil, errNoCgo }

func unwrapExport(managed) (*Array, error) { return nil, errNoCgo }

func blockCounts() (imports, exports int64) { return 0, 0 }
