package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const module = "github.com/ndbridge/ndbridge"

var versionMacro = regexp.MustCompile(`#define NDB_VERSION "(.*)"`)

// releaseOf returns the version in the text of an ndbridge.h.
func releaseOf(header string) string {
	if match := versionMacro.FindStringSubmatch(header); match != nil {
		return match[1]
	}
	return ""
}

func ownRelease() string { return releaseOf(embedded("ndbridge.h")) }

// requiredRelease returns the version of ndbridge that the user's module has.
func requiredRelease() (string, error) {
	list := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", module+"/include")
	list.Stderr = os.Stderr
	folder, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("go list: %w (build in a module whose go.mod requires %s, and run go mod tidy)", err, module)
	}
	header, err := os.ReadFile(filepath.Join(strings.TrimSuffix(string(folder), "\n"), "ndbridge.h"))
	return releaseOf(string(header)), err
}

// runRequiredRelease gives the arguments to the command of the release that the
// user's module has. Generated code compiles only with the release that wrote it,
// and an installed command, unlike one that "go tool" runs, may be of another.
func runRequiredRelease(arguments []string) error {
	command := exec.Command("go", append([]string{"run", module + "/cmd/ndbridge"}, arguments...)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}
