package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// listedPackage is what "go list" says of a package.
type listedPackage struct {
	ImportPath, Name, Dir, Export string
	GoFiles, CgoFiles             []string
}

// sourcePackage is a package that is being read.
type sourcePackage struct {
	*Package
	types        *types.Package
	declarations []*declaration
}

func (s *sourcePackage) declaration(name string) *declaration {
	if i := slices.IndexFunc(s.declarations, func(d *declaration) bool { return d.name == name }); i >= 0 {
		return s.declarations[i]
	}
	return nil
}

type loader struct {
	modules  map[string]string
	files    *token.FileSet
	sources  []*sourcePackage
	classes  []*Class
	structs  []*Type
	problems []error
}

// Load reads the packages that the patterns match, in the order given. It runs
// "go list" with goFlags. Its error lists every problem, each with file and line.
//
// Types come from the compiler's own output, which the build needs anyway, through
// the standard library's importer, which always matches the compiler.
func Load(goFlags, patterns []string) ([]*Package, error) { return LoadAs(nil, goFlags, patterns) }

// LoadAs is [Load] with the Python names of packages, by import path. The others keep their Go names.
func LoadAs(modules map[string]string, goFlags, patterns []string) ([]*Package, error) {
	all, err := goList(slices.Concat([]string{"-export", "-deps"}, goFlags), patterns)
	if err != nil {
		return nil, err
	}
	// -deps puts dependencies first, which loses the order of the patterns.
	named, err := goList(goFlags, patterns)
	if err != nil {
		return nil, err
	}
	l := &loader{modules: modules, files: token.NewFileSet()}
	compiled := importer.ForCompiler(l.files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(all[slices.IndexFunc(all, func(p listedPackage) bool { return p.ImportPath == path })].Export)
	})
	for _, p := range named {
		if err := l.parse(p, compiled); err != nil {
			return nil, err
		}
	}
	packages := l.read()
	if len(l.problems) == 0 && len(packages) == 0 {
		return nil, fmt.Errorf("nothing to export in %s: write %s above a function", strings.Join(patterns, " "), exportDirective)
	}
	return packages, errors.Join(l.problems...)
}

func goList(flags, patterns []string) ([]listedPackage, error) {
	command := exec.Command("go", slices.Concat([]string{"list", "-json=ImportPath,Name,Dir,Export,GoFiles,CgoFiles"}, flags, []string{"--"}, patterns)...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=1"), os.Stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	var packages []listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listedPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		packages = append(packages, p)
	}
	return packages, nil
}

func (l *loader) parse(p listedPackage, compiled types.Importer) error {
	s := &sourcePackage{Package: &Package{Name: p.Name, Path: p.ImportPath, Dir: p.Dir, Module: cmp.Or(l.modules[p.ImportPath], p.Name)}}
	for _, name := range slices.Concat(p.GoFiles, p.CgoFiles) {
		file, err := parser.ParseFile(l.files, filepath.Join(p.Dir, name), nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		s.Doc = strings.TrimSpace(s.Doc + "\n\n" + file.Doc.Text())
		s.declarations = append(s.declarations, l.declarations(file)...)
	}
	first := slices.IndexFunc(s.declarations, func(d *declaration) bool { return d.exported || d.isBackward || d.isGPUBody })
	if first < 0 {
		return nil
	}
	if err := l.checkPackageName(p, s.Module); err != nil {
		l.report(s.declarations[first].position, err)
		return nil
	}
	var err error
	s.types, err = compiled.Import(p.ImportPath)
	l.sources = append(l.sources, s)
	return err
}

func (l *loader) checkPackageName(p listedPackage, module string) error {
	switch {
	case p.Name == "main":
		return errors.New("package main cannot be imported: move the exported code to another package")
	case p.ImportPath == "command-line-arguments":
		return errors.New("got a list of files: name their folder instead, as in ./vision")
	case p.Name == "ndbridge" || p.Name == "ndb" || slices.Contains(pythonKeywords, p.Name):
		return fmt.Errorf("the name %s is reserved in Python or C: rename the package", p.Name)
	case slices.Contains(pythonModules, module):
		return fmt.Errorf("import %s would find the module in Python's standard library: rename the package", module)
	case slices.ContainsFunc(l.sources, func(s *sourcePackage) bool { return s.Name == p.Name }):
		return fmt.Errorf("two packages are named %s, and Python has one module of a name: rename one", p.Name)
	case slices.ContainsFunc(l.sources, func(s *sourcePackage) bool { return s.Module == module }):
		return fmt.Errorf("two packages would be the Python module %s: give one another name", module)
	}
	return nil
}

func (l *loader) report(at token.Position, err error) {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, at.Filename); err == nil && filepath.IsLocal(relative) {
			at.Filename = relative
		}
	}
	l.problems = append(l.problems, fmt.Errorf("%v: %w", at, err))
}

func (l *loader) sourceOf(p *types.Package) *sourcePackage {
	for _, s := range l.sources {
		if s.types == p {
			return s
		}
	}
	return nil
}

// read describes everything that the directives reach.
func (l *loader) read() []*Package {
	var packages []*Package
	for _, s := range l.sources {
		packages = append(packages, s.Package)
		for _, d := range s.declarations {
			if !d.exported {
				continue
			}
			if err := l.readDeclaration(s, d); err != nil {
				l.report(d.position, fmt.Errorf("%s: %w", d.name, err))
			}
		}
	}
	// Methods and constructors may bring in more classes.
	for read, chosen := 0, 0; chosen < len(l.classes); chosen++ {
		for ; read < len(l.classes); read++ {
			l.readMethods(l.classes[read])
		}
		l.chooseConstructor(l.classes[chosen])
	}
	for _, s := range l.sources {
		l.checkDistinct(s.Functions)
		l.readBackwards(s)
		l.readGPUBodies(s)
		l.finishOperators(s)
	}
	for _, c := range l.classes {
		c.readState()
		l.readProperties(c)
	}
	for _, s := range l.sources {
		l.readConstants(s)
	}
	return packages
}

func (l *loader) readDeclaration(s *sourcePackage, d *declaration) error {
	name, method, isMethod := strings.Cut(d.name, ".")
	if !token.IsExported(name) || isMethod && !token.IsExported(method) {
		return errors.New("only exported names can be reached: start the name with a capital")
	}
	switch object := s.types.Scope().Lookup(name).(type) {
	case *types.Func:
		return l.addFunction(s, object, d)
	case *types.TypeName:
		named, ok := object.Type().(*types.Named)
		if !ok || named.TypeParams().Len() > 0 || types.IsInterface(named) {
			return errors.New("an alias, an interface or a generic type cannot be a class: wrap it in a struct")
		}
		switch c, settings := l.classOf(s, named), strings.TrimSpace(d.settings); {
		case isMethod:
		case settings == "immutable":
			c.Immutable = true
		case settings != "":
			return errors.New("a type takes no patterns or defaults, only the word immutable: write them in a directive above the method")
		}
	case *types.Const:
		if strings.TrimSpace(d.settings) != "" {
			return errors.New("a constant takes no patterns or defaults: remove them")
		}
	}
	return nil
}

func (l *loader) addFunction(s *sourcePackage, object *types.Func, d *declaration) error {
	f, err := l.function(s.Package, nil, object, d)
	if err == nil {
		s.Functions = append(s.Functions, f)
	}
	return err
}

// checkDistinct refuses Go names that become one name in snake case.
func (l *loader) checkDistinct(functions []*Function) {
	for i, f := range functions {
		if j := slices.IndexFunc(functions[:i], func(g *Function) bool { return g.Name == f.Name }); j >= 0 {
			l.report(f.Position, sameName(functions[j].GoName, f.GoName, f.Name))
		}
	}
}
