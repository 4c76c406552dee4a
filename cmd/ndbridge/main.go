// Command ndbridge builds Go packages into a shared library, a C header and a
// Python wheel.
//
//	go tool ndbridge build -o dist ./vision
//
// It exports what is marked //ndbridge:export. See docs/functions.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

const usage = `usage: ndbridge build [flags] [packages]

Builds the functions and types marked //ndbridge:export into a shared library,
a C header and a Python wheel. The default package is the current folder.

`

func main() {
	var b build
	flags := flag.NewFlagSet("ndbridge build", flag.ExitOnError)
	flags.StringVar(&b.folder, "o", "dist", "the `folder` to write to")
	flags.StringVar(&b.name, "name", "", "the `name` of the library, header and wheel (default: the first package's)")
	flags.StringVar(&b.version, "version", "0.1.0", "the wheel's `version`")
	flags.StringVar(&b.tags, "tags", "", "Go build `tags`, separated by commas")
	flags.StringVar(&b.linkFlags, "ldflags", "", "`flags` for the Go linker, such as -s or -X")
	flags.BoolVar(&b.symbolize, "symbolize", false, "show C frames in a crash; the module must require "+symbolizer)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	if len(os.Args) < 2 || os.Args[1] != "build" {
		flags.Usage()
		if len(os.Args) == 2 && (strings.TrimLeft(os.Args[1], "-") == "help" || os.Args[1] == "-h") {
			return
		}
		os.Exit(2)
	}
	// Flags may follow packages too.
	for rest := os.Args[2:]; len(rest) > 0; {
		_ = flags.Parse(rest) // It exits on an error.
		if rest = flags.Args(); len(rest) > 0 {
			b.patterns, rest = append(b.patterns, rest[0]), rest[1:]
		}
	}
	release, err := requiredRelease()
	switch {
	case err != nil:
	case release == ownRelease():
		err = b.run()
	default:
		err = runRequiredRelease(os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, errors.Join(err, errors.New("ndbridge: build failed")))
		os.Exit(1)
	}
}
