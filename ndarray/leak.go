package ndarray

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/internal/checked"
)

const (
	leakProfileName = "ndbridge.buffers"
	maxOriginFrames = 32
)

// origin records where a live buffer was made.
type origin struct {
	what  string // Its dtype, shape and device.
	bytes int64
	place place
}

// place is the key by which a report groups buffers.
type place struct {
	label string // From a caller in another language.
	stack [maxOriginFrames]uintptr
}

var (
	tracking    atomic.Bool
	leakProfile = sync.OnceValue(func() *pprof.Profile { return pprof.NewProfile(leakProfileName) })
	origins     = struct {
		sync.Mutex
		byBuffer map[uint64]*origin
	}{byBuffer: map[uint64]*origin{}}
)

var leakReportWanted = !slices.Contains([]string{"", "0"}, os.Getenv("NDBRIDGE_LEAKS"))

func init() { TrackLeaks(leakReportWanted) }

// TrackLeaks starts or stops recording where each new buffer is made, and
// returns the setting before. NDBRIDGE_LEAKS=1 in the environment starts it with
// the program. Until they are freed, recorded buffers appear in [LeakReport] and
// in the [runtime/pprof] profile "ndbridge.buffers".
func TrackLeaks(on bool) (previous bool) {
	if on {
		leakProfile()
	}
	return tracking.Swap(on)
}

// trackOrigin is called on each new buffer.
func (b *buffer) trackOrigin() {
	if tracking.Load() && b.alloc != (collectedAlloc{}) {
		b.recordOrigin()
	}
}

func (b *buffer) recordOrigin() {
	const ownFrames = 3 // recordOrigin, trackOrigin and allocate.
	id, t := b.id, &b.tensor
	o := &origin{what: fmt.Sprintf("%v%v on %v", t.DType, t.Shape, t.Device), bytes: max(int64(b.charge), 0)}
	if b.charge < 0 {
		o.what += ", borrowed"
	}
	runtime.Callers(ownFrames+1, o.place.stack[:])
	leakProfile().Add(o, ownFrames+1)
	origins.Lock()
	origins.byBuffer[id] = o
	origins.Unlock()
	b.onFree(func() {
		leakProfile().Remove(o)
		origins.Lock()
		delete(origins.byBuffer, id)
		origins.Unlock()
	})
}

// labelOrigin names the place where b was made, unless it has a name.
func (b *buffer) labelOrigin(label string) {
	if checked.On {
		b.setCheckedOrigin((&place{label: label}).forCheckedMode())
	}
	origins.Lock()
	defer origins.Unlock()
	if o := origins.byBuffer[b.id]; o != nil && o.place.label == "" {
		o.place.label = label
	}
}

// LeakReport describes the live buffers that were made under [TrackLeaks],
// grouped by place, largest first. It is empty if there are none.
func LeakReport() string { return leakReportAfter(0) }

// leakGroup is the buffers from one place. Its origin is that of the first.
type leakGroup struct {
	origin
	firstID           uint64
	count, totalBytes int64
}

func leakReportAfter(bufferID uint64) string {
	var report strings.Builder
	for _, g := range groupOrigins(bufferID) {
		if g.count == 1 {
			fmt.Fprintf(&report, "1 live buffer of %d bytes (%s), made at:\n", g.totalBytes, g.what)
		} else {
			fmt.Fprintf(&report, "%d live buffers of %d bytes in all (the first %s), made at:\n", g.count, g.totalBytes, g.what)
		}
		g.place.write(&report)
	}
	return report.String()
}

func groupOrigins(after uint64) (groups []*leakGroup) {
	byPlace := map[place]*leakGroup{}
	origins.Lock()
	defer origins.Unlock()
	for id, o := range origins.byBuffer {
		if id <= after {
			continue
		}
		g := byPlace[o.place]
		if g == nil {
			g = new(leakGroup)
			byPlace[o.place], groups = g, append(groups, g)
		}
		if g.count == 0 || id < g.firstID {
			g.origin, g.firstID = *o, id
		}
		g.count++
		g.totalBytes += o.bytes
	}
	slices.SortFunc(groups, func(a, b *leakGroup) int {
		return cmp.Or(cmp.Compare(b.totalBytes, a.totalBytes), cmp.Compare(a.firstID, b.firstID))
	})
	return groups
}

// write lists the calls, innermost first.
func (p *place) write(report *strings.Builder) {
	stack := p.stack[:]
	if end := slices.Index(stack, 0); end >= 0 {
		stack = stack[:end]
	}
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !isPlumbing(frame.Function) {
			fmt.Fprintf(report, "    %s:%d in %s\n", frame.File, frame.Line, frame.Function[strings.LastIndexByte(frame.Function, '/')+1:])
		}
	}
	for line := range strings.Lines(p.label) {
		fmt.Fprintf(report, "    %s\n", strings.TrimSuffix(line, "\n"))
	}
}

// isPlumbing picks the frames that say nothing about the caller.
func isPlumbing(function string) bool {
	const module = "github.com/ndbridge/ndbridge/"
	return slices.ContainsFunc([]string{"runtime.", "testing.", "_cgoexp_", module + "cbridge.", module + "internal/"},
		func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}
