// Package sentinel holds the errors that package ndarray publishes and package
// dlpack, which cannot import it, also returns.
package sentinel

import "errors"

// These are ndarray.ErrDType and ndarray.ErrDevice.
var (
	ErrDType  = errors.New("bad dtype")
	ErrDevice = errors.New("bad device")
)
