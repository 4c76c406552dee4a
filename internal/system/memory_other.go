//go:build !linux

package system

import (
	"errors"
	"fmt"
)

const mapWithoutReserving = 0

// PreferHugePages does nothing.
func PreferHugePages([]byte) {}

// Memory is not supported.
func Memory() (total, free int64, err error) {
	return 0, 0, fmt.Errorf("reading the size of memory on this system: %w", errors.ErrUnsupported)
}
