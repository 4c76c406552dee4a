package system

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// CreateUnnamed opens a new file in a folder, for writing. It vanishes when it is closed, or
// the process ends, unless [Name] has been called. Not every file system can do this.
func CreateUnnamed(folder string, mode fs.FileMode) (*os.File, error) {
	if _, err := os.Stat(descriptorFolder); err != nil { // Name would fail.
		return nil, err
	}
	return os.OpenFile(folder, os.O_WRONLY|unix.O_TMPFILE, mode)
}

// Name gives a file from [CreateUnnamed] a path in its folder, which must be free.
func Name(file *os.File, path string) error {
	err := unix.Linkat(unix.AT_FDCWD, descriptorFolder+strconv.Itoa(int(file.Fd())), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	if err != nil {
		return &fs.PathError{Op: "link", Path: path, Err: err}
	}
	return nil
}

const descriptorFolder = "/proc/self/fd/"
