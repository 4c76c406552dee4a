package ndfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ndbridge/ndbridge/ndarray"
)

// A large model is saved as several files, its shards, and an index:
//
//	{"metadata": {"total_size": 28}, "weight_map": {"a.weight": "model-00001-of-00002.safetensors"}}

const (
	maxIndex      = 100_000_000
	byteOrderMark = "\ufeff"
)

// folderPatterns name the file that stands for a folder, the best first. A model
// that is small enough for one file has no index.
var folderPatterns = []string{"*.safetensors.index.json", "model.safetensors", "*.safetensors.index.*.json", "*.index.json"}

func findIndex(folder string) (path string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	for _, pattern := range folderPatterns {
		var names []string
		for _, entry := range entries {
			if found, _ := filepath.Match(pattern, entry.Name()); found && !strings.HasPrefix(entry.Name(), ".") {
				names = append(names, entry.Name())
			}
		}
		if len(names) > 1 {
			return "", badFile("the folder has several indexes, %q: load one of them", names)
		} else if len(names) == 1 {
			path = folder + string(filepath.Separator) + names[0]
			return path, requireRegular(path)
		}
	}
	return "", fmt.Errorf("no %s or %s is in it: %w", folderPatterns[0], folderPatterns[1],
		&fs.PathError{Op: "read", Path: folder, Err: syscall.EISDIR})
}

// requireRegular keeps a name that the caller did not give from opening a pipe, which could block.
func requireRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return badFile("%q is not a regular file", path)
	}
	return err
}

func isJSON(prefix []byte) bool {
	text := bytes.TrimLeft(bytes.TrimPrefix(prefix, []byte(byteOrderMark)), " \t\r\n")
	return len(text) == 0 || text[0] == '{'
}

func (s *source) decodeIndex() (*File, error) {
	if s.path == "" {
		return nil, badFile("it looks like JSON, such as the index of a model in several files, which loads only by its own path")
	} else if s.end > maxIndex {
		return nil, badFile("it looks like JSON, and its %d bytes are over the limit of %d for an index", s.end, maxIndex)
	}
	text, err := s.readBytes(s.end, "the index")
	if err != nil {
		return nil, err
	}
	f := &File{Tensors: map[string]*ndarray.Array{}}
	shardOf, err := parseIndex(bytes.TrimPrefix(text, []byte(byteOrderMark)), f)
	if err != nil {
		return nil, badFile("it looks like JSON, such as the index of a model in several files, but: %w", err)
	}
	return f, s.loadShards(shardOf, f)
}

// parseIndex returns the shard of each tensor, and puts all else in f's metadata.
func parseIndex(text []byte, f *File) (shardOf map[string]string, err error) {
	index, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	keep := func(key string, value jsonValue) (err error) {
		text := string(value)
		if _, repeated := f.Metadata[key]; repeated {
			return errRepeated
		} else if value[0] == '"' {
			text, err = value.text()
		}
		f.setMetadata(key, text)
		return err
	}
	shardOf = map[string]string{}
	place := func(name string, value jsonValue) error {
		shard, err := value.text()
		if err != nil {
			return err
		} else if _, repeated := shardOf[name]; repeated {
			return errRepeated
		} else if !filepath.IsLocal(shard) || strings.Contains(shard, "\x00") {
			return fmt.Errorf("the shard %.200q is outside the index's folder", shard)
		}
		shardOf[name] = filepath.Clean(shard)
		return nil
	}
	err = index.members(func(key string, value jsonValue) error {
		switch {
		case key == "weight_map":
			return value.members(place)
		case key == "metadata" && value[0] == '{':
			return value.members(keep)
		}
		return keep(key, value)
	})
	if err == nil && len(shardOf) == 0 {
		err = errors.New(`it has no "weight_map" with tensors`)
	}
	return shardOf, err
}

func (s *source) loadShards(shardOf map[string]string, f *File) error {
	// The folder is that of the path as given: in a model cache, the index links to another.
	folder, _ := filepath.Split(s.path)
	wanted := maps.Clone(shardOf)
	maps.DeleteFunc(wanted, func(name, _ string) bool { return !s.wants(name) })
	needed := wanted
	if len(s.missing()) > 0 { // A shard may have more than the index lists.
		needed = shardOf
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(needed))) {
		if err := s.addShard(folder, shard, shardOf, f); err != nil {
			return fmt.Errorf("shard %.200q: %w", shard, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if f.Tensors[name] == nil {
			return badFile("shard %.200q lacks the tensor %.200q, which the index puts there", shardOf[name], name)
		}
	}
	return nil
}

func (s *source) addShard(folder, shard string, shardOf map[string]string, f *File) error {
	if err := requireRegular(folder + shard); err != nil {
		return err
	}
	r := s.request
	r.elsewhere = func(name string) bool {
		listed, found := shardOf[name]
		return found && listed != shard
	}
	part, err := r.load(folder+shard, false)
	if err != nil {
		return err
	}
	defer part.Close()
	for name, a := range part.Tensors {
		if f.Tensors[name] != nil {
			return badFile("tensor %.200q is in another shard too, and the index does not say which to take", name)
		}
		f.Tensors[name] = a
		delete(part.Tensors, name)
	}
	for key, value := range part.Metadata {
		if earlier, found := f.Metadata[key]; found && earlier != value {
			key = shard + "." + key
		}
		f.setMetadata(key, value)
	}
	return nil
}
