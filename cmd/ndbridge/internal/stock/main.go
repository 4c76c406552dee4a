// Command stock writes the glue that puts the packages under python/go into
// the stock library. Run it from the root of the repository:
//
//	go run ./cmd/ndbridge/internal/stock ./python/go/TOPIC...
//
// Each package gets cbridge/libndbridge/TOPIC_glue.go and
// python/ndbridge/_go/TOPIC.py, which are committed.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/emit"
)

func main() {
	if err := write(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func write(patterns []string) error {
	files, err := generate(patterns)
	for path, data := range files {
		if err := os.WriteFile(path, data, 0o666); err != nil {
			return err
		}
	}
	return err
}

// generate returns the glue by path.
func generate(patterns []string) (map[string][]byte, error) {
	packages, err := api.Load(nil, patterns)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, p := range packages {
		alone, topic := []*api.Package{p}, filepath.Base(p.Dir)
		if files["cbridge/libndbridge/"+topic+"_glue.go"], err = emit.Go(alone, ""); err != nil {
			return nil, err
		}
		files["python/ndbridge/_go/"+topic+".py"] = []byte(emit.Python(emit.Module{Package: p, Packages: alone}))
	}
	return files, nil
}
