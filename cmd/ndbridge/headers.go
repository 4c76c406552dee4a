package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/record"
)

// includeLine also matches in a cgo preamble, where the line may be a // comment.
var includeLine = regexp.MustCompile(`(?m)^[ \t/*]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]`)

// includedFiles lists what the sources of a package include from outside its folder, directly
// or not, and under any condition. It follows the C flags, but not into the system's folders.
func includedFiles(folder string, sources, flags []string) (found []string) {
	folders := append([]string{folder}, flagValues(flags, "-I", "-isystem", "-iquote")...)
	files := slices.Clone(sources)
	for i := 0; i < len(files); i++ {
		text, _ := os.ReadFile(files[i]) // The compiler reports a failure better.
		for _, match := range includeLine.FindAllSubmatch(text, -1) {
			for _, place := range append([]string{filepath.Dir(files[i])}, folders...) {
				path := under(under(folder, place), string(match[1]))
				if file, err := os.Stat(path); err == nil && file.Mode().IsRegular() && !slices.Contains(files, path) {
					files = append(files, path)
				}
			}
		}
	}
	return files[len(sources):]
}

// under resolves a path that may be relative to a folder.
func under(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}

// flagValues returns the values of some C compiler flags, as in "-Ia" or "-I", "a".
func flagValues(flags []string, names ...string) (values []string) {
	for i, flag := range flags {
		for _, name := range names {
			if value, ok := strings.CutPrefix(flag, name); ok && value != "" {
				values = append(values, value)
			} else if ok && i+1 < len(flags) {
				values = append(values, flags[i+1])
			}
		}
	}
	return values
}

// headerStamp returns a header that changes whenever one of the files does. Go's cache sees
// only a package's own folder, so the build adds this to it.
func headerStamp(files []string) (text []byte) {
	for _, file := range files {
		text = fmt.Appendf(text, "// %s\n", record.Digest(file))
	}
	return text
}
