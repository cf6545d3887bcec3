package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func writeJSON(out io.Writer, results []*result) error {
	encoder := json.NewEncoder(out)
	for _, r := range results {
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	return nil
}

// A column is left out of a table in which all of its cells are empty.
type column struct {
	title string
	cell  func(*result) string
}

var labelColumns = []column{
	{"workload", func(r *result) string { return r.Workload }},
	{"device", deviceLabel},
	{"mode", func(r *result) string { return r.Mode }},
}

var timeColumns = []column{
	{"median", func(r *result) string { return duration(r.Median) }},
	{"spread", func(r *result) string { return fmt.Sprintf("%.0f%%", 100*r.Spread) }},
	{"best", func(r *result) string { return duration(slices.Min(r.Rounds)) }},
	{"first call", func(r *result) string { return duration(r.First) }},
	{"rate", func(r *result) string { return figure(r.Rate) + " " + r.Unit }},
	{"speed", func(r *result) string { return ratio(r.Speedup, "PyTorch") }},
	{"time", func(r *result) string { return ratio(r.TimeRatio, r.Baseline) }},
}

var countColumns = []column{
	{"dispatches", func(r *result) string { return fmt.Sprint(r.Counts.Dispatches) }},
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

// writeTables writes what the devices are, then the times, then the counts.
func writeTables(out io.Writer, results []*result) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	described := map[string]bool{}
	for _, r := range results {
		if !described[r.Device] {
			fmt.Fprintf(w, "%s: %s\n", r.Device, r.Name)
		}
		described[r.Device] = true
	}
	if slices.ContainsFunc(results, func(r *result) bool { return r.Software }) {
		fmt.Fprintln(w, "A software driver runs on the CPU: its times say nothing of a GPU's.")
	}
	fmt.Fprintf(w, "\nTime of one call, over %d rounds. The spread is between the quartiles.\n", len(results[0].Rounds))
	writeTable(w, timeColumns, results)
	fmt.Fprintln(w, "\nCounts for one call. The arena holds the temporaries: in training, chiefly the activations.")
	writeTable(w, countColumns, slices.DeleteFunc(slices.Clone(results), func(r *result) bool { return r.Counts == nil }))
	return w.Flush()
}

func writeTable(w io.Writer, columns []column, results []*result) {
	lines := make([][]string, 1+len(results))
	for _, c := range slices.Concat(labelColumns, columns) {
		if !slices.ContainsFunc(results, func(r *result) bool { return c.cell(r) != "" }) {
			continue
		}
		lines[0] = append(lines[0], c.title)
		for i, r := range results {
			lines[1+i] = append(lines[1+i], c.cell(r))
		}
	}
	for _, cells := range lines {
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
}

func deviceLabel(r *result) string {
	if r.Software {
		return r.Device + " (software)"
	}
	return r.Device
}

// figure writes x with three digits, or all those of its whole part.
func figure(x float64) string {
	decimals := 0
	for limit := 99.95; x < limit && decimals < 4; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// scaled writes x in the largest unit that it is at least one of. Each is step times the one before.
func scaled(x, step float64, units ...string) string {
	for ; x >= step && len(units) > 1; units = units[1:] {
		x /= step
	}
	return figure(x) + " " + units[0]
}

func duration(seconds float64) string { return scaled(seconds*1e6, 1000, "µs", "ms", "s") }

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	return scaled(float64(bytes)/1024, 1024, "KiB", "MiB", "GiB")
}

func ratio(x float64, of string) string {
	if x == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f× %s", x, of)
}
