//go:build cgo && linux

package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

var prompts = []string{"The best way to learn", "A", "Déjà vu:  it's 3.14 in 東京\n"}

// reference returns a folder with a tiny model or, under `make test-full`, with distilgpt2.
// It also returns the tokens that Python makes of each prompt.
func reference(t *testing.T) (folder string, texts [][]int64) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	size, environment, folder := "tiny", ".venv", t.TempDir()
	if os.Getenv("NDBRIDGE_FULL") != "" {
		size, environment, folder = "real", "build/venv-full", filepath.Join(root, "build/generate")
	}
	t.Setenv("PATH", filepath.Join(root, environment, "bin")+":"+os.Getenv("PATH"))
	t.Setenv("PYTHONPATH", filepath.Join(root, "python"))
	t.Setenv("ORT_DISABLE_TELEMETRY", "1")
	for _, script := range []string{"gpt2.py", "testdata/reference.py"} {
		require.FileExists(t, script) // So that Go's test cache sees a change.
	}
	var messages strings.Builder
	command := exec.Command("python3", append([]string{"testdata/reference.py", size, folder}, prompts...)...)
	command.Stderr = &messages
	output, err := command.Output()
	require.NoError(t, err, messages.String())
	require.NoError(t, json.Unmarshal(output, &texts))
	return folder, texts
}

// watched counts the runs whose cache is the very buffer that the run before returned.
type watched struct {
	model.Model
	last    uint64
	fedBack int
}

func (w *watched) Run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	if inputs["cache"].BufferID() == w.last {
		w.fedBack++
	}
	outputs, err := w.Model.Run(ctx, inputs)
	if err == nil {
		w.last = outputs["next_cache"].BufferID()
	}
	return outputs, err
}

func TestItMatchesPythonTokenForToken(t *testing.T) {
	folder, want := reference(t)
	ndtest.CheckLeaks(t)
	g, err := openGenerator(folder)
	require.NoError(t, err)
	defer g.model.Close()
	w := &watched{Model: g.model}
	g.model = w

	for i, prompt := range prompts {
		ids := g.encode(prompt)
		w.fedBack = len(ids)
		for id, err := range g.generate(t.Context(), ids, 24) {
			require.NoError(t, err)
			ids = append(ids, id)
		}
		require.Equal(t, want[i], ids)
		require.GreaterOrEqual(t, w.fedBack, len(ids)-1)
	}

	for _, err := range g.generate(t.Context(), []int64{1}, 24) {
		require.NoError(t, err)
		break // Leaving early frees the cache too.
	}
	var failures []error
	for _, prompt := range [][]int64{nil, make([]int64, g.Positions), {1 << 40}} {
		for _, err := range g.generate(t.Context(), prompt, 24) {
			failures = append(failures, err)
		}
	}
	require.Len(t, failures, 3)
	require.NotContains(t, failures, nil)
}
