package python

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestQueuePrefersCallsThatCanFinish(t *testing.T) {
	q := queue{ready: make(chan struct{}, 1), usual: time.Hour}
	var jobs []*job
	for _, left := range []time.Duration{time.Minute, time.Hour, 3 * time.Hour, 9 * time.Hour, 2 * time.Minute} {
		ctx, cancel := context.WithTimeout(t.Context(), left)
		t.Cleanup(cancel)
		jobs = append(jobs, &job{ctx: ctx})
		q.add(jobs[len(jobs)-1])
	}
	q.remove(jobs[1])
	for _, i := range []int{2, 3, 4, 0} {
		<-q.ready
		require.Same(t, jobs[i], q.next())
	}
	require.Nil(t, q.next())
}
