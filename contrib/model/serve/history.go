package serve

import (
	"math/bits"
	"slices"
	"time"
)

// history has the times of a model's latest runs, by the bit length of their inputs' size.
type history struct {
	warm    bool
	classes [65]class
}

const (
	remembered = 8
	// Times that shed every call would never be corrected. So they count only for this long.
	trusted = time.Second
)

type class struct {
	times  []time.Duration // The oldest first.
	latest time.Time
}

func (h *history) add(size int64, start, end time.Time) {
	if !h.warm { // A first run often compiles or loads something.
		h.warm = true
		return
	}
	c := &h.classes[bits.Len64(uint64(size))]
	if len(c.times) == remembered {
		c.times = slices.Delete(c.times, 0, 1)
	}
	c.times, c.latest = append(c.times, end.Sub(start)), end
}

// estimate returns how long a run of that size takes at least, and at most but for an outlier.
// It goes by the nearest size that is no larger, and has run twice. If there is none, both are 0.
func (h *history) estimate(size int64, now time.Time) (least, most time.Duration) {
	for i := bits.Len64(uint64(size)); i >= 0; i-- {
		if c := &h.classes[i]; len(c.times) > 1 && now.Sub(c.latest) < trusted {
			times := append(make([]time.Duration, 0, remembered), c.times...)
			slices.Sort(times)
			return times[0], times[len(times)-2]
		}
	}
	return 0, 0
}
