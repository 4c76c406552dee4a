//go:build !noasm

package kernel

// The mode is MXCSR, which also has flags that record past exceptions.
const standardFloats, floatFlags = 0x1f80, 0x3f

func floatMode() uint32
func setFloatMode(mode uint32)
