//go:build !noasm

package kernel

// The mode is FPCR.
const standardFloats, floatFlags = 0, 0

func floatMode() uint32
func setFloatMode(mode uint32)
