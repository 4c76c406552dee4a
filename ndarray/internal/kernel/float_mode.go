package kernel

import "runtime"

// withStandardFloats runs work on a thread that rounds to nearest and keeps
// subnormals. A C library, or torch.set_flush_denormal, may have set another mode,
// and threads inherit it.
func withStandardFloats(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if mode := floatMode(); mode&^floatFlags != standardFloats {
		setFloatMode(standardFloats)
		defer setFloatMode(mode)
	}
	work()
}
