package vulkan

import (
	"maps"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/plan"
)

var _ backend.Carrier = (*gpu)(nil)

func (d *gpu) Collect(p *plan.Plan, entries map[string][]byte) error {
	loaded, err := d.Load(p)
	if err != nil {
		return err
	}
	defer loaded.Release()
	store := d.pipelines.store
	for _, held := range loaded.(*program).pipelines {
		key := store.seedKey(kernelEntry(held.dispatch.Key))
		if entries[key] != nil {
			continue
		}
		// Neither the code nor the driver's data is kept in memory.
		kernel := stored{code: held.dispatch.Code()}
		again, err := d.pipelines.create(&held.dispatch, &kernel, true)
		if err != nil {
			return d.report(err)
		}
		d.vk.DestroyPipeline(again)
		entries[key] = kernel.encode()
	}
	for _, s := range d.autotuner.problems(p) {
		// An entry would outrank the disk cache, and keep a default from being checked.
		if decided, ok := d.autotuner.decision(s.key); ok && !decided.passing {
			entries[store.seedKey(s.entry)] = decided.encode()
		}
	}
	d.checker.collect(entries)
	return d.report(nil)
}

func (d *gpu) Seed(entries map[string][]byte) {
	s := d.pipelines.store
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.seeds, entries)
}
