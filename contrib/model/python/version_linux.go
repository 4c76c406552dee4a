package python

import (
	"fmt"
	"sync"
	"time"
)

// version is the code and data that a model's workers have loaded. All must load the same.
type version struct {
	mu        sync.Mutex
	checksums map[string]string // By the name of a module or a file.
	started   int64             // When the first workers were ready, in Unix nanoseconds. Until then, zero.
}

// start records that the first workers are ready.
func (v *version) start() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.started = time.Now().UnixNano()
}

// admit records what a worker has loaded, and fails if another has loaded it otherwise. A file
// that no other has loaded may be a cache that the first workers wrote, but not a later checkpoint.
func (v *version) admit(checksums map[string]string, dates map[string]int64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, checksum := range checksums {
		first, seen := v.checksums[name]
		if seen && first != checksum || !seen && v.started != 0 && dates[name] > v.started {
			return fmt.Errorf("%s has changed since the model was started, and one model must not serve two versions: start a new one", name)
		}
	}
	for name, checksum := range checksums {
		v.checksums[name] = checksum
	}
	return nil
}
