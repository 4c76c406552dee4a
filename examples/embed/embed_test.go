//go:build cgo && linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model/serve"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var root = must(filepath.Abs("../.."))

func python3(t *testing.T, dir, script string, args ...string) []byte {
	must(os.Stat(script)) // So that Go's test cache sees a change.
	var messages strings.Builder
	cmd := exec.Command("python3", append([]string{must(filepath.Abs(script))}, args...)...)
	cmd.Dir, cmd.Stderr = dir, &messages
	output, err := cmd.Output()
	require.NoError(t, err, messages.String())
	return output
}

// prepare returns a folder with a tiny model or, under `make test-full`, with the real one.
func prepare(t *testing.T) (folder string, sentences []string) {
	sentences = []string{"a cat sat on the mat", "", "go", strings.Repeat("far too long ", 200)}
	if os.Getenv("NDBRIDGE_FULL") == "" {
		t.Setenv("PATH", filepath.Join(root, ".venv/bin")+":"+os.Getenv("PATH"))
		folder = t.TempDir()
		python3(t, "", "testdata/tiny.py", folder)
		return folder, sentences
	}
	t.Setenv("PATH", filepath.Join(root, "build/venv-full/bin")+":"+os.Getenv("PATH"))
	folder = filepath.Join(root, "build/embed")
	for _, engine := range engines {
		python3(t, "", "prepare.py", engine, folder)
	}
	return folder, append(sentences, "Déjà vu, 東京! It's 3.14 😀")
}

var engines = []string{"onnx", "aoti", "python"}

func post(t *testing.T, server *httptest.Server, body string) (status int, answer []byte) {
	response, err := server.Client().Post(server.URL+"/embed", "application/json", strings.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

func requireEmbeddings(t *testing.T, server *httptest.Server, sentences []string, want [][]float64) {
	status, answer := post(t, server, string(must(json.Marshal(sentences))))
	require.Equal(t, http.StatusOK, status, string(answer))
	var got [][]float64
	require.NoError(t, json.Unmarshal(answer, &got))
	require.Len(t, got, len(want))
	for i := range want {
		require.Len(t, got[i], len(want[i]))
		require.InDeltaSlice(t, want[i], got[i], 1e-4, sentences[i])
	}
}

// requireSameUnderLoad holds the answers of batches to those of calls that ran alone.
func requireSameUnderLoad(t *testing.T, e *embedder) {
	var want [32][]float32
	sentence := func(i int) []string { return []string{strings.Repeat("a cat ", 1+i%7+40*(i%8/7))} }
	for i := range want {
		want[i] = must(e.embed(t.Context(), sentence(i)))[0]
	}
	for e.model.Stats().Started < e.model.Stats().Runs+100 && !t.Failed() {
		var clients sync.WaitGroup
		for i := range want {
			clients.Go(func() {
				if got, err := e.embed(t.Context(), sentence(i)); assert.NoError(t, err) {
					assert.InDeltaSlice(t, want[i], got[0], 1e-4)
				}
			})
		}
		clients.Wait()
	}
}

func TestShutdownAnswersOpenRequests(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	listener, ended := must(net.Listen("tcp", "127.0.0.1:0")), make(chan error, 1)
	go func() {
		ended <- serveUntil(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			stop()
			time.Sleep(50 * time.Millisecond)
			assert.Empty(t, ended)
			w.WriteHeader(http.StatusAccepted)
		}))
	}()
	response := must(http.Get("http://" + listener.Addr().String()))
	defer response.Body.Close()
	require.Equal(t, http.StatusAccepted, response.StatusCode)
	require.NoError(t, <-ended)
}

// workers returns the ids of this process's children.
func workers() (ids []int) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/status")) {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			ids = append(ids, must(strconv.Atoi(filepath.Base(filepath.Dir(path)))))
		}
	}
	return ids
}

// residentBytes counts this process and its workers.
func residentBytes() (total int) {
	debug.FreeOSMemory()
	for _, id := range append(workers(), os.Getpid()) {
		pages := strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/statm", id)))))[1]
		total += must(strconv.Atoi(pages)) * os.Getpagesize()
	}
	return total
}

func TestService(t *testing.T) {
	folder, sentences := prepare(t)
	var want [][]float64
	require.NoError(t, json.Unmarshal(python3(t, folder, "testdata/reference.py", string(must(json.Marshal(sentences)))), &want))
	t.Setenv("OMP_NUM_THREADS", "1") // Spinning threads would make a busy machine crawl.

	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			ndtest.CheckLeaks(t)
			e, err := openEmbedder(t.Context(), engine, folder)
			require.NoError(t, err)
			defer e.model.Close()
			server := httptest.NewServer(newHandler(e))
			defer server.Close()

			requireEmbeddings(t, server, sentences, want)
			for i := range sentences {
				requireEmbeddings(t, server, sentences[i:i+1], want[i:i+1])
			}
			for _, body := range []string{"", "[]", `"a"`, `["a"] x`, "[" + strings.Repeat(`"a",`, maxSentences) + `"a"]`} {
				status, _ := post(t, server, body)
				require.Equal(t, http.StatusBadRequest, status)
			}
			status, _ := post(t, server, `["`+strings.Repeat("a", maxBytes)+`"]`)
			require.Equal(t, http.StatusRequestEntityTooLarge, status)
			requireSameUnderLoad(t, e)
			health := must(server.Client().Get(server.URL + "/healthz"))
			var stats serve.Stats
			require.NoError(t, errors.Join(json.NewDecoder(health.Body).Decode(&stats), health.Body.Close()))
			require.Greater(t, stats.Started, stats.Runs, "no calls were joined")
			if engine == "python" {
				require.NoError(t, syscall.Kill(workers()[0], syscall.SIGKILL))
				post(t, server, `["a"]`) // This one may meet the dying worker.
				requireEmbeddings(t, server, sentences, want)
			}

			var before int
			for i := range 11_000 {
				if i == 1000 {
					before = residentBytes()
				}
				status, _ := post(t, server, `["`+"a b c"[:i%5+1]+`"]`)
				require.Equal(t, http.StatusOK, status)
			}
			require.Less(t, residentBytes()-before, 4<<20)
		})
	}
}
