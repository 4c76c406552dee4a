//go:build !linux

package system

// Processor does not know, and returns -1.
func Processor() int { return -1 }

// Leave does nothing.
func Leave(int) {}
