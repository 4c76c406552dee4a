package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/emit"
)

const symbolizer = "github.com/ianlancetaylor/cgosymbolizer"

// compileMode returns the go command's build mode. The linker's is always c-shared.
//
// Both modes compile the same position-independent code. In c-shared, the go command also runs
// cgo and the C compiler again for every package, to get a header that is not needed, and that
// is two thirds of a rebuild. It refuses pie with the race detector.
func compileMode(goFlags string) string {
	if strings.Contains(goFlags, "-race") {
		return "c-shared"
	}
	return "pie"
}

// goFlags are the same for reading and for linking, so that each package is compiled once.
func (b *build) goFlags() []string {
	return slices.Concat(b.overlay.flags(), b.tagFlags(), []string{"-buildmode=" + compileMode(b.goEnv["GOFLAGS"]), "-trimpath"})
}

func (b *build) tagFlags() []string {
	if b.tags == "" {
		return nil
	}
	return []string{"-tags=" + b.tags}
}

// source returns the library's package main. Its C is in the cgo preamble, with
// the headers written out, since the go command takes no C file by name.
func (b *build) source(c emit.CCode) ([]byte, error) {
	var declarations strings.Builder
	for line := range strings.Lines(embedded("ndbridge.h") + embedded("private/call.h") + c.Header + c.Definitions) {
		declarations.WriteString("// " + line)
	}
	fmt.Fprintf(&declarations, "import \"C\"\n\nimport _ %q\n", module+"/cbridge")
	if b.symbolize {
		fmt.Fprintf(&declarations, "import _ %q\n", symbolizer)
	}
	source, err := emit.Go(b.packages, declarations.String()+"\nfunc main() {}\n")
	// The constraint keeps the file out of the package whose folder it shares.
	return append([]byte("//go:build ignore\n\n"), source...), err
}

// versionScript hides everything but ndb_*, the functions, and the entry by which ONNX Runtime calls
// a library that runs models. That is a pattern, since lld refuses a plain name that is not defined.
func versionScript(functions []string) []byte {
	script := []byte("{\n  global:\n    ndb_*;\n    RegisterCustomOp[s];\n")
	for _, name := range functions {
		script = fmt.Appendf(script, "    %q;\n", name)
	}
	return append(script, "  local: *;\n};\n"...)
}

// compile returns the shared library.
func (b *build) compile(c emit.CCode) ([]byte, error) {
	source, err := b.source(c)
	if err != nil {
		return nil, err
	}
	in := func(name string) string { return filepath.Join(b.overlay.work, name) }
	// From inside the user's module, the file can import internal and vendored packages.
	innermost := slices.MaxFunc(b.packages, func(p, q *api.Package) int {
		return strings.LastIndex(p.Path+"/", "/internal/") - strings.LastIndex(q.Path+"/", "/internal/")
	})
	mainFile := filepath.Join(innermost.Dir, "ndbridge_generated.go")
	if err := b.overlay.add(mainFile, source); err != nil {
		return nil, err
	}
	if err := os.WriteFile(in("exports.map"), versionScript(c.Functions), 0o600); err != nil {
		return nil, err
	}
	cFlags := fmt.Sprintf("-Wl,-soname,%s -Xlinker '--version-script=%s'", b.libraryName(), in("exports.map"))
	if b.target != nil {
		cFlags += " -Wl,-z,defs" // A function that the target's glibc lacks would otherwise fail only there.
	}
	linkFlags := fmt.Sprintf(`-ldflags=%s -buildmode=c-shared -extldflags "%s"`, b.linkFlags, cFlags)
	command := exec.Command("go", slices.Concat([]string{"build"}, b.goFlags(),
		[]string{linkFlags, "-o", in("library.so"), mainFile})...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=1"), os.Stderr
	if err := command.Run(); err != nil {
		if b.symbolize {
			return nil, fmt.Errorf("go build: %w (-symbolize needs: go get %s)", err, symbolizer)
		}
		return nil, fmt.Errorf("go build: %w", err)
	}
	return os.ReadFile(in("library.so"))
}
