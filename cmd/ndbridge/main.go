// Command ndbridge builds Go packages into a shared library, a C header and a
// Python wheel.
//
//	ndbridge init hello
//	go tool ndbridge build -o dist ./vision
//
// It exports what is marked //ndbridge:export. See docs/functions.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/wheel"
)

const usage = `usage: ndbridge build [flags] [packages]
       ndbridge init [folder]
       ndbridge link [-o file] [-tags tags] packages

build makes the functions and types marked //ndbridge:export into a shared library,
a C header and a Python wheel. The default package is the current folder.

init writes a Go and Python project that pip can install. It takes ndbridge from the
clone named by $NDBRIDGE, or else from the one that this command came from.

link writes a Go file, by default ndbridge_operators.go, through which a program
can run ONNX models that call the packages' operators.

`

func main() {
	var b build
	flags := b.flags()
	command, arguments := "", os.Args[1:]
	if len(arguments) > 0 {
		command, arguments = arguments[0], arguments[1:]
	}
	var err error
	switch command {
	case "build", "modules":
		if runtime.GOOS != "linux" {
			fmt.Fprintf(os.Stderr, "ndbridge build works only on Linux, and this system is %s.\n", runtime.GOOS)
			os.Exit(1)
		}
		if command == "modules" {
			b.addModuleFlags(flags)
		}
		b.patterns = parse(flags, arguments)
		err = b.run()
	case "link":
		err = link(arguments)
	case "init":
		none := flag.NewFlagSet("ndbridge init", flag.ExitOnError)
		none.Usage = flags.Usage
		err = initProject(parse(none, arguments))
	default:
		flags.Usage()
		if len(arguments) > 0 || strings.TrimLeft(command, "-") != "help" && command != "-h" {
			os.Exit(2)
		}
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nndbridge: %s failed\n", err, strings.Replace(command, "modules", "build", 1))
		os.Exit(1)
	}
}

func (b *build) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("ndbridge build", flag.ExitOnError)
	flags.StringVar(&b.folder, "o", "dist", "the `folder` to write to")
	flags.StringVar(&b.name, "name", "", "the `name` of the library, header and wheel (default: the first package's)")
	flags.StringVar(&b.version, "version", "0.1.0", "the wheel's `version`")
	flags.StringVar(&b.tags, "tags", "", "Go build `tags`, separated by commas")
	flags.StringVar(&b.linkFlags, "ldflags", "", "`flags` for the Go linker, such as -s or -X")
	flags.BoolVar(&b.symbolize, "symbolize", false, "show C frames in a crash; the module must require "+symbolizer)
	flags.Func("platform", "cross-build with zig for the `tag` manylinux_2_17_x86_64 or manylinux_2_17_aarch64", func(tag string) (err error) {
		b.target, err = wheel.ParseTarget(tag)
		return err
	})
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	return flags
}

// parse returns the arguments that are not flags. Flags may follow them too.
func parse(flags *flag.FlagSet, arguments []string) (others []string) {
	for len(arguments) > 0 {
		_ = flags.Parse(arguments) // It exits on an error.
		if arguments = flags.Args(); len(arguments) > 0 {
			others, arguments = append(others, arguments[0]), arguments[1:]
		}
	}
	return others
}
