//go:build cgo && unix

package dl

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Engine is an engine's shared library, of which a process loads one.
type Engine struct {
	Env     string                  // The environment variable that may name it.
	Package string                  // The Python package that holds it.
	Folder  string                  // Where it lies in that package.
	Pattern string                  // A glob for the file's name.
	Names   []string                // What the system's search may know it as.
	Symbol  string                  // One that it, or a library in its folder, defines.
	Open    func(path string) error // Loads it.

	mu     sync.Mutex
	loaded string
}

// Load makes sure that the library is loaded. The option, or else the environment
// variable, names the file or a folder that holds it. Without either, it searches.
func (l *Engine) Load(option string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	place := cmp.Or(option, os.Getenv(l.Env))
	if place == "" && l.loaded != "" {
		return nil
	}
	path, err := l.find(place)
	if err != nil {
		return fmt.Errorf("%w: run `python3 -m pip install %s`, or give the path of %s in %s or with WithLibrary",
			err, l.Package, l.Pattern, l.Env)
	}
	if l.loaded == "" {
		if err := l.Open(path); err != nil {
			return fmt.Errorf("load %s: %w", path, err)
		}
		l.loaded = path
	}
	if path != l.loaded {
		return fmt.Errorf("cannot load %s, since this process has loaded %s", path, l.loaded)
	}
	return nil
}

func (l *Engine) find(place string) (path string, err error) {
	if place == "" {
		return l.search()
	}
	if place, err = filepath.Abs(place); err != nil {
		return "", err
	}
	if info, err := os.Stat(place); err != nil || !info.IsDir() {
		return filepath.EvalSymlinks(place)
	}
	for _, folder := range []string{".", "lib", l.Folder} {
		entries, _ := os.ReadDir(filepath.Join(place, folder)) // A missing folder has no match.
		for _, entry := range entries {
			if match, _ := filepath.Match(l.Pattern, entry.Name()); match {
				return filepath.EvalSymlinks(filepath.Join(place, folder, entry.Name()))
			}
		}
	}
	return "", fmt.Errorf("found no %s in %s", l.Pattern, place)
}

// search looks beside the program, then in python3's packages, and then where the system does.
func (l *Engine) search() (string, error) {
	if program, err := os.Executable(); err == nil {
		if path, err := l.find(filepath.Dir(program)); err == nil {
			return path, nil
		}
	}
	if folder, err := packageFolder(l.Package); err == nil {
		return l.find(folder)
	}
	for _, name := range l.Names {
		if library, err := Open(name, Lazy); err == nil { // It stays loaded, since it is about to be used.
			return l.find(filepath.Dir(library.fileOf(l.Symbol)))
		}
	}
	return "", fmt.Errorf("found no %s beside the program, in the packages of the python3 on the PATH, or among the system's libraries", l.Pattern)
}

// packageFolder locates a Python package without importing it, and ignores the working directory.
func packageFolder(name string) (string, error) {
	const program = `import sys; sys.path = [p for p in sys.path if p]; from importlib.util import find_spec
print("\n" + find_spec(sys.argv[1]).submodule_search_locations[0], end="")`
	output, err := exec.Command("python3", "-c", program, name).Output()
	text := string(output) // The interpreter's start-up files may print too.
	return text[strings.LastIndexByte(text, '\n')+1:], err
}
