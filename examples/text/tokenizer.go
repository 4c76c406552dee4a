// Package text turns sentences into the token ids of a BERT model, such as
// sentence-transformers/all-MiniLM-L6-v2.
package text

import (
	"errors"
	"fmt"
	"os"

	"github.com/ndbridge/ndbridge/ndarray"
)

// Tokenizer is a WordPiece tokenizer. Many goroutines or threads may use one at once.
//
//ndbridge:export
type Tokenizer struct {
	// Lower says whether to lower the case and strip accents, as an uncased model wants.
	Lower bool

	vocabulary *vocabulary
}

// NewTokenizer reads a model's vocab.txt, which has one token on each line.
//
//ndbridge:export lower=true
func NewTokenizer(path string, lower bool) (*Tokenizer, error) {
	lines, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	v, err := parseVocabulary(string(lines))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Tokenizer{lower, v}, nil
}

// Len returns the number of tokens in the vocabulary.
func (t *Tokenizer) Len() int { return t.vocabulary.size }

// String describes the tokenizer.
func (t *Tokenizer) String() string {
	return fmt.Sprintf("Tokenizer(%d tokens, lower=%t)", t.Len(), t.Lower)
}

// Encode returns the ids of a text, from [CLS] to [SEP]. It drops the end of a text
// that would have more than limit.
//
//ndbridge:export limit=128
func (t *Tokenizer) Encode(text string, limit int) ([]int64, error) {
	if err := checkLimit(limit); err != nil {
		return nil, err
	}
	e := encoder{vocabulary: t.vocabulary, lower: t.Lower}
	e.encode(text, limit)
	return e.ids, nil
}

func checkLimit(limit int) error {
	if limit < 2 {
		return fmt.Errorf("%w: limit is %d, want at least 2, for [CLS] and [SEP]", ndarray.ErrShape, limit)
	}
	return nil
}

// MarshalBinary saves the tokenizer with its vocabulary, so that a process on another
// machine needs no file.
func (t *Tokenizer) MarshalBinary() ([]byte, error) {
	var lower byte
	if t.Lower {
		lower = 1
	}
	return append([]byte{lower}, t.vocabulary.source...), nil
}

// UnmarshalBinary restores what MarshalBinary saved.
func (t *Tokenizer) UnmarshalBinary(data []byte) error {
	if len(data) == 0 || data[0] > 1 {
		return errors.New("the data is not a saved tokenizer")
	}
	v, err := parseVocabulary(string(data[1:]))
	if err != nil {
		return err
	}
	t.Lower, t.vocabulary = data[0] == 1, v
	return nil
}
