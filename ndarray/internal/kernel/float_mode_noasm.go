//go:build noasm || !(amd64 || arm64)

package kernel

// Plain Go cannot see the mode, and takes it to be standard.
const standardFloats, floatFlags = 0, 0

func floatMode() uint32   { return standardFloats }
func setFloatMode(uint32) {}
