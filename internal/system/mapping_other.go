//go:build !unix && !windows

package system

import (
	"errors"
	"fmt"
	"os"
)

var errNoMapping = fmt.Errorf("mapping memory on this system: %w", errors.ErrUnsupported)

// MapZeros is not supported.
func MapZeros(int64) (Mapping, error) { return Mapping{}, errNoMapping }

// MapPages is not supported.
func MapPages(int64) (Mapping, error) { return Mapping{}, errNoMapping }

// MapFile is not supported.
func MapFile(*os.File, int64) (Mapping, error) { return Mapping{}, errNoMapping }

// Unmap has nothing to give back.
func (Mapping) Unmap() {}
