package pickle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errLongInteger = errors.New("an integer is over the limit of 255 bytes")
	errNotUnicode  = errors.New("a string is not valid Unicode")
)

// await reports whether so many bytes follow, and has them read if need be.
func (m *machine) await(size uint64) bool {
	if size > uint64(MaxSize-m.at) {
		m.fail(fmt.Errorf("it is truncated, or over the limit of %d bytes", MaxSize))
	}
	for m.err == nil && uint64(len(m.data)-m.at) < size {
		m.data, m.err = m.more(m.at + int(size) - len(m.data))
	}
	return m.err == nil
}

func (m *machine) take(size uint64) []byte {
	if !m.await(size) {
		return nil
	}
	m.at += int(size)
	return m.data[m.at-int(size) : m.at : m.at]
}

// unsigned reads a little-endian number of up to 8 bytes.
func (m *machine) unsigned(width uint64) uint64 {
	var padded [8]byte
	copy(padded[:], m.take(width))
	return binary.LittleEndian.Uint64(padded[:])
}

// counted reads a length of that width, and then so many bytes.
func (m *machine) counted(width uint64) []byte { return m.take(m.unsigned(width)) }

func (m *machine) line() []byte {
	for searched := 0; m.await(uint64(searched + 1)); searched = len(m.data) - m.at {
		if distance := bytes.IndexByte(m.data[m.at+searched:], '\n'); distance >= 0 {
			return bytes.TrimSuffix(m.take(uint64(searched+distance+1)), []byte("\n"))
		}
	}
	return nil
}

// TextOrBytes is for what may be either, as Python 2's str may. It returns a string if
// the data is UTF-8. [Bytes] undoes that.
func TextOrBytes(data []byte) any {
	if utf8.Valid(data) {
		return string(data)
	}
	return data
}

// Bytes returns the content of a bytes object, also if Python 2 saved it.
func Bytes(value any) (data []byte, ok bool) {
	if text, ok := value.(string); ok {
		return []byte(text), true
	}
	data, ok = value.([]byte)
	return data, ok
}

// quotedBytes reads a line that is the repr of Python 2's str.
func (m *machine) quotedBytes() (data []byte) {
	line := string(m.line())
	if len(line) < 2 || line[0] != line[len(line)-1] || line[0] != '"' && line[0] != '\'' {
		m.fail(fmt.Errorf("want a string in quotes, got %.20q", line))
		return nil
	}
	for rest := line[1 : len(line)-1]; rest != "" && m.err == nil; {
		character, _, tail, err := strconv.UnquoteChar(rest, line[0])
		if err != nil || character > 0xff {
			m.fail(fmt.Errorf("a string has the bad escape %.10q", rest))
		}
		data, rest = append(data, byte(character)), tail
	}
	return data
}

// text spells half of a surrogate pair as its escape, such as \udcff. Python's strings may
// have one, as os.fsdecode gives for a byte that is not UTF-8, and ours may not.
func (m *machine) text(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var text []byte
	for len(data) > 0 {
		_, size := utf8.DecodeRune(data)
		if len(data) >= 3 && data[0] == 0xed && data[1]&0xe0 == 0xa0 && data[2]&0xc0 == 0x80 {
			text, data = fmt.Appendf(text, `\ud%03x`, int(data[1]&0x3f)<<6|int(data[2]&0x3f)), data[3:]
		} else {
			text, data = append(text, data[:size]...), data[size:]
		}
	}
	if !utf8.Valid(text) {
		m.fail(errNotUnicode)
	}
	return string(text)
}

// isEscapedSurrogate reports whether the text starts with one of \ud800 to \udfff.
func isEscapedSurrogate(text string) bool {
	if len(text) < 6 || !strings.HasPrefix(text, `\u`) {
		return false
	}
	code, _ := strconv.ParseUint(text[2:6], 16, 16)
	return utf16.IsSurrogate(rune(code))
}

// escapedText reads a line of Latin-1 in which \uXXXX and \UXXXXXXXX are the only escapes.
// Those of surrogates stay as they are, as in text.
func (m *machine) escapedText() string {
	var text strings.Builder
	for rest := string(m.line()); rest != ""; {
		character, tail := rune(rest[0]), rest[1:]
		if !isEscapedSurrogate(rest) && (strings.HasPrefix(rest, `\u`) || strings.HasPrefix(rest, `\U`)) {
			var err error
			if character, _, tail, err = strconv.UnquoteChar(rest, 0); err != nil {
				m.fail(errNotUnicode)
				break
			}
		}
		text.WriteRune(character)
		rest = tail
	}
	return text.String()
}

// binaryInteger decodes little-endian two's complement.
func binaryInteger(data []byte) any {
	data = slices.Clone(data)
	slices.Reverse(data)
	n := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(data))))
	}
	return integer(n)
}

func integer(n *big.Int) any {
	if n.IsInt64() {
		return n.Int64()
	}
	return BigInt(n.String())
}

// decimalInteger also reads the bools of protocols 0 and 1.
func (m *machine) decimalInteger() any {
	const longest = 615 // The digits of 255 bytes, and a sign.
	digits := strings.TrimSuffix(string(m.line()), "L")
	if digits == "00" || digits == "01" {
		return digits == "01"
	} else if len(digits) > longest {
		m.fail(errLongInteger)
		return nil
	}
	n, ok := new(big.Int).SetString(digits, 10)
	if !ok {
		m.fail(fmt.Errorf("want an integer, got %.20q", digits))
		return nil
	}
	return integer(n)
}

func (m *machine) decimalIndex() int64 {
	var index int64
	m.fail(Scan([]any{m.decimalInteger()}, &index))
	return index
}

func (m *machine) decimalFloat() float64 {
	digits := m.line()
	value, err := strconv.ParseFloat(string(digits), 64)
	if err != nil {
		m.fail(fmt.Errorf("want a float, got %.20q", digits))
	}
	return value
}
