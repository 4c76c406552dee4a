package ndfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"golang.org/x/sys/cpu"

	"github.com/ndbridge/ndbridge/ndarray"
)

// Each format has files of its own, and one case in decodeByContent and, if it can be
// written, in encode. Those inside a zip archive are told apart by decodeZip.

// prefixSize covers the magic and version of .npy, and the header length of safetensors.
const prefixSize = 8

// signatureSize is enough to tell the formats apart. No file is shorter.
const signatureSize = prefixSize + 1

// errBigEndian keeps such a processor from reading and writing every number backwards.
var errBigEndian = fmt.Errorf("files on a big-endian processor: %w", errors.ErrUnsupported)

func (s *source) decode() (*File, error) {
	defer s.release()
	f, err := s.decodeByContent()
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// decodeByContent returns a file to be closed, even with an error. So does each format's function.
func (s *source) decodeByContent() (*File, error) {
	if cpu.IsBigEndian {
		return nil, errBigEndian
	}
	prefix, err := s.peek(signatureSize)
	switch {
	case err != nil:
		return nil, err
	case len(prefix) == 0:
		return nil, badFile("it is empty: %w", io.EOF)
	case len(prefix) < prefixSize:
		return nil, truncated("the signature", prefixSize, int64(len(prefix)))
	}
	length := binary.LittleEndian.Uint64(prefix) // All the signature that safetensors has.
	switch {
	case bytes.HasPrefix(prefix, []byte(npyMagic)):
		return s.decodeNPY()
	case isZip(prefix):
		return s.decodeZip()
	case isLegacyTorch(prefix):
		return s.decodeLegacyTorch()
	case isTorchTar(prefix):
		return s.decodeTorchTar()
	case length <= maxSafetensorsHeader:
		return s.decodeSafetensors()
	case length > math.MaxUint32 && isJSON(prefix):
		return s.decodeIndex()
	}
	for signature, name := range otherFormats {
		if (length > math.MaxUint32 || len(signature) > 2) && bytes.HasPrefix(prefix, []byte(signature)) {
			return nil, badFile("it looks like %s", name)
		}
	}
	if suffixOf(s.path) == ".json" { // Then the error says where the syntax is wrong.
		return s.decodeIndex()
	}
	return nil, badFile("it starts with %q, which is neither .npy nor a zip archive, JSON, or a safetensors header length within the limit of %d bytes",
		prefix[:prefixSize], maxSafetensorsHeader)
}

// otherFormats are the likely mistakes, by their first bytes.
var otherFormats = map[string]string{
	"\x80":         aPickle,
	"\x80\x04\x95": aPickle,
	"\x80\x05\x95": aPickle,
	"\x1f\x8b":     "a gzip file: decompress it, or read it through a gzip reader",
	"\xff\xfe":     "UTF-16 text, and an index must be UTF-8",
	"\xfe\xff":     "UTF-16 text, and an index must be UTF-8",
	"<":            "a web page, perhaps from a download that failed",
	"GGUF":         "a GGUF file, which cannot be read",
	"\x89HDF":      "an HDF5 file, which cannot be read",
	"version ":     "a Git LFS pointer: fetch the file with git lfs pull",
}

const aPickle = "a pickle that torch.save did not write: if you trust it, read it with pickle.load, and write the result with torch.save"

// encode returns content to be closed, even with an error. Unless a format is given,
// the suffix of the file's name has a say in it.
func encode(f *File, format, suffix string) (content, error) {
	if cpu.IsBigEndian {
		return content{}, errBigEndian
	}
	if f == nil || f.Array == nil && f.Tensors == nil {
		return content{}, fmt.Errorf("want an Array or Tensors, got neither: %w", ndarray.ErrClosed)
	}
	for key, value := range f.Metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return content{}, badFile("the metadata under %q is not UTF-8", key)
		}
	}
	if format == "" {
		var err error
		if format, err = formatOf(suffix, f.Array != nil); err != nil {
			return content{}, err
		}
	}
	if f.Array != nil {
		if len(f.Tensors) > 0 || len(f.Metadata) > 0 {
			return content{}, badFile("a .npy file has one array and no metadata: use Tensors in place of Array")
		} else if format != "npy" {
			return content{}, badFile(`the format is %q, but one array without a name can only be "npy"`, format)
		}
		return encodeNPY(f.Array)
	}
	switch format {
	case "safetensors":
		return encodeSafetensors(f.Tensors, f.Metadata)
	case "npz":
		return encodeNPZ(f, zip.Store)
	case "npz-compressed":
		return encodeNPZ(f, zip.Deflate)
	}
	return content{}, badFile(`the format is %q, want "safetensors", "npz" or "npz-compressed" for tensors with names`, format)
}
