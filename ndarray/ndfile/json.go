package ndfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ndbridge/ndbridge/dlpack"
)

// parseJSON has package json check the syntax only. Its decoding ignores the case of names
// and takes null for anything, so a file could mean one thing here and another elsewhere.
func parseJSON(text []byte) (jsonValue, error) {
	if !utf8.Valid(text) {
		return "", errors.New("it is not UTF-8")
	}
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(any))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			text = text[:max(syntax.Offset-1, 0)]
		}
		return "", fmt.Errorf("invalid JSON in line %d: %w", 1+bytes.Count(text, []byte("\n")), err)
	}
	value, _ := cutValue(string(text))
	return value, nil
}

// jsonValue is the text of one valid JSON value, with no space around it.
type jsonValue string

// cutValue takes the next key or value from valid JSON. It is empty at the end.
func cutValue(text string) (value jsonValue, rest string) {
	for text != "" && (text[0] <= ' ' || text[0] == ',' || text[0] == ':') { // strings.TrimLeft would build a table each time.
		text = text[1:]
	}
	end := 0
	for depth := 0; end < len(text); end++ {
		switch text[end] {
		case '"':
			for end++; text[end] != '"'; end++ {
				if text[end] == '\\' {
					end++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ' ', '\t', '\r', '\n', ',', ':':
			if depth == 0 {
				return jsonValue(text[:end]), text[end:]
			}
		}
	}
	return jsonValue(text), ""
}

func (v jsonValue) inside() string { return string(v[1 : len(v)-1]) }

// members visits an object in order, and adds the name to an error.
func (v jsonValue) members(visit func(name string, value jsonValue) error) error {
	if v[0] != '{' {
		return fmt.Errorf("want a JSON object, got %.20q", v)
	}
	for key, rest := cutValue(v.inside()); key != ""; key, rest = cutValue(rest) {
		name, err := key.text()
		if err != nil {
			return err
		}
		var value jsonValue
		value, rest = cutValue(rest)
		if err := visit(name, value); err != nil {
			return fmt.Errorf("%.200q: %w", name, err)
		}
	}
	return nil
}

func (v jsonValue) text() (text string, err error) {
	if v[0] != '"' {
		return "", fmt.Errorf("want a string, got %.20q", v)
	}
	raw := v.inside()
	if !strings.Contains(raw, `\`) {
		return raw, nil
	}
	var decoded string
	err = json.Unmarshal([]byte(v), &decoded)
	// Package json turns half of a surrogate pair into U+FFFD.
	if n := strings.Count(decoded, "\ufffd") - strings.Count(raw, "\ufffd"); n > 0 && n > strings.Count(strings.ToLower(raw), `\ufffd`) {
		err = fmt.Errorf("the string %.40s has half of a surrogate pair", v)
	}
	return decoded, err
}

// lengths reads a short list of integers that are not negative.
func (v jsonValue) lengths() ([]int64, error) {
	if v[0] != '[' {
		return nil, fmt.Errorf("want a list, got %.20q", v)
	}
	list := make([]int64, 0, 4)
	for item, rest := cutValue(v.inside()); item != ""; item, rest = cutValue(rest) {
		n, err := strconv.ParseUint(string(item), 10, 63)
		if err != nil {
			return nil, fmt.Errorf("want a number from 0 to 2^63-1, got %.24q", item)
		}
		if list = append(list, int64(n)); len(list) > dlpack.MaxDims {
			return nil, errTooManyAxes
		}
	}
	return list, nil
}
