package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// compileKernels makes NAME.fatbin from NAME.cu, in each package of the main modules that has the
// second and embeds the first. It returns the files that it has compiled.
func (b *build) compileKernels() (sources []string, err error) {
	listing, err := goOutput(slices.Concat([]string{"list", "-e", "-deps", "-json=Dir,EmbedPatterns,Module"}, b.goFlags(), []string{"--"}, b.patterns)...)
	if err != nil {
		return nil, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p struct {
			Dir           string
			EmbedPatterns []string
			Module        struct{ Main bool }
		}
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		if !p.Module.Main {
			continue
		}
		for _, source := range embeddedKernels(p.Dir, p.EmbedPatterns) {
			if err := b.compileKernel(source); err != nil {
				return nil, fmt.Errorf("compile %s: %w", source, err)
			}
			sources = slices.Concat(sources, []string{source}, includedFiles(p.Dir, []string{source}, nil))
		}
	}
	return sources, nil
}

func fatbinOf(source string) string { return strings.TrimSuffix(source, ".cu") + ".fatbin" }

// embeddedKernels lists the CUDA sources in a folder whose fatbins match a pattern of go:embed.
func embeddedKernels(folder string, patterns []string) (sources []string) {
	entries, _ := os.ReadDir(folder) // The compiler reports a failure better.
	for _, entry := range entries {
		embeds := func(pattern string) bool {
			matches, _ := path.Match(pattern, fatbinOf(entry.Name())) // Likewise.
			return matches
		}
		if filepath.Ext(entry.Name()) == ".cu" && slices.ContainsFunc(patterns, embeds) {
			sources = append(sources, filepath.Join(folder, entry.Name()))
		}
	}
	return sources
}

// compileKernel gives machine code for each major architecture, and PTX for later ones.
func (b *build) compileKernel(source string) error {
	nvcc, err := findNVCC()
	if err != nil {
		return err
	}
	output := filepath.Join(b.overlay.work, "kernel.fatbin")
	arguments := []string{"-fatbin", "--threads=0", "-o", output, "./" + filepath.Base(source)}
	if flags := os.Getenv("NVCC_PREPEND_FLAGS") + os.Getenv("NVCC_APPEND_FLAGS"); !strings.Contains(flags, "arch") {
		arguments = append(arguments, "-arch=all-major")
	}
	command := exec.Command(nvcc, arguments...)
	command.Dir = filepath.Dir(source)
	messages, err := command.CombinedOutput()
	if bytes.Contains(messages, []byte("Unsupported .version")) {
		messages = append(messages, "The packages nvidia-nvvm and nvidia-cuda-nvcc must have the same version."...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", nvcc, err, bytes.TrimSpace(messages))
	}
	fmt.Fprintf(os.Stderr, "%s", messages)
	image, err := os.ReadFile(output)
	if old, _ := os.ReadFile(fatbinOf(source)); err != nil || bytes.Equal(old, image) {
		return err
	}
	return replaceFile(fatbinOf(source), image)
}

// findNVCC looks where CMake does, and in NVIDIA's pip package in any environment that is at hand.
func findNVCC() (string, error) {
	if named := os.Getenv("CUDACXX"); named != "" {
		return exec.LookPath(named)
	}
	for _, bin := range append(filepath.SplitList(os.Getenv("PATH")), ".venv/bin") {
		prefix := filepath.Dir(filepath.Clean(bin))
		found, _ := fs.Glob(os.DirFS(prefix), "lib/python*/site-packages/nvidia/cu*/bin/nvcc") // The pattern is well formed.
		if len(found) > 0 {
			return filepath.Abs(filepath.Join(prefix, found[len(found)-1]))
		}
	}
	if onPath, err := exec.LookPath("nvcc"); err == nil {
		return onPath, nil
	}
	return "", errors.New("found no nvcc: run pip install nvidia-cuda-nvcc, or name one in CUDACXX")
}
