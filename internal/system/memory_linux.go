package system

import (
	"os"

	"golang.org/x/sys/unix"
)

// Without this flag, Linux refuses to map a file that is larger than memory.
const mapWithoutReserving = unix.MAP_NORESERVE

// PreferHugePages is only advice: a kernel without huge pages gives small ones.
func PreferHugePages(pages []byte) { _ = unix.Madvise(pages, unix.MADV_HUGEPAGE) }

// Memory returns the machine's total and free memory, in bytes.
func Memory() (total, free int64, err error) {
	var info unix.Sysinfo_t
	err = os.NewSyscallError("sysinfo", unix.Sysinfo(&info))
	return int64(info.Totalram) * int64(info.Unit), int64(info.Freeram) * int64(info.Unit), err
}
