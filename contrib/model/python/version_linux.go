package python

import (
	"fmt"
	"sync"
)

// version is the code and data that a model's workers have loaded. All must load the same.
type version struct {
	mu        sync.Mutex
	checksums map[string]string // By the name of a module or a file.
}

// admit records what a worker has loaded, and fails if another has loaded it otherwise.
func (v *version) admit(checksums map[string]string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, checksum := range checksums {
		if first, seen := v.checksums[name]; seen && first != checksum {
			return fmt.Errorf("%s has changed since the model was started, and one model must not serve two versions: start a new one", name)
		}
	}
	for name, checksum := range checksums {
		v.checksums[name] = checksum
	}
	return nil
}
