// Package record tells whether the results of an earlier build are up to date.
package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Record describes a build. An editable install reads it too, in python/ndbridge/build/_go.py.
type Record struct {
	Setting string            // A digest of what decides the result, other than files.
	Digests map[string]string // Of inputs and outputs, by path.
	Outputs []string
	// Variables names those of the environment that are part of Setting, for a reader without Go.
	Variables []string
}

// New describes a build that began at a time, and has just compiled its inputs.
func New(setting string, began time.Time, inputs []string) Record {
	r := Record{Setting: setting, Digests: map[string]string{}}
	for _, path := range inputs {
		r.Digests[path] = Digest(path)
		// The compiler may have seen either version of what was saved meanwhile.
		if file, err := os.Stat(path); err == nil && file.ModTime().After(began) && file.ModTime().Before(time.Now()) {
			r.Digests[path] = uncertain
		}
	}
	return r
}

const uncertain = "changed during the build"

// AddOutput notes a file that the build has written. Writing it may have changed a folder of inputs.
func (r *Record) AddOutput(path string) {
	r.Outputs, r.Digests[path] = append(r.Outputs, path), Digest(path)
	absolute, _ := filepath.Abs(path) // If it fails, the next build is only slower.
	for folder := filepath.Dir(absolute); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if digest, isInput := r.Digests[folder]; isInput && digest != uncertain {
			r.Digests[folder] = Digest(folder)
		}
	}
}

// Read returns the record in a file, or the zero Record if it holds none.
func Read(path string) (r Record) {
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &r) != nil {
		return Record{}
	}
	return r
}

// Holds reports whether every input and output is as it was.
func (r Record) Holds() bool {
	for path, digest := range r.Digests {
		if Digest(path) != digest {
			return false
		}
	}
	return len(r.Digests) > 0
}

// Digest hashes a file's bytes, or the names in a folder other than those that editors and
// Python leave there. It is empty if the path cannot be read.
func Digest(path string) string {
	hash := sha256.New()
	if entries, err := os.ReadDir(path); err == nil {
		for _, entry := range entries {
			if name := entry.Name(); !strings.HasPrefix(name, ".") && name != "__pycache__" {
				hash.Write([]byte(name + "/"))
			}
		}
		return hex.EncodeToString(hash.Sum(nil))
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}
