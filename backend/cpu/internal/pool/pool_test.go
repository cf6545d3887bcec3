package pool

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tally counts the runs of each task, and the times that two shared a thread.
type tally struct {
	runs    []int
	busy    []atomic.Bool
	clashes atomic.Int32
	delay   time.Duration
}

func (t *tally) Do(thread, task int) {
	if t.busy[thread].Swap(true) {
		t.clashes.Add(1)
	}
	time.Sleep(t.delay)
	t.runs[task]++
	t.busy[thread].Store(false)
}

func TestEveryTaskRunsOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		jobs         int
		delay, pause time.Duration
		busy         bool
	}{
		"polling":              {jobs: 5000},
		"the caller sleeps":    {jobs: 6, delay: 3 * pollTime},
		"the helpers sleep":    {jobs: 20, pause: 5 * pollTime},
		"busy":                 {jobs: 20, pause: 5 * pollTime, busy: true},
		"busy, with long gaps": {jobs: 4, pause: 2 * busyTime, busy: true},
		"the helpers expire":   {jobs: 4, pause: idleTime},
	} {
		t.Run(name, func(t *testing.T) {
			for _, threads := range []int{1, 2, 16} {
				p := New(threads)
				p.SetBusy(tc.busy)
				for i := range tc.jobs {
					job := &tally{runs: make([]int, i*7%40), busy: make([]atomic.Bool, threads), delay: tc.delay}
					p.Run(job, len(job.runs))
					for task, runs := range job.runs {
						if runs != 1 {
							require.Equal(t, 1, runs, "task %d of job %d on %d threads", task, i, threads)
						}
					}
					assert.Zero(t, job.clashes.Load())
					time.Sleep(tc.pause)
				}
				p.Close()
			}
		})
	}
}

// meeting is a job whose tasks each wait for all the others to start.
type meeting struct {
	absent atomic.Int32
	met    chan struct{}
}

func (m *meeting) Do(_, _ int) {
	if m.absent.Add(-1) == 0 {
		close(m.met)
	}
	<-m.met
}

func TestAllThreadsTakePart(t *testing.T) {
	p := New(5)
	defer p.Close()
	for _, pause := range []time.Duration{0, 0, 5 * pollTime, 2 * idleTime} {
		time.Sleep(pause)
		m := &meeting{met: make(chan struct{})}
		m.absent.Store(5)
		p.Run(m, 5)
		assert.Zero(t, m.absent.Load())
	}
}

func TestHelpersRestEvenIfABusyPoolGetsNoWork(t *testing.T) {
	p := New(2)
	defer p.Close()
	p.SetBusy(true)
	p.Run(&tally{runs: make([]int, 2), busy: make([]atomic.Bool, 2)}, 2)
	assert.Eventually(t, func() bool { return p.helpers[0].state.Load() != awake }, 10*time.Second, time.Millisecond)
}

func TestLongPollingIsASmallShareOfAThreadsTime(t *testing.T) {
	var a allowance
	now := time.Now()
	pollFully := func() (polled time.Duration) {
		const round = 10 * time.Microsecond
		for more := true; more; now, polled = now.Add(round), polled+round {
			more = a.spend(now, now.Add(round))
		}
		return polled
	}
	assert.Equal(t, busyTime, pollFully())
	now = now.Add(7 * time.Millisecond)
	assert.Equal(t, time.Millisecond, pollFully(), "after some work")
	now = now.Add(time.Hour)
	assert.Equal(t, busyTime, pollFully(), "after a rest")
}
