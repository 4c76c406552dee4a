package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/emit"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/wheel"
	"github.com/ndbridge/ndbridge/include"
)

// build is one run of "ndbridge build".
type build struct {
	folder, name, version string
	tags, linkFlags       string
	symbolize             bool
	patterns              []string

	packages []*api.Package
}

func (b *build) run() (err error) {
	if len(b.patterns) == 0 {
		b.patterns = []string{"."}
	}
	if b.packages, err = api.Load(b.goFlags(), b.patterns); err != nil {
		return err
	}
	b.name = cmp.Or(b.name, b.packages[0].Name)
	if err := b.checkFlags(); err != nil {
		return err
	}
	c, err := emit.C(b.name, b.packages)
	if err != nil {
		return err
	}
	library, err := b.compile(c)
	if err != nil {
		return err
	}
	w, err := b.wheel(library)
	if err != nil {
		return err
	}
	archive, err := w.Bytes()
	if err != nil {
		return err
	}
	files := []wheel.File{{Path: b.libraryName(), Data: library}, {Path: b.name + ".h", Data: []byte(c.Header)}}
	public, _ := fs.Glob(include.Headers, "*.h*") // The pattern is well formed.
	for _, name := range public {
		files = append(files, wheel.File{Path: name, Data: []byte(embedded(name))})
	}
	return b.install(append(files, wheel.File{Path: w.FileName(), Data: archive}))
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

// wheel has a Python package for each Go package. The first holds the library.
func (b *build) wheel(library []byte) (*wheel.Wheel, error) {
	platform, err := wheel.Platform(library)
	if err != nil {
		return nil, err
	}
	first := b.packages[0]
	w := &wheel.Wheel{
		Name: b.name, Version: b.version, Platform: platform, Description: first.Doc,
		Requires: "ndbridge>=" + ownRelease(),
		Files:    []wheel.File{{Path: path.Join(first.Name, b.libraryName()), Data: library}},
	}
	for _, p := range b.packages {
		module := emit.Module{Package: p, Packages: b.packages, Library: path.Join("..", first.Name, b.libraryName())}
		stub := module
		stub.Stub = true
		w.Files = append(w.Files,
			wheel.File{Path: p.Name + "/__init__.py", Data: []byte(emit.Python(module))},
			wheel.File{Path: p.Name + "/__init__.pyi", Data: []byte(emit.Python(stub))},
			wheel.File{Path: p.Name + "/py.typed"})
	}
	return w, nil
}

// install writes each file by renaming, since a running program may have the
// old library mapped.
func (b *build) install(files []wheel.File) error {
	if err := os.MkdirAll(b.folder, 0o777); err != nil {
		return err
	}
	for _, file := range files {
		target := filepath.Join(b.folder, file.Path)
		partial := fmt.Sprintf("%s.%d.partial", target, os.Getpid())
		err := os.WriteFile(partial, file.Data, 0o666)
		if err == nil {
			err = os.Rename(partial, target)
		}
		if err != nil {
			os.Remove(partial)
			return err
		}
		fmt.Println(target)
	}
	return nil
}
