//go:build !linux

package system

import (
	"errors"
	"io/fs"
	"os"
)

// CreateUnnamed is not supported.
func CreateUnnamed(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }

// Name is not supported.
func Name(*os.File, string) error { return errors.ErrUnsupported }
