//go:build !unix

package checked

import "errors"

const canProtect = false

func protect([]byte, bool) {}

func revoke([]byte) error { return errors.ErrUnsupported }

func unmap([]byte) {}
