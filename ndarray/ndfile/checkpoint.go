package ndfile

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// checkpoint turns pickles into tensors and metadata. The bytes of torch's tensors lie
// outside the pickle, in storages, and each of torch's formats has its own place for them.
type checkpoint struct {
	pickles  pickle.Reader
	storages map[string]*storage // By key.
	// locate completes a storage that has been named for the first time.
	locate   func(key string, s *storage) error
	expanded expansion
}

func newCheckpoint() *checkpoint {
	c := &checkpoint{storages: map[string]*storage{}}
	c.pickles = pickle.Reader{Find: c.findName, Persistent: c.findPersistent}
	c.locate = func(string, *storage) error { return errors.New("only torch.save has storages") }
	return c
}

// readPickle reads the next pickle, and at most so many bytes past it as ahead says at the time.
func (c *checkpoint) readPickle(s *source, ahead func() int) (any, error) {
	var failure error
	value, size, err := c.pickles.Read(s.peeked, func(need int) ([]byte, error) {
		if failure = s.peekMore(min(need+ahead(), firstPiece)); isEnd(failure) {
			failure = nil
			return nil, errors.New("it is truncated")
		}
		return s.peeked, failure
	})
	if failure != nil {
		return nil, failure
	} else if err != nil {
		return nil, badFile("its pickle: %w", err)
	}
	return value, s.skip(int64(size), "the pickle")
}

// noMore is for a pickle that is in memory.
func noMore() int { return 0 }

// findPersistent takes the ID of a storage. In the legacy format, a module's class has one too.
func (c *checkpoint) findPersistent(id []any) (any, error) {
	if text := ""; len(id) == 1 && pickle.Scan(id, &text) == nil {
		id = parseID(text)
	}
	var kind string
	var class *pickle.Global
	if err := pickle.Scan(id, &kind, &class); err != nil || kind == "module" {
		return class, err
	}
	return c.findStorage(class.Name, id[2:])
}

// parseID reads protocol 0's text, such as "('storage', <class 'torch.FloatStorage'>, '0', 'cpu', 4)".
func parseID(text string) []any {
	var kind, key string
	var length int64
	class := &pickle.Global{}
	fields := strings.NewReplacer("'", "", ",", "", ">", "").Replace(text)
	if n, _ := fmt.Sscanf(fields, "(%s <class %s %s %s %d", &kind, &class.Name, &key, new(string), &length); n < 5 && kind != "module" {
		return []any{text}
	}
	return []any{kind, class, key, nil, length}
}

// findStorage returns a storage as a tensor of one axis. It takes a key, the device that it
// was saved from, a length, and perhaps the key, offset and length of a part.
func (c *checkpoint) findStorage(class string, id []any) (any, error) {
	var key string
	var length int64
	if err := pickle.Scan(id, &key, nil, &length); err != nil {
		return nil, err
	}
	dtype, known := storageType(class)
	if !known {
		return nil, fmt.Errorf("%.80q is not a class of storage that has a DLPack dtype", class)
	} else if length < 0 || length > math.MaxInt64/elementSize(dtype) {
		return nil, fmt.Errorf("storage %.40q cannot have %d elements", key, length)
	}
	s := c.storages[key]
	if s == nil {
		s = &storage{size: length * elementSize(dtype), length: length}
		if err := c.locate(key, s); err != nil {
			return nil, err
		}
		c.storages[key] = s
	}
	if length > s.size/elementSize(dtype) {
		return nil, fmt.Errorf("storage %.40q has %d bytes, too few for %d elements of %v", key, s.size, length, dtype)
	}
	t := &savedTensor{storage: s, dtype: dtype, shape: []int64{length}, strides: []int64{1}}
	if part := (&pickle.List{}); pickle.Scan(id, nil, nil, nil, &part) == nil {
		if err := pickle.Scan(part.Items, nil, &t.offset, &t.shape[0]); err != nil || t.offset < 0 || t.shape[0] < 0 {
			return nil, fmt.Errorf("a part of storage %.40q has no offset and length", key)
		}
	}
	return t, nil
}

func storageType(class string) (dtype dlpack.DType, known bool) {
	dtype, known = torchStorages[strings.Replace(class, "torch.cuda.", "torch.", 1)]
	return dtype, known
}

// Only a quantized tensor, which is refused, uses the storages that start with Q.
var torchStorages = map[string]dlpack.DType{
	"torch.BoolStorage": dlpack.Bool, "torch.ByteStorage": dlpack.Uint8, "torch.CharStorage": dlpack.Int8,
	"torch.ShortStorage": dlpack.Int16, "torch.IntStorage": dlpack.Int32, "torch.LongStorage": dlpack.Int64,
	"torch.HalfStorage": dlpack.Float16, "torch.BFloat16Storage": dlpack.BFloat16,
	"torch.FloatStorage": dlpack.Float32, "torch.DoubleStorage": dlpack.Float64,
	"torch.ComplexFloatStorage": dlpack.Complex64, "torch.ComplexDoubleStorage": dlpack.Complex128,
	"torch.storage.UntypedStorage": dlpack.Uint8, "torch.storage._UntypedStorage": dlpack.Uint8,
	"torch.QInt8Storage": dlpack.Int8, "torch.QInt32Storage": dlpack.Int32,
	"torch.QUInt8Storage": dlpack.Uint8, "torch.QUInt4x2Storage": dlpack.Uint8, "torch.QUInt2x4Storage": dlpack.Uint8,
}

// newFile returns a file to be closed, even with an error. The content's storages have been read.
func (c *checkpoint) newFile(content *flattened, fileSize int64) (*File, error) {
	f := &File{Tensors: make(map[string]*ndarray.Array, len(content.tensors)), Metadata: map[string]string{}}
	if err := c.addTo(f, content, fileSize); err != nil || !content.isOneTensor {
		return f, err
	}
	return &File{Array: f.Tensors[""]}, nil
}

func (c *checkpoint) addTo(f *File, content *flattened, fileSize int64) (err error) {
	for name, text := range content.plain {
		if _, repeated := f.Metadata[name]; repeated {
			return badFile("%.200q: %w", name, errRepeated)
		}
		f.setMetadata(name, text)
	}
	copies := storageCopies{made: map[storageForm]*ndarray.Array{}, expanded: c.expanded, fileSize: fileSize}
	defer copies.close()
	for _, t := range content.tensors {
		if f.Tensors[t.name] != nil {
			return badFile("%.200q: %w", t.name, errRepeated)
		} else if f.Tensors[t.name], err = t.newArray(&copies); err != nil {
			return fmt.Errorf("tensor %.200q: %w", t.name, err)
		}
	}
	return nil
}
