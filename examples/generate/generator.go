package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkoukk/tiktoken-go"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/onnx"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// words is how GPT-2 splits a text before it looks up tokens.
const words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// settings is what gpt2.py writes beside the model.
type settings struct {
	Positions int      // The longest text, in tokens.
	Tokens    [][]byte // By id. The last one ends a text.
}

// generator is safe for concurrent use.
type generator struct {
	settings
	tokenizer *tiktoken.Tiktoken
	model     model.Model
}

func openGenerator(folder string) (*generator, error) {
	g := new(generator)
	data, err := os.ReadFile(filepath.Join(folder, "settings.json"))
	if err == nil {
		err = json.Unmarshal(data, &g.settings)
	}
	if err != nil {
		return nil, err
	}
	ids := map[string]int{}
	for id, token := range g.Tokens {
		ids[string(token)] = id
	}
	pairs, err := tiktoken.NewCoreBPE(ids, nil, words)
	if err != nil {
		return nil, err
	}
	g.tokenizer = tiktoken.NewTiktoken(pairs, nil, nil)
	g.model, err = onnx.Open(filepath.Join(folder, "model.onnx"))
	return g, err
}

func (g *generator) encode(text string) (ids []int64) {
	for _, id := range g.tokenizer.EncodeOrdinary(text) {
		ids = append(ids, int64(id))
	}
	return ids
}

// generate yields the likeliest next token, again and again, until the text ends.
func (g *generator) generate(ctx context.Context, prompt []int64, limit int) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		cache, err := g.emptyCache(len(prompt))
		if err != nil {
			yield(0, err)
			return
		}
		defer func() { cache.Close() }()
		ids := prompt
		for range min(limit, g.Positions-len(prompt)) {
			next, grown, err := g.step(ctx, ids, cache)
			// The cache stays in the memory that ONNX Runtime wrote, and is read from there.
			cache.Close()
			cache, ids = grown, []int64{next}
			if next == int64(len(g.Tokens)-1) || !yield(next, err) || err != nil {
				return
			}
		}
	}
}

func (g *generator) emptyCache(promptLength int) (*ndarray.Array, error) {
	if promptLength == 0 || promptLength >= g.Positions {
		return nil, fmt.Errorf("want a prompt of 1 to %d tokens, got %d", g.Positions-1, promptLength)
	}
	shape := g.model.Inputs()[1].Shape
	shape[3] = 0
	return ndarray.Empty(shape, dlpack.Float32, dlpack.CPU())
}

// step runs the model on the tokens that the cache lacks. The caller closes the grown cache.
func (g *generator) step(ctx context.Context, ids []int64, cache *ndarray.Array) (next int64, grown *ndarray.Array, err error) {
	input, err := ndarray.FromSlice(ids)
	if err != nil {
		return 0, nil, err
	}
	defer input.Close()
	outputs, err := g.model.Run(ctx, model.Tensors{"ids": input, "cache": cache})
	if err != nil {
		return 0, nil, err
	}
	defer outputs.Close()
	scores, err := ndarray.Data[float32](outputs["scores"])
	if err != nil {
		return 0, nil, err
	}
	grown, err = outputs["next_cache"].Share()
	return int64(slices.Index(scores, slices.Max(scores))), grown, err
}
