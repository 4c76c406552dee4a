package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model/serve"
)

// The limits of one request.
const (
	maxBytes     = 1 << 20
	maxSentences = 256
	timeLimit    = time.Minute
)

func newHandler(e *embedder) http.Handler {
	mux := http.NewServeMux()
	// It answers a JSON list of sentences with a list of their embeddings.
	mux.HandleFunc("POST /embed", func(w http.ResponseWriter, r *http.Request) {
		sentences, err := readSentences(http.MaxBytesReader(w, r.Body, maxBytes))
		if err != nil {
			http.Error(w, err.Error(), statusOf(err, http.StatusBadRequest))
			return
		}
		answer(w, r, func(ctx context.Context) (any, error) { return e.embed(ctx, sentences) })
	})
	// It runs the model, and gives the statistics if that works.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, func(ctx context.Context) (any, error) {
			_, err := e.embed(ctx, []string{""})
			return e.model.Stats(), err
		})
	})
	return mux
}

// answer does the work, which ends if the client hangs up.
func answer(w http.ResponseWriter, r *http.Request, work func(context.Context) (any, error)) {
	ctx, cancel := context.WithTimeout(r.Context(), timeLimit)
	defer cancel()
	result, err := work(ctx)
	if err != nil {
		http.Error(w, err.Error(), statusOf(err, http.StatusInternalServerError))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result) // The client may have gone.
}

func statusOf(err error, otherwise int) int {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	if errors.Is(err, serve.ErrBusy) || errors.Is(err, context.DeadlineExceeded) {
		return http.StatusServiceUnavailable
	}
	return otherwise
}

func readSentences(body io.Reader) (sentences []string, err error) {
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &sentences)
	}
	if err != nil {
		return nil, fmt.Errorf("want a JSON list of sentences, of at most %d bytes: %w", maxBytes, err)
	}
	if len(sentences) == 0 || len(sentences) > maxSentences {
		return nil, fmt.Errorf("want 1 to %d sentences, got %d", maxSentences, len(sentences))
	}
	return sentences, nil
}
