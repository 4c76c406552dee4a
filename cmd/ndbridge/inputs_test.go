package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLinkedFiles(t *testing.T) {
	got := linkedFiles([]string{"-L", "/a b", "-O2", "-lm", "/c/libd.a"})
	require.ElementsMatch(t, []string{"/a b/libm.a", "/a b/libm.so", "/c/libd.a"}, got)
}

func TestIncludedFiles(t *testing.T) {
	root := t.TempDir()
	in := func(name string) string { return filepath.Join(root, name) }
	for name, text := range map[string]string{
		"p/a.go":          "// #include \"own.h\"\n/*\n#include <stdio.h>\n  # include <far.h>\n*/",
		"p/own.h":         `#include "sub/impl.c"`,
		"p/sub/impl.c":    "#include \"table.inc\"\n#include \"../own.h\"",
		"p/sub/table.inc": "",
		"c lib/far.h":     "#include \"far.h\"\n#include \"../up.h\"",
		"c lib/unused.h":  "",
		"up.h":            "",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(in(name)), 0o777))
		require.NoError(t, os.WriteFile(in(name), []byte(text), 0o666))
	}
	got := includedFiles(in("p"), []string{in("p/a.go"), in("p/own.h")}, []string{"-O2", "-I", "../c lib"})
	require.ElementsMatch(t, []string{in("p/sub/impl.c"), in("p/sub/table.inc"), in("c lib/far.h"), in("up.h")}, got)
}
