package ndfile

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ndbridge/ndbridge/internal/system"
)

// replaceFile has write fill a new file beside path, and renames that over path
// once it is on disk. What a rename cannot replace is written directly.
func replaceFile(path string, write func(io.Writer) error) error {
	target := system.FollowLinks(path)
	if target.IsDescriptor {
		return writeDescriptor(target, write)
	}
	// Opening the old file lets its permissions, not only its folder's, refuse the save.
	old, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) && path != "" {
		return writeAndRename(target.Path, nil, write)
	} else if err != nil {
		return err
	}
	defer old.Close()
	info, err := old.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() { // A pipe or a device must stay what it is.
		return write(old)
	}
	_ = old.Close() // Windows cannot replace an open file.
	return writeAndRename(target.Path, info, write)
}

// writeDescriptor cuts nothing off. The position of another process's descriptor
// cannot be shared, so its file is appended to.
func writeDescriptor(target system.Target, write func(io.Writer) error) (err error) {
	var file *os.File
	if target.Own >= 0 {
		file, err = system.Duplicate(target.Own, target.Path)
	} else {
		file, err = os.OpenFile(target.Path, os.O_WRONLY|os.O_APPEND, 0)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	return file.Close()
}

func writeAndRename(path string, old fs.FileInfo, write func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = 0o600
	}
	folder, _ := filepath.Split(path)
	temporary := folder + ".ndbridge-" + rand.Text() + ".tmp"
	// A file that has no name yet is not left behind if the process is killed.
	file, err := system.CreateUnnamed(folder+".", mode)
	isUnnamed := err == nil
	if !isUnnamed {
		if file, err = os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return err
		}
	}
	defer os.Remove(temporary) // After the rename there is nothing by this name.
	defer file.Close()         // First, since Windows cannot remove an open file.
	if old != nil {
		// Only root may give a file away, and some file systems have no owners or modes.
		system.CopyOwner(file, old)
		_ = file.Chmod(old.Mode().Perm())
	}
	if err := write(file); err != nil {
		return err
	}
	if err = file.Sync(); err == nil && isUnnamed {
		err = system.Name(file, temporary)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
