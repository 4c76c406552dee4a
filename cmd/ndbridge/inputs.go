package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/record"
)

// goOutput runs the go command with cgo, and returns what it prints.
func goOutput(arguments ...string) ([]byte, error) {
	command := exec.Command("go", arguments...)
	command.Env = append(os.Environ(), "CGO_ENABLED=1")
	output, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New(string(bytes.TrimSpace(failure.Stderr)))
	}
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", arguments[0], err)
	}
	return output, nil
}

// readGoEnv returns the settings of the go command.
func readGoEnv() (env map[string]string, err error) {
	settings, err := goOutput("env", "-json")
	if err == nil {
		err = json.Unmarshal(settings, &env)
	}
	return env, err
}

// buildVariables returns the variables of the environment that can change a library.
func buildVariables() map[string]string {
	variables := map[string]string{}
	for name := range strings.FieldsSeq(`GOROOT GOTOOLCHAIN GOENV GOWORK GOFLAGS GOEXPERIMENT GOFIPS140 GOOS GOARCH GOAMD64 GOARM64
		CC CXX FC PKG_CONFIG CGO_CFLAGS CGO_CPPFLAGS CGO_CXXFLAGS CGO_FFLAGS CGO_LDFLAGS CUDACXX NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS`) {
		variables[name] = os.Getenv(name)
	}
	return variables
}

// setting is a digest of what decides the result, other than the files that inputs lists.
func (b *build) setting(variables map[string]string) (string, error) {
	facts, err := goOutput("env", "GOVERSION", "GOROOT", "GOMOD", "GOWORK", "GOENV")
	if err != nil {
		return "", err
	}
	if strings.Contains(strings.Join(b.patterns, " "), "...") {
		matches, _ := goOutput(slices.Concat([]string{"list", "-e", "-find"}, b.tagFlags(), []string{"--"}, b.patterns)...)
		facts = append(facts, matches...) // The build reports a failure better.
	}
	self, err := os.Executable()
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(facts, "%q %q %s", os.Args[1:], variables, record.Digest(self)))), err
}

// recordFile is in the user's cache for "ndbridge build", whose output folder holds only results.
func (b *build) recordFile() string {
	if b.modules != nil {
		return filepath.Join(b.folder, "record.json")
	}
	cache, noCache := os.UserCacheDir()
	here, noFolder := os.Getwd()
	if noCache != nil || noFolder != nil {
		return ""
	}
	return filepath.Join(cache, "ndbridge", "builds", fmt.Sprintf("%x.json", sha256.Sum256(fmt.Appendf(nil, "%q %q", here, os.Args[1:]))))
}

// remember saves a record, and removes month-old ones. A failure only makes the next build slower.
func (b *build) remember(r record.Record) {
	file := b.recordFile()
	data, err := json.Marshal(r)
	if file == "" || err != nil || replaceFile(file, data) != nil || b.modules != nil {
		return
	}
	others, _ := os.ReadDir(filepath.Dir(file))
	for _, other := range others {
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > 30*24*time.Hour {
			os.Remove(filepath.Join(filepath.Dir(file), other.Name()))
		}
	}
}

// dependency is what "go list" says of a package in the library.
type dependency struct {
	Dir                                             string
	Standard                                        bool
	CgoFiles, SFiles, EmbedFiles                    []string
	CgoCFLAGS, CgoCPPFLAGS, CgoCXXFLAGS, CgoLDFLAGS []string
	Module                                          struct {
		Main             bool
		Path, Dir, GoMod string
	}
}

// inputs lists the files and folders that the library is built from, or would be if they existed.
// It adds a [headerStamp] to each package that needs one.
func (b *build) inputs() ([]string, error) {
	env := b.goEnv
	paths := linkedFiles(strings.Fields(env["CGO_LDFLAGS"]))
	paths = append(paths, filepath.Join(env["GOROOT"], "VERSION"), filepath.Join(env["GOROOT"], "go.env"))
	if file := env["GOENV"]; filepath.IsAbs(file) { // What "go env -w" writes.
		paths = append(paths, file)
	}
	if workspace := env["GOWORK"]; filepath.IsAbs(workspace) {
		paths = append(paths, workspace, workspace+".sum", filepath.Join(filepath.Dir(workspace), "vendor/modules.txt"))
	}
	const fields = "-json=Dir,Standard,CgoFiles,SFiles,EmbedFiles,CgoCFLAGS,CgoCPPFLAGS,CgoCXXFLAGS,CgoLDFLAGS,Module"
	listing, err := goOutput(slices.Concat([]string{"list", "-e", "-deps", fields}, b.goFlags(),
		[]string{"--", module + "/cbridge", module + "/cbridge/call", module + "/cmd/ndbridge"}, b.patterns)...)
	if err != nil {
		return nil, err
	}
	cFlags := strings.Fields(env["CGO_CPPFLAGS"] + " " + env["CGO_CFLAGS"] + " " + env["CGO_CXXFLAGS"])
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p dependency
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		paths = append(paths, linkedFiles(p.CgoLDFLAGS)...)
		if p.Standard || p.Dir == "" || strings.HasPrefix(p.Dir, env["GOMODCACHE"]+string(filepath.Separator)) {
			continue
		}
		sources := p.sources()
		headers := p.headers(sources, cFlags)
		if len(headers) > 0 {
			if err := b.overlay.add(filepath.Join(p.Dir, "ndbridge_generated.h"), headerStamp(headers)); err != nil {
				return nil, err
			}
		}
		paths = slices.Concat(paths, sources, headers, p.otherInputs())
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

var sourceExtensions = strings.Fields(".go .c .cc .cpp .cxx .m .h .hh .hpp .hxx .f .F .for .f90 .s .S .sx .swig .swigcxx .syso .pgo")

// sources includes the files that a build constraint leaves out, since an edit may bring them in.
func (p *dependency) sources() (paths []string) {
	entries, _ := os.ReadDir(p.Dir) // If it has gone, its digest says so.
	for _, entry := range entries {
		if name := entry.Name(); slices.Contains(sourceExtensions, filepath.Ext(name)) && !strings.HasSuffix(name, "_test.go") {
			paths = append(paths, filepath.Join(p.Dir, name))
		}
	}
	return paths
}

// headers lists the other files that the sources include. Ours are embedded, so Go knows of them.
func (p *dependency) headers(sources, cFlags []string) []string {
	if len(p.CgoFiles)+len(p.SFiles) == 0 || p.Module.Path == module {
		return nil
	}
	return includedFiles(p.Dir, sources, slices.Concat(p.CgoCPPFLAGS, p.CgoCFLAGS, p.CgoCXXFLAGS, cFlags))
}

// otherInputs lists the package's folder, what it embeds, and the files of its module.
func (p *dependency) otherInputs() []string {
	paths := []string{p.Dir}
	for _, name := range p.EmbedFiles {
		for ; name != "."; name = filepath.Dir(name) {
			paths = append(paths, filepath.Join(p.Dir, name))
		}
	}
	if p.Module.GoMod != "" {
		paths = append(paths, p.Module.GoMod)
	}
	if p.Module.Main {
		paths = append(paths, filepath.Join(p.Module.Dir, "go.sum"), filepath.Join(p.Module.Dir, "vendor/modules.txt"))
	}
	return paths
}

// linkedFiles lists the C libraries that linker flags name by path, or by -L and -l.
func linkedFiles(flags []string) (paths []string) {
	for _, flag := range flags {
		if filepath.IsAbs(flag) && filepath.Ext(flag) != "" {
			paths = append(paths, flag)
		}
	}
	for _, folder := range flagValues(flags, "-L") {
		for _, name := range flagValues(flags, "-l") {
			library := filepath.Join(folder, "lib"+name)
			paths = append(paths, library+".a", library+".so")
		}
	}
	return paths
}
