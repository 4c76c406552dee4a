package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/emit"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/record"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/wheel"
	"github.com/ndbridge/ndbridge/include"
)

// build is one run of "ndbridge build" or "ndbridge modules".
type build struct {
	folder, name, version string
	tags, linkFlags       string
	symbolize             bool
	target                *wheel.Target     // Nil for this machine.
	modules               map[string]string // Nil for "ndbridge build". See modules.go.
	env                   []string          // Settings for the go command, as NAME=value.
	patterns              []string

	goEnv    map[string]string
	overlay  overlay
	packages []*api.Package
}

// run prints the paths of the results, which it builds unless they are up to date.
func (b *build) run() error {
	if len(b.patterns) == 0 {
		b.patterns = []string{"."}
	}
	started, variables := time.Now(), buildVariables()
	setting, err := b.setting(variables)
	if err != nil {
		return err
	}
	last := record.Read(b.recordFile())
	if last.Setting == setting && last.Holds() {
		fmt.Println(strings.Join(last.Outputs, "\n"))
		return nil
	}
	if release, err := requiredRelease(); err != nil {
		return err
	} else if release != ownRelease() {
		return runRequiredRelease(os.Args[1:])
	}
	if b.overlay.work, err = os.MkdirTemp("", "ndbridge-build-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.overlay.work)
	sources, err := b.load()
	if err != nil {
		return err
	}
	files, err := b.results()
	if err != nil {
		return err
	}
	next := record.New(setting, started, sources)
	next.Variables = slices.Sorted(maps.Keys(variables))
	if b.modules != nil { // It may hold a module that has since been renamed.
		if err := os.RemoveAll(filepath.Join(b.folder, "site")); err != nil {
			return err
		}
	}
	for _, file := range files {
		path := filepath.Join(b.folder, file.Path)
		if err := replaceFile(path, file.Data); err != nil {
			return err
		}
		next.AddOutput(path)
		fmt.Println(path)
	}
	b.remember(next)
	return nil
}

// load reads the packages, and returns the paths that the library is built from.
func (b *build) load() (sources []string, err error) {
	for _, setting := range b.env {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			return nil, fmt.Errorf("-env %s: %w", setting, err)
		}
	}
	if b.target != nil {
		if err := crossCompileFor(b.target); err != nil {
			return nil, err
		}
	}
	if b.goEnv, err = readGoEnv(); err != nil {
		return nil, err
	}
	kernels, err := b.compileKernels()
	if err != nil {
		return nil, err
	}
	if sources, err = b.inputs(); err != nil {
		return nil, err
	}
	if b.packages, err = api.LoadAs(b.modules, b.goFlags(), b.patterns); err != nil {
		return nil, err
	}
	b.name = cmp.Or(b.name, b.packages[0].Name)
	return append(sources, kernels...), b.checkFlags()
}

// results compiles the library, and returns all that goes in the output folder.
func (b *build) results() ([]wheel.File, error) {
	c, err := emit.C(b.name, b.packages)
	if err != nil {
		return nil, err
	}
	library, err := b.compile(c)
	if err != nil {
		return nil, err
	}
	platform, err := wheel.Platform(library, b.target)
	if err != nil {
		return nil, err
	}
	w := &wheel.Wheel{
		Name: b.name, Version: b.version, Description: b.packages[0].Doc,
		Needs: wheel.NeedsOf(platform, ownRelease()), Files: b.pythonFiles(library),
	}
	if b.modules != nil {
		return unpacked(w)
	}
	archive, err := w.Bytes()
	files := []wheel.File{{Path: b.libraryName(), Data: library}, {Path: b.name + ".h", Data: []byte(c.Header)}}
	public, _ := fs.Glob(include.Headers, "*.h*") // The pattern is well formed.
	for _, name := range public {
		files = append(files, wheel.File{Path: name, Data: []byte(embedded(name))})
	}
	return append(files, wheel.File{Path: w.FileName(), Data: archive}), err
}

func (b *build) checkFlags() error {
	_, notOurHeader := fs.Stat(include.Headers, b.name+".h")
	switch {
	case notOurHeader == nil, strings.EqualFold(b.name, "ndbridge"), b.name == "ndb":
		return fmt.Errorf("the name %s is taken: give another with -name", b.name)
	case strings.Contains(b.linkFlags, "-extldflags"):
		return errors.New("-ldflags cannot hold -extldflags, which the build sets: put flags for the C linker in CGO_LDFLAGS")
	}
	return wheel.Check(b.name, b.version)
}

func (b *build) libraryName() string { return "lib" + b.name + ".so" }

// embedded returns a header of this command's release.
func embedded(name string) string {
	data, err := include.Headers.ReadFile(name)
	if err != nil {
		panic(err) // The header is compiled in.
	}
	return string(data)
}

// pythonFiles returns a Python package for each Go package. The first holds the library.
func (b *build) pythonFiles(library []byte) []wheel.File {
	folderOf := func(p *api.Package) string { return strings.ReplaceAll(p.Module, ".", "/") }
	libraryPath := path.Join(folderOf(b.packages[0]), b.libraryName())
	files := []wheel.File{{Path: libraryPath, Data: library}}
	for _, p := range b.packages {
		toTop := strings.Repeat("../", strings.Count(p.Module, ".")+1)
		module := emit.Module{Package: p, Packages: b.packages, Library: toTop + libraryPath}
		stub := module
		stub.Stub = true
		files = append(files,
			wheel.File{Path: folderOf(p) + "/__init__.py", Data: []byte(emit.Python(module))},
			wheel.File{Path: folderOf(p) + "/__init__.pyi", Data: []byte(emit.Python(stub))},
			wheel.File{Path: folderOf(p) + "/py.typed"})
	}
	return files
}

// replaceFile writes by renaming, since a running program may have the old library mapped.
func replaceFile(target string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	partial := fmt.Sprintf("%s.%d.partial", target, os.Getpid())
	defer os.Remove(partial)
	if err := os.WriteFile(partial, data, 0o666); err != nil {
		return err
	}
	return os.Rename(partial, target)
}
