// Package helper starts goroutines that share short work, and waits for them. Go's own ways
// of doing both can take longer than such work does.
package helper

import (
	"time"

	"github.com/ndbridge/ndbridge/internal/system"
)

// WakeTime is about how long waking a thread takes, and so the least time worth polling for.
const WakeTime = 100 * time.Microsecond

// Start runs work on so many new goroutines, away from the caller's processor.
func Start(count int, work func()) {
	if count <= 0 {
		return
	}
	caller := system.Processor()
	for range count {
		go func() {
			// When the other processors are busy, as while torch's workers spin after their
			// work, Linux wakes a thread on the caller's, where the two would only take turns.
			system.Leave(caller)
			work()
		}()
	}
	go func() {}() // Go holds back the newest goroutine for this thread, so let that be no helper.
}

// Poll reports whether ready became true in time. It also counts its tries, since
// the clock stands still under testing/synctest.
func Poll(limit time.Duration, ready func() bool) bool {
	start := time.Now()
	for tries := 0; !ready(); tries++ {
		if time.Since(start) > limit || tries > int(limit/5) {
			return false
		}
	}
	return true
}
