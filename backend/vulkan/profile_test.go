package vulkan_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/test/vktest"
)

// diary keeps events by their kind.
type diary struct {
	mu     sync.Mutex
	events map[event.Kind][]event.Event
}

func (d *diary) observer(kernels bool) *event.Observer {
	d.events = map[event.Kind][]event.Event{}
	return &event.Observer{Kernels: kernels, Receive: func(e event.Event) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.events[e.Kind] = append(d.events[e.Kind], e)
	}}
}

// negation is a plan that negates two words.
func negation() *plan.Plan {
	each := kernel.Affine{Strides: []int{1}}
	var s script
	s.Steps = []plan.Step{{Operands: []plan.Place{s.param(8, false), s.result(8)}, Kernel: &kernel.Kernel{
		Kind:     kernel.Map,
		Dims:     []kernel.Dim{{Size: 2, Role: kernel.Row}},
		Operands: []kernel.Operand{{DType: ir.Int32, Len: 2, Read: true}, {DType: ir.Int32, Len: 2, Write: true}},
		Values: []kernel.Value{
			{Op: ir.Load, DType: ir.Int32, Access: kernel.Access{Operand: 0, Index: each}},
			{Op: ir.Neg, DType: ir.Int32, Args: []int{0}},
		},
		Stores: []kernel.Store{{Value: 1, Access: kernel.Access{Operand: 1, Index: each}}},
	}}}
	return &s.Plan
}

func TestEachDispatchIsTimedAloneAndWithinItsRun(t *testing.T) {
	for name, cfg := range map[string]vktest.Config{
		"native":        {},
		"cut":           {Staging: true, MaxWork: 1},
		"no timestamps": {Staging: true, NoTimestamps: true},
	} {
		t.Run(name, func(t *testing.T) {
			var seen diary
			cfg.Observer = seen.observer(true)
			s := chain(3, 0)
			for i := range s.Steps {
				s.Steps[i].Kernel = negation().Steps[0].Kernel
			}
			last := &s.launches[2]
			last.Config, last.Dispatches = "twice", append(last.Dispatches, last.Dispatches...)
			p := s.load(t, vktest.Open(t, cfg))
			replay := capture(t, p, nil).Replay

			for _, run := range []func(_ context.Context, _, _ []backend.Arg) error{p.Run, replay, replay, p.Run} {
				clear(seen.events)
				at := event.Now()
				assert.Equal(t, words(4, 8), apply(t, run))
				end := event.Now()

				var names []string
				var total event.Event
				for _, e := range seen.events[event.Kernel] {
					assert.False(t, e.Start.Before(at))
					at, names = e.Start.Add(e.Duration), append(names, e.Name)
					total.FLOPs, total.Bytes, total.Duration = total.FLOPs+e.FLOPs, total.Bytes+e.Bytes, total.Duration+e.Duration
				}
				assert.False(t, end.Before(at))
				assert.Equal(t, []string{"map 2", "map 2", "map 2 (twice)", "map 2 (twice)"}, names)
				assert.Equal(t, []int64{3 * 2, 3 * 16}, []int64{total.FLOPs, total.Bytes})
				assert.Positive(t, total.Duration)
			}
		})
	}
}

func TestTimestampsWrapAroundAndAreFittedIntoTheHostsWait(t *testing.T) {
	for name, c := range map[string]struct {
		bits   int
		period float64
		ticks  []uint64
		want   []time.Duration // each start and end, in a wait of 100
	}{
		"centred":       {64, 2, []uint64{1000, 1010, 1015, 1020}, []time.Duration{30, 50, 60, 70}},
		"wrapped":       {36, 1, []uint64{1<<36 - 5, 15}, []time.Duration{40, 60}},
		"a fast clock":  {64, 1, []uint64{0, 50, 100, 200}, []time.Duration{0, 25, 50, 100}},
		"a step behind": {64, 1, []uint64{10, 20, 19, 29}, []time.Duration{40, 50, 50, 60}},
	} {
		assert.Equal(t, c.want, vulkan.Place(c.bits, c.period, c.ticks, 100), name)
	}
}

func TestCompilingAndTheDiskCacheAreObservedAndNothingIsTimedUnasked(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []map[event.Kind]int{
		{event.CacheLoad: 1, event.Shader: 1, event.Pipeline: 1, event.CacheSave: 1},
		{event.CacheLoad: 1, event.Pipeline: 1},
	} {
		var seen diary
		driver := &vktest.Driver{Fault: func(command string) vktest.Result {
			assert.NotContains(t, command, "Query")
			return vktest.Success
		}}
		d := vktest.Open(t, vktest.Config{Config: vulkan.Config{CacheDir: dir, Observer: seen.observer(false)}, Driver: driver})
		apply(t, keyed("a").load(t, d).Run)
		require.NoError(t, d.Close())
		got := map[event.Kind]int{}
		for kind, events := range seen.events {
			got[kind] = len(events)
		}
		assert.Equal(t, want, got)
	}
}

func TestCarriedKernelsAreNotGeneratedUnlessTheyAreUnreadable(t *testing.T) {
	entries := map[string][]byte{}
	require.NoError(t, vktest.Open(t, vktest.Config{}).(backend.Carrier).Collect(negation(), entries))
	require.Len(t, entries, 1)
	for generated := range int64(2) {
		d := vktest.Open(t, vktest.Config{})
		d.(backend.Carrier).Seed(entries)
		p, err := d.Load(negation())
		require.NoError(t, err)
		assert.Equal(t, words(0xffffffff, 0xfffffffe), apply(t, p.Run))
		assert.Equal(t, generated, d.Stats().ShadersGenerated)
		for key := range entries {
			entries[key] = []byte{1}
		}
	}
}
