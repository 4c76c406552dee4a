//go:build unix

package checked

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const canProtect = true

// protect allows or forbids writes. If the system refuses to forbid them, they go unchecked.
func protect(pages []byte, writable bool) {
	access := unix.PROT_READ
	if writable {
		access |= unix.PROT_WRITE
	}
	_ = unix.Mprotect(pages, access)
}

// revoke replaces a mapping by one that has no memory, and allows no access.
func revoke(pages []byte) error {
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&pages[0]), uintptr(len(pages)), unix.PROT_NONE, unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANON)
	return err
}

func unmap(pages []byte) { _ = unix.MunmapPtr(unsafe.Pointer(&pages[0]), uintptr(len(pages))) }
