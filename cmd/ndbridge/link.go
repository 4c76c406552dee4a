package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	gobuild "go/build"
	"os"
	"path/filepath"
	"slices"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/emit"
)

// link writes a Go file through which a program can run ONNX models that call the packages' operators.
func link(arguments []string) error {
	flags := flag.NewFlagSet("ndbridge link", flag.ExitOnError)
	path := flags.String("o", "ndbridge_operators.go", "the `file` to write, in a package of the program")
	tags := flags.String("tags", "", "Go build `tags`, separated by commas")
	patterns := parse(flags, arguments)
	if len(patterns) == 0 {
		return errors.New("name the packages that hold the operators, as in: ndbridge link ./layers")
	}
	packages, err := api.Load([]string{"-tags=" + *tags}, patterns)
	if err != nil {
		return err
	}
	folder, err := filepath.Abs(filepath.Dir(*path))
	if err != nil {
		return err
	}
	operators := 0
	for _, p := range packages {
		if sameFolder(p.Dir, folder) {
			return fmt.Errorf("the file imports %s, so it cannot lie there: run this in the program's folder, or pass -o", p.Path)
		}
		p.Classes, p.Functions = nil, slices.DeleteFunc(p.Functions, func(f *api.Function) bool { return !f.IsOperator })
		for _, f := range p.Functions {
			f.Backward = nil // A model that is served takes no gradient.
			operators++
		}
	}
	if operators == 0 {
		return fmt.Errorf("%q hold no operator: declare a function's results after ->", patterns)
	}
	source, err := emit.Go(packages, "")
	if err != nil {
		return err
	}
	source = bytes.Replace(source, []byte("ndbridge build"), []byte("ndbridge link"), 1)
	if neighbours, _ := gobuild.ImportDir(folder, 0); neighbours.Name != "" { // An empty folder is to hold a program.
		source = bytes.Replace(source, []byte("package main"), []byte("package "+neighbours.Name), 1)
	}
	return replaceFile(*path, source)
}

func sameFolder(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}
