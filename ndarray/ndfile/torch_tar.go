package ndfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// The first releases of torch wrote a tar archive, and torchvision's classic weights are still
// in one. Its member "pickle" has the saved object, which names tensors and storages by
// number. The members "tensors" and "storages" follow, and say what the numbers stand for.

const (
	tarBlock  = 512
	tarRecord = 20 * tarBlock // An archive is padded to a multiple.
)

// isTorchTar knows the first member's name, or that of the header which Python puts before it.
func isTorchTar(prefix []byte) bool {
	return bytes.HasPrefix(prefix, []byte("sys_info\x00")) || bytes.HasPrefix(prefix, []byte("././@PaxH"))
}

type tarCheckpoint struct {
	*source
	*checkpoint
	numbered map[string]*savedTensor
	places   map[*storage]int64 // Of those that have been passed over for now.
}

func (s *source) decodeTorchTar() (*File, error) {
	t := tarCheckpoint{s, newCheckpoint(), map[string]*savedTensor{}, map[*storage]int64{}}
	members, err := t.readMembers()
	if err != nil {
		return nil, err
	} else if members["pickle"] == nil || members["tensors"] == nil {
		return nil, badFile("it is a tar archive that torch.save did not write: take the file out of it")
	}
	if err := t.readTensors(members["tensors"]); err != nil {
		return nil, err
	}
	t.pickles.Persistent = t.findNumbered
	root, err := t.readPickle(members["pickle"], noMore)
	if err != nil {
		return nil, err
	}
	content, err := flatten(root, s.wants)
	if err != nil {
		return nil, err
	}
	for _, tensor := range content.tensors {
		if place, found := t.places[tensor.storage]; found && tensor.storage.span == nil {
			tensor.storage.span = &span{what: "a storage", offset: place, size: tensor.storage.size}
			if err := s.order(tensor.storage.span, false); err != nil {
				return nil, err
			}
		}
	}
	if err := s.fill(); err != nil {
		return nil, err
	}
	return t.newFile(content, s.offset)
}

// readMembers reads the storages, and keeps the other two members for later.
func (t tarCheckpoint) readMembers() (map[string]*source, error) {
	members := map[string]*source{}
	for {
		header, err := t.readBytes(tarBlock, "a tar header")
		if err != nil {
			return nil, err
		} else if header[0] == 0 { // Two empty blocks end the archive.
			return members, t.skip(roundUp(t.offset+tarBlock, tarRecord)-t.offset, "the end of the tar archive")
		}
		name, _, _ := strings.Cut(string(header[:100]), "\x00")
		size, err := strconv.ParseUint(strings.Trim(string(header[124:136]), " \x00"), 8, 63)
		if err != nil {
			return nil, badFile("the tar archive is damaged: member %q has no size", name)
		}
		end := t.offset + int64(size)
		switch name {
		case "pickle", "tensors":
			if size > pickle.MaxSize {
				return nil, badFile("member %q has %d bytes, over the limit of %d", name, size, pickle.MaxSize)
			}
			var data []byte
			data, err = t.readBytes(int64(size), "member "+name)
			members[name] = inMemory(data)
		case "storages":
			t.promised = end
			err = t.readStorages()
		case "sys_info", "././@PaxHeader":
		default:
			return nil, nil
		}
		if err != nil {
			return nil, err
		} else if t.offset > end {
			return nil, badFile("the tar archive is damaged: member %q is longer than its header says", name)
		} else if err := t.skip(roundUp(end, tarBlock)-t.offset, "member "+name); err != nil {
			return nil, err
		}
	}
}

// eachRecord reads a count, and then visits so many pickled tuples. Bytes follow each.
func (t tarCheckpoint) eachRecord(s *source, visit func(fields []any) error) error {
	var count int64
	if err := t.scanPickle(s, &count); err != nil {
		return err
	}
	for range count {
		var fields *pickle.List
		if err := t.scanPickle(s, &fields); err != nil {
			return err
		} else if err := visit(fields.Items); err != nil {
			return err
		}
	}
	return nil
}

func (t tarCheckpoint) scanPickle(s *source, into any) error {
	value, err := t.readPickle(s, func() int { return min(s.mayReadAhead(), tarBlock) })
	if err != nil {
		return err
	}
	return scanRecord([]any{value}, into)
}

func scanRecord(fields []any, into ...any) error {
	if err := pickle.Scan(fields, into...); err != nil {
		return badFile("a record in the tar archive: %w", err)
	}
	return nil
}

// readStorages takes a number, a device, a class, a length and the data for each. Then
// comes a list of parts, each with its number, that of its storage, an offset and a length.
func (t tarCheckpoint) readStorages() error {
	err := t.eachRecord(t.source, func(fields []any) error {
		var number int64
		var class *pickle.Global
		if err := scanRecord(fields, &number, nil, &class); err != nil {
			return err
		}
		length, err := t.readNumbers(1)
		if err != nil {
			return err
		}
		dtype, known := storageType(class.Name)
		if !known || length[0] > math.MaxInt64/elementSize(dtype) {
			return badFile("a storage cannot have %d elements of %.80q", length[0], class.Name)
		}
		s := &storage{size: length[0] * elementSize(dtype)}
		t.numbered[fmt.Sprint(number)] = &savedTensor{storage: s, dtype: dtype, shape: length, strides: []int64{1}}
		if t.file == nil { // Which are wanted is not known yet.
			s.span, err = t.take(s.size, "a storage", false)
			return err
		}
		t.places[s] = t.offset
		return t.skip(s.size, "a storage")
	})
	if err != nil {
		return err
	}
	var parts *pickle.List
	if err := t.scanPickle(t.source, &parts); err != nil {
		return err
	}
	for _, item := range parts.Items {
		var fields *pickle.List
		var number, whole, offset, length int64
		if err := scanRecord([]any{item}, &fields); err != nil {
			return err
		} else if err := scanRecord(fields.Items, &number, &whole, &offset, &length); err != nil {
			return err
		}
		t.addView(number, whole, offset, []int64{max(length, 0)}, []int64{1})
	}
	return nil
}

// readTensors takes a number, that of a storage, the count of axes, a shape, strides and an offset for each.
func (t tarCheckpoint) readTensors(s *source) error {
	return t.eachRecord(s, func(fields []any) error {
		var number int64
		if err := scanRecord(fields, &number, nil); err != nil {
			return err
		}
		field, err := s.readBytes(8, "a tensor's record")
		if err != nil {
			return err
		}
		axes := int64(binary.LittleEndian.Uint32(field)) // The other four bytes mean nothing.
		if axes > dlpack.MaxDims {
			return badFile("%w", errTooManyAxes)
		}
		numbers, err := s.readNumbers(2*axes + 1)
		if err != nil {
			return err
		}
		whole, _ := fields[1].(int64)
		if axes == 0 { // It has no elements, and perhaps no storage.
			t.addView(number, whole, 0, []int64{0}, []int64{1})
		} else {
			t.addView(number, whole, numbers[2*axes], numbers[:axes], numbers[axes:2*axes])
		}
		return nil
	})
}

func (t tarCheckpoint) addView(number, whole, offset int64, shape, strides []int64) {
	view := &savedTensor{shape: shape, strides: strides}
	if of := t.numbered[fmt.Sprint(whole)]; of != nil {
		view.storage, view.dtype, view.offset = of.storage, of.dtype, of.offset+offset
	}
	t.numbered[fmt.Sprint(number)] = view
}

// findNumbered takes a number as text, or else a module's class and its source.
func (t tarCheckpoint) findNumbered(id []any) (any, error) {
	if class := (&pickle.Global{}); pickle.Scan(id, &class) == nil {
		return class, nil
	}
	var number string
	if err := pickle.Scan(id, &number); err != nil {
		return nil, err
	} else if t.numbered[number] == nil {
		return nil, fmt.Errorf("the archive has no tensor or storage %.40q", number)
	}
	return t.numbered[number], nil
}

// readNumbers reads integers of 64 bits, which must not be negative.
func (s *source) readNumbers(count int64) ([]int64, error) {
	data, err := s.readBytes(8*count, "a length")
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, count)
	for i := range numbers {
		if numbers[i] = int64(binary.LittleEndian.Uint64(data[8*i:])); numbers[i] < 0 {
			return nil, badFile("a length, a stride or an offset is %d", numbers[i])
		}
	}
	return numbers, nil
}
