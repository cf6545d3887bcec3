package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/engine"
)

// kernelTime is what the kernels of one name, and so of one kind and size, do in a call.
type kernelTime struct {
	Name    string  `json:"name"`
	Runs    float64 `json:"runs"`
	Seconds float64 `json:"seconds"`
	FLOPs   float64 `json:"flops"`
	Bytes   float64 `json:"bytes"`
}

// profile runs a round of a contender's task on a new engine, since timing each
// kernel slows a call down. It returns the kernels, the longest first.
func (b *benchmark) profile(ctx context.Context, c *contender, mode engine.Mode) (_ []kernelTime, err error) {
	kernels, weight := map[string]kernelTime{}, 1/float64(c.calls)
	add := func(e engine.Event) {
		if k := kernels[e.Name]; e.Kind == engine.EventKernel {
			kernels[e.Name] = kernelTime{
				Name: e.Name, Runs: k.Runs + weight, Seconds: k.Seconds + weight*e.Duration.Seconds(),
				FLOPs: k.FLOPs + weight*float64(e.FLOPs), Bytes: k.Bytes + weight*float64(e.Bytes),
			}
		}
	}
	s, err := openSession(ctx, b.engineFlags, c.variant, c.Device, mode, engine.Observe(add), engine.TimeKernels())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.eng.Close()) }()
	if _, _, err := s.run(ctx, 1); err != nil {
		return nil, err
	}
	clear(kernels)
	result, err := s.repeat(ctx, c.calls)
	if err != nil {
		return nil, err
	}
	result.Release()
	if len(kernels) == 0 {
		fmt.Fprintf(b.progress, "%v has no profile: the device does not time its kernels\n", c.result)
	}
	return slices.SortedFunc(maps.Values(kernels), func(a, b kernelTime) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Name, b.Name))
	}), nil
}

// writeProfiles lists each result's longest kernels.
func writeProfiles(d document, results []*result, most int) {
	for _, r := range results {
		total := 0.0
		for _, k := range r.Profile {
			total += k.Seconds
		}
		shown := r.Profile[:min(most, len(r.Profile))]
		caption := fmt.Sprintf("Kernels of %v, timed by the device: %d of %d kinds and sizes, which take %s in all. "+
			"Bytes are counted as if each element moved once, and attention as if its cache were full.", r, len(shown), len(r.Profile), duration(total))
		writeTable(d, caption, []column[kernelTime]{
			{"kernel", func(k kernelTime) string { return k.Name }},
			{"runs", func(k kernelTime) string { return fmt.Sprintf("%.0f", k.Runs) }},
			{"time", func(k kernelTime) string { return duration(k.Seconds) }},
			{"share", func(k kernelTime) string { return fmt.Sprintf("%.1f%%", 100*k.Seconds/total) }},
			{"GFLOP/s", func(k kernelTime) string { return billions(k.FLOPs, k.Seconds) }},
			{"GB/s", func(k kernelTime) string { return billions(k.Bytes, k.Seconds) }},
		}, shown)
	}
}

// billions writes a rate, unless the time was too short for the device's clock.
func billions(count, seconds float64) string {
	if count == 0 || seconds == 0 {
		return ""
	}
	return figure(count / seconds / 1e9)
}
