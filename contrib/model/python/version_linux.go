package python

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// files is what a worker has loaded since its last reply, by the name of each module or file.
type files struct {
	Loaded map[string]string // Their checksums.
	Dates  map[string]int64  // When those of the import last changed, in Unix nanoseconds.
	Data   []string          // Those that are not modules.
}

// version is the code and data that a model's workers have loaded. All must load the same.
type version struct {
	mu        sync.Mutex
	checksums map[string]string
	// When the first workers were launched and ready, in Unix nanoseconds. Until then, both are zero.
	launched, ready int64
}

// start records that the first workers are ready.
func (v *version) start(launched time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.launched, v.ready = launched.UnixNano(), time.Now().UnixNano()
}

// admit records what a worker has loaded, and fails if another has loaded it otherwise.
func (v *version) admit(f files) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, checksum := range f.Loaded {
		if first, seen := v.checksums[name]; seen && first != checksum || !seen && v.isForeign(f, name) {
			return fmt.Errorf("%s has changed since the model was started, and one model must not serve two versions: start a new one", name)
		}
	}
	maps.Copy(v.checksums, f.Loaded)
	return nil
}

// isForeign judges a file that no other worker has loaded. It may be a cache that the first workers
// wrote, or a module that reads one, but not a later or an earlier checkpoint.
func (v *version) isForeign(f files, name string) bool {
	date, isDated := f.Dates[name]
	return isDated && v.ready != 0 && (date > v.ready || date < v.launched && slices.Contains(f.Data, name))
}
