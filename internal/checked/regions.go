package checked

import (
	"sync"
	"unsafe"
)

// The mistakes that a fault can mean.
var (
	usedAfterFree = newText("ndbridge: checked mode: a slice was used after its array was closed, or its call had returned. " +
		"The array was made at:\n")
	wroteReadOnly = newText("ndbridge: checked mode: a slice of an In, or of another read-only argument, was written. " +
		"The array was made at:\n")
)

// Place says where an array was made, in indented lines. It lasts for good, since the
// signal handler may read it at any time.
type Place struct{ text }

const maxPlaces = 16384

var (
	unknownPlace = &Place{newText("    a place that was not recorded\n")}
	places       = struct {
		sync.Mutex
		byKey map[any]*Place
	}{byKey: map[any]*Place{}}
)

// PlaceFor returns the place that a comparable key stands for. It calls describe the first time.
func PlaceFor(key any, describe func() string) *Place {
	places.Lock()
	defer places.Unlock()
	p := places.byKey[key]
	if p == nil {
		if len(places.byKey) == maxPlaces {
			return unknownPlace
		}
		p = &Place{newText(describe())}
		places.byKey[key] = p
	}
	return p
}

// String returns the lines. A nil Place has none.
func (p *Place) String() string {
	if p == nil {
		return ""
	}
	return p.value
}

// region is protected memory.
type region struct {
	start, end uintptr
	mistake    text
	place      *Place
}

const maxRegions = maxReserved + maxQuarantined

var regions struct {
	sync.Mutex
	slots []region
	free  []int
}

// explainFaults records what a fault in pages means, until [forget] gets the slot.
func explainFaults(pages []byte, mistake text, place *Place) (slot int) {
	start := uintptr(unsafe.Pointer(&pages[0]))
	r := region{start, start + uintptr(len(pages)), mistake, place}
	regions.Lock()
	defer regions.Unlock()
	if last := len(regions.free) - 1; last >= 0 {
		slot, regions.free = regions.free[last], regions.free[:last]
	} else {
		slot, regions.slots = len(regions.slots), append(regions.slots, region{})
	}
	regions.slots[slot] = r
	publish(slot, r)
	return slot
}

func forget(slot int) {
	regions.Lock()
	defer regions.Unlock()
	regions.slots[slot], regions.free = region{}, append(regions.free, slot)
	publish(slot, region{place: unknownPlace})
}

// Explain returns the mistake behind a recovered panic, or "" if it is no fault of this mode's.
func Explain(cause any) string {
	fault, ok := cause.(interface{ Addr() uintptr })
	if !ok {
		return ""
	}
	address := fault.Addr()
	regions.Lock()
	defer regions.Unlock()
	for _, r := range regions.slots {
		if r.start <= address && address < r.end {
			return r.mistake.value + r.place.value
		}
	}
	return ""
}
