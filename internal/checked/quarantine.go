package checked

import (
	"cmp"
	"math"
	"sync"
	"unsafe"
)

// The quarantine holds address space, and no memory. It always has room for one mapping.
const (
	maxQuarantined      = 4096
	maxQuarantinedBytes = min(64<<30, math.MaxInt/8)
)

type quarantined struct {
	pages []byte
	slot  int
}

var quarantine = struct {
	sync.Mutex
	queue  []quarantined // Oldest first.
	bytes  int
	origin map[unsafe.Pointer]*Place // Of each live mapping, by its first element.
}{origin: map[unsafe.Pointer]*Place{}}

// SetOrigin says where the array at data was made. Its mapping must end in [Quarantine].
func SetOrigin(data unsafe.Pointer, place *Place) {
	quarantine.Lock()
	defer quarantine.Unlock()
	quarantine.origin[data] = place
}

// Origin returns what [SetOrigin] was told, or nil.
func Origin(data unsafe.Pointer) *Place {
	quarantine.Lock()
	defer quarantine.Unlock()
	return quarantine.origin[data]
}

// Quarantine takes a whole mapping, whose array lay at data, in place of unmapping it.
// The memory goes at once. The addresses stay out of use until newer ones push them out.
func Quarantine(pages []byte, data unsafe.Pointer) {
	quarantine.Lock()
	defer quarantine.Unlock()
	place := cmp.Or(quarantine.origin[data], unknownPlace)
	delete(quarantine.origin, data)
	for q := &quarantine; len(q.queue) == maxQuarantined || len(q.queue) > 0 && len(pages) > maxQuarantinedBytes-q.bytes; {
		oldest := q.queue[0]
		q.queue[0], q.queue, q.bytes = quarantined{}, q.queue[1:], q.bytes-len(oldest.pages)
		forget(oldest.slot)
		unmap(oldest.pages)
	}
	if revoke(pages) != nil {
		unmap(pages)
		return
	}
	quarantine.queue = append(quarantine.queue, quarantined{pages, explainFaults(pages, usedAfterFree, place)})
	quarantine.bytes += len(pages)
}
