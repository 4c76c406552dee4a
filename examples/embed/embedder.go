package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/contrib/model/python"
	"github.com/ndbridge/ndbridge/contrib/model/serve"
	"github.com/ndbridge/ndbridge/examples/text"
	"github.com/ndbridge/ndbridge/ndarray"
)

// maxTokens is where the model's authors cut a sentence off.
const maxTokens = 256

// maxRows is the most sentences that waiting requests are joined to.
const maxRows = 32

// embedder is safe for concurrent use, as both its parts are.
type embedder struct {
	tokenizer *text.Tokenizer
	model     *serve.Model
}

func openEmbedder(ctx context.Context, engine, folder string) (*embedder, error) {
	tokenizer, err := text.NewTokenizer(filepath.Join(folder, "vocab.txt"), true)
	if err != nil {
		return nil, err
	}
	m, err := openModel(ctx, engine, folder)
	if err != nil {
		return nil, err
	}
	options := []serve.Option{
		serve.WithBatching(maxRows),
		serve.WithPadding("input_ids", 1, 0),
		serve.WithPadding("attention_mask", 1, 0), // The model ignores what this pads.
		serve.WithPadding("token_type_ids", 1, 0),
		serve.WithUnpadding("last_hidden_state", 1, "input_ids"),
	}
	if engine == "python" {
		options = append(options, serve.WithMaxRuns(1)) // It has one worker.
	}
	return &embedder{tokenizer, serve.New(m, options...)}, nil
}

func openModel(ctx context.Context, engine, folder string) (model.Model, error) {
	switch engine {
	case "onnx":
		return onnx.Open(filepath.Join(folder, "model.onnx"), onnx.WithThreads(1)) // serve starts a run on each core.
	case "aoti":
		return aoti.Open(filepath.Join(folder, "model.pt2"))
	case "python":
		return python.Start(ctx, "encoder:encode", python.WithDir(folder))
	}
	return nil, fmt.Errorf("want the engine onnx, aoti or python, got %q", engine)
}

// embed returns a vector of length 1 for each sentence.
func (e *embedder) embed(ctx context.Context, sentences []string) ([][]float32, error) {
	batch, err := e.tokenizer.Collate(sentences, maxTokens)
	if err != nil {
		return nil, err
	}
	defer batch.Close()
	outputs, err := e.model.Run(ctx, model.Tensors{
		"input_ids":      batch.InputIDs,
		"attention_mask": batch.AttentionMask,
		"token_type_ids": batch.TokenTypeIDs,
	})
	if err != nil {
		return nil, err
	}
	defer outputs.Close()

	masks, err := ndarray.ToRows[int64](batch.AttentionMask)
	if err != nil {
		return nil, err
	}
	hidden, err := outputs.Get("last_hidden_state")
	if err != nil {
		return nil, err
	}
	var embeddings [][]float32
	for sentence, err := range hidden.Rows() {
		if err != nil {
			return nil, err
		}
		tokens, err := ndarray.ToRows[float32](sentence)
		if err != nil {
			return nil, err
		}
		embeddings = append(embeddings, meanDirection(tokens, masks[len(embeddings)]))
	}
	return embeddings, nil
}

// meanDirection averages the tokens that are not padding, and scales the result to length 1.
func meanDirection(tokens [][]float32, mask []int64) []float32 {
	sum := make([]float32, len(tokens[0]))
	for t, token := range tokens {
		for i, x := range token {
			sum[i] += x * float32(mask[t])
		}
	}
	var squares float64
	for _, x := range sum {
		squares += float64(x * x)
	}
	length := float32(max(math.Sqrt(squares), 1e-12))
	for i := range sum {
		sum[i] /= length
	}
	return sum
}
