package system

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Processor returns the number of the processor that this thread is on, or -1.
func Processor() int {
	number := int32(-1)
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&number)), 0, 0)
	return int(number)
}

// Leave moves this thread to another processor, if it is on the one given and may use another.
// The set of processors that it may use stays as it was.
func Leave(processor int) {
	if processor < 0 || Processor() != processor {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	if others.Clear(processor); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
