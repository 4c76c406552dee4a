package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
)

// overlay shows the go command files in the user's packages, and writes nothing there.
type overlay struct {
	work    string // A temporary folder.
	Replace map[string]string
}

func (o *overlay) file() string { return filepath.Join(o.work, "overlay.json") }

// add makes the go command find data at path.
func (o *overlay) add(path string, data []byte) error {
	if o.Replace == nil {
		o.Replace = map[string]string{}
	}
	o.Replace[path] = filepath.Join(o.work, strconv.Itoa(len(o.Replace))+filepath.Ext(path))
	if err := os.WriteFile(o.Replace[path], data, 0o600); err != nil {
		return err
	}
	listing, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return os.WriteFile(o.file(), listing, 0o600)
}

// flags returns what the go command must be given.
func (o *overlay) flags() []string {
	if len(o.Replace) == 0 {
		return nil
	}
	return []string{"-overlay=" + o.file()}
}
