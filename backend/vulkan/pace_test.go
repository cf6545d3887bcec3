package vulkan

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/vkshaders/shader"
)

// layers is a program that alternates two shaders, on a GPU that exists only as
// their speeds. It needs no driver.
type layers struct {
	recording
	rates map[*pace]float64 // operations a second
	stall time.Duration     // added to the next submission
}

func newLayers(work [2]int64, rates [2]float64) *layers {
	l := &layers{rates: map[*pace]float64{}}
	var layer []dispatch
	for i := range work {
		layer = append(layer, dispatch{pace: new(pace), work: work[i], cut: shader.Cut{Groups: 4096, Least: 4}})
		l.rates[layer[i].pace] = rates[i]
	}
	l.program = &program{gpu: &gpu{pacer: newPacer(PolicyFor(backend.Integrated))}, dispatches: slices.Repeat(layer, 12)}
	return l
}

// replay sizes each submission while the one before it runs, and returns their times.
func (l *layers) replay() (times []time.Duration) {
	var pending []*workload
	wait := func(most int) {
		for ; len(pending) > most; pending = pending[1:] {
			took := l.stall
			for _, s := range pending[0].shares {
				took += time.Duration(s.work / l.rates[s.of] * float64(time.Second))
			}
			l.program.gpu.pacer.learn(pending[0], 0, took)
			l.stall, times = 0, append(times, took)
		}
	}
	for at := (position{}); at.dispatch < len(l.program.dispatches); wait(vk.MaxPending - 1) {
		next := new(workload)
		at, pending = l.fill(next, at), append(pending, next)
	}
	wait(0)
	return times
}

// The last run of a cut dispatch shares its submission with the next shader.
func TestASlowShaderBetweenFastOnesSettlesAtItsOwnPace(t *testing.T) {
	for work := int64(5e9); work <= 20e9; work += 1e9 {
		l := newLayers([2]int64{work, 10e9}, [2]float64{20e9, 2e12})
		l.replay()
		l.replay()
		times, generation := l.replay(), l.program.gpu.pacer.generation
		assert.LessOrEqual(t, slices.Max(times), 2*partTime, work)
		assert.Equal(t, times, l.replay(), work)
		assert.Equal(t, generation, l.program.gpu.pacer.generation, work)
	}
}

func TestAStallDoesNotSlowAShaderForGood(t *testing.T) {
	for _, stall := range []time.Duration{20 * time.Millisecond, 60 * time.Millisecond, 150 * time.Millisecond, 10 * time.Second} {
		for _, work := range []int64{1e8, 1e9, 4e9} {
			l := newLayers([2]int64{work, 1e9}, [2]float64{10e12, 10e12})
			l.stall = stall
			for range 4 {
				l.replay()
			}
			assert.Len(t, l.replay(), 1, "%v, %d", stall, work)
		}
	}
}

// Such a dispatch is cut, so its runs have no neighbours from which to gain a pace.
func TestAStallDoesNotSlowAttentionOverAKVCacheForGood(t *testing.T) {
	settled := func(stall time.Duration) int {
		l := newLayers([2]int64{8e9, 8e9}, [2]float64{1e12, 1e12})
		l.program.dispatches, l.stall = l.program.dispatches[:1], stall
		l.program.dispatches[0].mayDoLess = true
		l.replay()
		return len(l.replay())
	}
	assert.Equal(t, settled(0), settled(time.Second))
}
