package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/reprise/reprise/engine"
)

// A result is what was measured of a contender. Times are of one call.
type result struct {
	Workload  string `json:"workload"`
	Synthetic bool   `json:"synthetic_weights,omitempty"`
	Device    string `json:"device"` // Reprise's, which a peer runs beside
	Peer      string `json:"peer,omitempty"`
	Name      string `json:"device_name"`
	GPU       bool   `json:"gpu"`
	Software  bool   `json:"software_driver"` // if so, the times say nothing of a GPU
	Mode      string `json:"mode"`

	// As is the GPU whose kernels the device ran. The times say nothing of that GPU.
	As imitation `json:"as,omitempty"`

	// A result with an Error has no times. Wrong says that it ran, and failed its check.
	Error      string  `json:"error,omitempty"`
	Wrong      bool    `json:"wrong,omitempty"`
	Difference float64 `json:"difference"`          // that the check found
	Unchecked  bool    `json:"unchecked,omitempty"` // by the CPU backend, though it is another device's

	First  float64   `json:"first_call_seconds"` // compilation included
	Rounds []float64 `json:"round_seconds"`
	Median float64   `json:"median_seconds"`
	Spread float64   `json:"spread"` // between the quartiles, as a share of the median
	Rate   float64   `json:"rate"`
	Unit   string    `json:"rate_unit"`

	Versus []versus `json:"versus,omitempty"`

	// These set the result against another variant's, on the same device and in the same mode.
	Baseline   string  `json:"baseline,omitempty"`
	TimeRatio  float64 `json:"time_over_baseline,omitempty"`
	ArenaRatio float64 `json:"arena_over_baseline,omitempty"`

	Counts  *counts      `json:"counts,omitempty"` // nil for a peer
	Profile []kernelTime `json:"profile,omitempty"`
}

// versus sets a result against one mode of a peer.
type versus struct {
	Peer   string  `json:"peer"`
	Mode   string  `json:"mode"`
	Speed  float64 `json:"speed"`            // the peer's median over ours
	Target float64 `json:"target,omitempty"` // only where both ran on a GPU
}

func (r *result) String() string { return fmt.Sprintf("%s (%s, %s)", r.Workload, r.runner(), r.Mode) }

func (r *result) runner() string { return cmp.Or(r.Peer, r.As.label(r.Device)) }

func (r *result) rate() string { return figure(r.Rate) + " " + r.Unit }

func (r *result) title() string {
	if r.Synthetic {
		return r.Workload + " (synthetic weights)"
	}
	return r.Workload
}

// fail records the first error, if this is one.
func (r *result) fail(err error) {
	if err != nil && r.Error == "" {
		r.Error, r.Wrong, r.Rounds = err.Error(), errors.Is(err, errWrong), nil
	}
}

// againstBest returns the ratio to the fastest mode of each peer.
func (r *result) againstBest() []versus {
	sorted := slices.SortedFunc(slices.Values(r.Versus), func(a, b versus) int {
		return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Speed, b.Speed))
	})
	return slices.CompactFunc(sorted, func(a, b versus) bool { return a.Peer == b.Peer })
}

func describe(d engine.DeviceInfo) string {
	if d.Spec == "cpu" {
		return d.Name
	}
	return fmt.Sprintf("%s, %s, %s", d.Name, d.Driver, d.Kind)
}

// summarise gives the contenders' results all that follows from their rounds.
func summarise(w workload, contenders []*contender) {
	for _, c := range contenders {
		sorted := slices.Sorted(slices.Values(c.Rounds))
		quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, sorted, nil) }
		c.Median = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
		c.Spread = (quantile(0.75) - quantile(0.25)) / c.Median
		c.Rate = c.variant.task.amount() / c.Median
	}
	for _, c := range contenders {
		for _, other := range contenders {
			switch {
			case other.Device != c.Device:
			case other.Workload == c.Workload && other.Peer != "" && c.Peer == "":
				v := versus{Peer: other.Peer, Mode: other.Mode, Speed: other.Median / c.Median}
				if c.GPU && other.GPU && other.Peer == pytorch.name {
					v.Target = c.variant.targets[other.Mode]
				}
				c.Versus = append(c.Versus, v)
			case c.variant.baseline != "" && other.Workload == w.path(c.variant.baseline) && other.Peer == c.Peer && other.Mode == c.Mode:
				c.Baseline, c.TimeRatio = other.Workload, c.Median/other.Median
				if c.Counts != nil && other.Counts.Arena > 0 {
					c.ArenaRatio = float64(c.Counts.Arena) / float64(other.Counts.Arena)
				}
			}
		}
	}
}
