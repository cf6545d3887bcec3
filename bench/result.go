package main

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/reprise/reprise/engine"
)

// A result is what was measured of a contender. Times are of one call.
type result struct {
	Workload string `json:"workload"`
	Device   string `json:"device"`
	Name     string `json:"device_name"`
	Software bool   `json:"software_driver"` // if so, the times say nothing of a GPU
	Mode     string `json:"mode"`

	First  float64   `json:"first_call_seconds"` // compilation included
	Rounds []float64 `json:"round_seconds"`
	Median float64   `json:"median_seconds"`
	Spread float64   `json:"spread"` // between the quartiles, as a share of the median
	Rate   float64   `json:"rate"`
	Unit   string    `json:"rate_unit"`

	// Speedup is the median of PyTorch's better mode, over this one.
	Speedup float64 `json:"speedup_over_pytorch,omitempty"`

	// These set the result against another variant's, on the same device and in the same mode.
	Baseline   string  `json:"baseline,omitempty"`
	TimeRatio  float64 `json:"time_over_baseline,omitempty"`
	ArenaRatio float64 `json:"arena_over_baseline,omitempty"`

	Counts *counts `json:"counts,omitempty"` // nil for PyTorch
}

func (r *result) String() string { return fmt.Sprintf("%s (%s, %s)", r.Workload, r.Device, r.Mode) }

func describe(d engine.DeviceInfo) string {
	if d.Spec == "cpu" {
		return d.Name
	}
	return fmt.Sprintf("%s, %s, %s", d.Name, d.Driver, d.Kind)
}

// summarise returns the contenders' results, with all that follows from their rounds.
func summarise(w workload, contenders []*contender) []*result {
	var results []*result
	for _, c := range contenders {
		sorted := slices.Sorted(slices.Values(c.Rounds))
		quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, sorted, nil) }
		c.Median = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
		c.Spread = (quantile(0.75) - quantile(0.25)) / c.Median
		c.Rate = c.variant.task.amount() / c.Median
		results = append(results, c.result)
	}
	for _, c := range contenders {
		for _, other := range results {
			switch {
			case other.Workload == c.Workload && other.Device == pytorchDevice && c.Device != pytorchDevice:
				if speedup := other.Median / c.Median; c.Speedup == 0 || speedup < c.Speedup {
					c.Speedup = speedup
				}
			case c.variant.baseline != "" && other.Workload == w.path(c.variant.baseline) && other.Device == c.Device && other.Mode == c.Mode:
				c.Baseline, c.TimeRatio = other.Workload, c.Median/other.Median
				if c.Counts != nil && other.Counts.Arena > 0 {
					c.ArenaRatio = float64(c.Counts.Arena) / float64(other.Counts.Arena)
				}
			}
		}
	}
	return results
}
