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

const remembered = 8

type class struct {
	times   []time.Duration // The oldest first.
	expires time.Time
}

func (h *history) add(size int64, start, end time.Time) {
	if !h.warm { // A first run often compiles or loads something.
		h.warm = true
		return
	}
	c, took := &h.classes[bits.Len64(uint64(size))], end.Sub(start)
	if start.After(c.expires) {
		c.times = c.times[:0]
	} else if len(c.times) == remembered {
		c.times = slices.Delete(c.times, 0, 1)
	}
	// Times that shed every call would never be corrected. So one call in a while is tried.
	c.times, c.expires = append(c.times, took), end.Add(max(time.Second, 10*took))
}

// estimate returns how long a run of that size takes at least, and at most but for an outlier.
// It goes by the nearest size that is no larger. If there is none, both are 0.
func (h *history) estimate(size int64, now time.Time) (least, most time.Duration) {
	for i := bits.Len64(uint64(size)); i >= 0; i-- {
		if c := &h.classes[i]; len(c.times) > 0 && now.Before(c.expires) {
			times := append(make([]time.Duration, 0, remembered), c.times...)
			slices.Sort(times)
			return times[0], times[max(len(times)-2, 0)]
		}
	}
	return 0, 0
}
