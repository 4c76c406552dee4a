package main

import (
	"encoding/json"
	"errors"
	"flag"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/wheel"
)

// "ndbridge modules" is the build that Python's ndbridge.build runs. That adds a project's
// Python files and metadata, so this leaves the wheel unpacked. It takes the flags of
// "ndbridge build", -module and -env, and writes:
//
//	site/        the wheel's files
//	needs.json   its [wheel.Needs]
//	record.json  a [record.Record]

func (b *build) addModuleFlags(flags *flag.FlagSet) {
	b.modules = map[string]string{}
	flags.Func("module", "a package's Python name, as `name=path`; may be repeated", func(value string) error {
		name, path, ok := strings.Cut(value, "=")
		if !ok {
			return errors.New("want a Python name, = and an import path")
		}
		b.modules[path] = name
		return nil
	})
	// In its own environment, a setting would also apply to "go run" of this command.
	flags.Func("env", "a setting for the go command, as `NAME=value`; may be repeated", func(value string) error {
		b.env = append(b.env, value)
		return nil
	})
}

// unpacked returns the results of "ndbridge modules".
func unpacked(w *wheel.Wheel) ([]wheel.File, error) {
	needs, err := json.Marshal(w.Needs)
	files := []wheel.File{{Path: "needs.json", Data: needs}}
	for _, file := range w.Files {
		files = append(files, wheel.File{Path: "site/" + file.Path, Data: file.Data})
	}
	return files, err
}
