package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

var labelColumns = []column[*result]{
	{"workload", (*result).title},
	{"device", deviceLabel},
	{"mode", func(r *result) string { return r.Mode }},
}

var timeColumns = []column[*result]{
	{"rounds", func(r *result) string { return fmt.Sprint(len(r.Rounds)) }},
	{"median", func(r *result) string { return duration(r.Median) }},
	{"spread", func(r *result) string { return fmt.Sprintf("%.0f%%", 100*r.Spread) }},
	{"best", func(r *result) string { return duration(slices.Min(r.Rounds)) }},
	{"first call", func(r *result) string { return duration(r.First) }},
	{"rate", (*result).rate},
	{"difference", func(r *result) string { return optional("%.1e", r.Difference) }},
	{"speed", func(r *result) string {
		var ratios []string
		for _, v := range r.againstBest() {
			ratios = append(ratios, ratio(v.Speed, v.Peer))
		}
		return strings.Join(ratios, ", ")
	}},
	{"time", func(r *result) string { return ratio(r.TimeRatio, r.Baseline) }},
}

var countColumns = []column[*result]{
	{"dispatches", func(r *result) string { return fmt.Sprint(r.Counts.Dispatches) }},
	{"a layer", func(r *result) string { return optional("%.1f", r.Counts.PerLayer) }},
	{"barriers", func(r *result) string { return fmt.Sprint(r.Counts.Barriers) }},
	{"submissions", func(r *result) string { return fmt.Sprint(r.Counts.Submissions) }},
	{"moved", func(r *result) string { return size(r.Counts.Uploaded + r.Counts.Downloaded) }},
	{"Go allocations", func(r *result) string { return fmt.Sprint(r.Counts.Allocations) }},
	{"arena", func(r *result) string { return size(r.Counts.Arena) }},
	{"packing", func(r *result) string {
		if r.Counts.LargestLive == 0 {
			return ""
		}
		return ratio(float64(r.Counts.Arena)/float64(r.Counts.LargestLive), "live set")
	}},
	{"memory", func(r *result) string { return ratio(r.ArenaRatio, r.Baseline) }},
}

// writeResults writes what the devices are, the times, the counts and any profiles.
func writeResults(d document, results []*result) {
	writeDevices(d, results)
	writeTimes(d, results)
	writeProfiles(d, results, math.MaxInt)
}

func writeDevices(d document, results []*result) {
	var names []string
	for _, r := range results {
		if name := r.runner() + ": " + r.Name; r.Name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	d.list(names)
	if slices.ContainsFunc(results, func(r *result) bool { return r.Software }) {
		d.paragraph(softwareWarning)
	}
	if i := slices.IndexFunc(results, func(r *result) bool { return r.As != "" }); i >= 0 {
		d.paragraph(results[i].As.warning())
	}
}

const softwareWarning = "A software driver runs on the CPU: its times say nothing of a GPU's."

func writeTimes(d document, results []*result) {
	timed := filter(results, func(r *result) bool { return r.Error == "" })
	writeTable(d, "Time of one call. The spread is between the quartiles. The difference is from the CPU backend, or else "+
		"the first row that does the same work, as a share of its largest element. The speed is over each peer's best mode.",
		slices.Concat(labelColumns, timeColumns), timed)
	var unchecked []string
	for _, r := range filter(timed, func(r *result) bool { return r.Unchecked }) {
		unchecked = append(unchecked, r.String())
	}
	if unchecked != nil {
		d.paragraph("Not compared with the CPU backend, for which they are too large or which failed: " + strings.Join(unchecked, ", ") +
			". Where a peer differs from one of these, either may be wrong.")
	}
	writeTable(d, "Counts for one call. The arena holds the temporaries: in training, chiefly the activations.",
		slices.Concat(labelColumns, countColumns), filter(timed, func(r *result) bool { return r.Counts != nil }))
}

func deviceLabel(r *result) string {
	if r.Software && r.Peer == "" {
		return r.As.label(r.Device + " (software)")
	}
	return r.runner()
}

// filter returns the rows that pass a test, and leaves all of them as they are.
func filter[Row any](rows []Row, test func(Row) bool) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return !test(r) })
}
