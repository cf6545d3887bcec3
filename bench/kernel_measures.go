package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/bench/internal/rdna"
)

// A score is what a compiler made of one dispatch. docs/kernels.md defines the measures.
type score struct {
	Case   string `json:"case"`
	Device string `json:"device_name"`
	Shader string `json:"shader"`

	// Main marks the case's dispatch with the most instructions to execute. It also
	// has the measures that are over all of the case's dispatches.
	Main bool `json:"main"`

	Measures   map[string]float64 `json:"measures"`
	Statistics map[string]int64   `json:"statistics"`      // the driver's own
	Error      string             `json:"error,omitempty"` // why the assembly gave no measures
}

// measureNames has the order of the table's columns.
var measureNames = []string{
	"macs/op", "macs/op-overall", "lds-bytes/mac", "macs-under-load", "bytes/load", "lds-reads/wmma", "ops/wmma", "ops/weight", "ops/weight-overall",
	"waves", "load-rounds", "barriers/tile", "matmuls", "logit-reads", "lanes", "dispatches", "guesses", "registers", "occupancy", "spills",
}

// tileKeys is the keys in a tile of attention, for comparing kernels whose own tiles differ.
const tileKeys = 64

// An execution is what the waves of a dispatch do, if each does as the first.
type execution struct {
	rdna.Counts
	lanes, waves int
}

func (e execution) invocations() float64 { return float64(e.lanes * e.waves) }

// weight ranks dispatches, by about how many cycles they issue instructions for.
func (e execution) weight() int { return e.waves * (e.Ops*e.lanes/32 + 32*e.WMMAs) }

var launchShape = regexp.MustCompile(`(?s)workgroup_size: (\d+).*?max_subgroup_size: (\d+)`)

// executionOf counts a dispatch that RADV compiled. For another driver it returns nothing.
func (c kernelCase) executionOf(d vulkan.Compiled) (execution, error) {
	m := launchShape.FindStringSubmatch(d.Listings["NIR Shader(s)"])
	if m == nil || d.Listings["ACO IR"] == "" {
		return execution{}, nil
	}
	size, _ := strconv.Atoi(m[1]) // the pattern admits only digits
	lanes, _ := strconv.Atoi(m[2])
	counts, err := rdna.Count(rdna.Shader{
		Assembly: d.Listings["Assembly"], Lanes: lanes, Size: size, Storage: d.Storage, Uniform: d.Params,
		Large: c.logits / 16, // a number for each row is not a read of the logits
	})
	if err != nil {
		return execution{}, err
	}
	return execution{counts, lanes, d.Groups * ((size + lanes - 1) / lanes)}, nil
}

// measures has values by name.
type measures map[string]float64

// ratio sets one, unless there is nothing to divide by.
func (m measures) ratio(name string, a, b float64) {
	if b > 0 {
		m[name] = a / b
	}
}

// scores measures the dispatches of a case.
func (c kernelCase) scores(device string, dispatches []vulkan.Compiled) []score {
	scores, weights := make([]score, len(dispatches)), make([]int, len(dispatches))
	var ops, macs, fetched, spills float64
	wmmas, counted := 0, true
	for i, d := range dispatches {
		m := statisticsOf(d)
		scores[i] = score{Case: c.name, Device: device, Shader: d.Name, Measures: m, Statistics: d.Statistics}
		e, err := c.executionOf(d)
		if err != nil {
			scores[i].Error, counted = err.Error(), false
		}
		if weights[i] = cmp.Or(e.weight(), int(d.Work>>10)); e.waves > 0 {
			c.measure(m, e)
		}
		ops += float64(e.Ops) * e.invocations()
		macs += float64(e.MACs) * e.invocations()
		fetched += float64(e.Fetched * e.waves)
		spills += m["spills"]
		wmmas += e.WMMAs
	}
	main := &scores[slices.Index(weights, slices.Max(weights))]
	main.Main = true
	m := measures(main.Measures)
	if m["dispatches"] = float64(len(dispatches)); spills > 0 {
		m["spills"] = spills
	}
	if ops > 0 && counted {
		if c.macs > 0 && wmmas == 0 {
			m.ratio("macs/op-overall", float64(c.macs), ops)
		}
		m.ratio("ops/weight-overall", ops, float64(c.weights))
		m.ratio("matmuls", macs, float64(c.product))
		m.ratio("logit-reads", fetched, float64(c.logits))
	}
	return scores
}

// measure adds the measures that come from one dispatch's assembly.
func (c kernelCase) measure(m measures, e execution) {
	// MACs that the result does not need, as on padding or for scales, earn nothing.
	macs := min(float64(e.MACs), float64(c.macs)/e.invocations())
	if e.WMMAs == 0 && macs > 0 {
		m.ratio("macs/op", macs, float64(e.MainOps))
	}
	m.ratio("bytes/load", float64(e.LoadBytes), float64(e.Loads))
	m.ratio("lds-reads/wmma", float64(e.SharedReads), float64(e.WMMAs))
	m.ratio("ops/wmma", float64(e.Ops*e.lanes)/64, float64(e.WMMAs))
	m.ratio("barriers/tile", float64(e.Barriers*tileKeys), float64(c.keys))
	m["waves"], m["lanes"] = float64(e.waves), float64(e.lanes)
	if c.weights > 0 {
		m.ratio("ops/weight", float64(e.MainOps)*e.invocations(), float64(c.weights))
		m["load-rounds"] = float64(e.Rounds)
	} else if macs > 0 {
		m.ratio("lds-bytes/mac", float64(e.SharedBytes), macs)
		m["macs-under-load"] = float64(e.Cover)
	}
	if e.Guesses > 0 {
		m["guesses"] = float64(e.Guesses)
	}
}

// statisticsOf returns the measures that a known driver states itself.
func statisticsOf(d vulkan.Compiled) measures {
	m := measures{}
	for _, known := range drivers {
		if _, ok := d.Statistics[known.spills[0]]; !ok {
			continue
		}
		for measure, names := range map[string][]string{"registers": {known.registers}, "occupancy": {known.occupancy}, "spills": known.spills} {
			for _, name := range names {
				if n, ok := d.Statistics[name]; ok {
					m[measure] += float64(n)
				}
			}
		}
		break
	}
	return m
}

func formatMeasure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
