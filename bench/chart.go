package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise/reprise/internal/atomicfile"
)

type chartCommand struct {
	Results []string `arg:"" help:"Files that --json wrote."`
	Output  string   `short:"o" required:"" placeholder:"FILE" help:"Where the chart goes."`
}

// A bar is our speed over that of a peer's best mode.
type bar struct {
	group, label string
	speed        float64
}

func (c *chartCommand) Run() error {
	var bars []bar
	for _, path := range c.Results {
		results, err := readResults(path)
		if err != nil {
			return err
		}
		for _, r := range results {
			group := r.As.label(r.Name)
			if r.Software {
				group += ": not a GPU"
			}
			for _, v := range r.againstBest() {
				if v.Speed <= 0 {
					return fmt.Errorf("%s: %v has a speed of %g, which bench never writes", path, &r, v.Speed)
				}
				label := r.title() + ", beside " + v.Peer
				if r.Mode != "captured" {
					label = r.Mode + " " + label
				}
				bars = append(bars, bar{group, label, v.Speed})
			}
		}
	}
	if len(bars) == 0 {
		return errors.New("these results have no peer in them; time them with --pytorch or --peer")
	}
	return atomicfile.WriteFile(c.Output, []byte(chart(bars)))
}

func readResults(path string) ([]result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// PowerShell redirects output as UTF-16.
	results, err := readLines[result](transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("%s is not what --json writes: %w", path, err)
	}
	return results, nil
}

// chart draws bars from a line at equal speed, under their devices. The scale is
// logarithmic, so that half the speed is as long as twice.
func chart(bars []bar) string {
	const top, row, letter, plot = 48, 22, 6.5, 370
	left := 330.0
	low, high := -1.0, 1.0 // in doublings
	var groups []string
	for _, b := range bars {
		low, high = min(low, math.Floor(math.Log2(b.speed))), max(high, math.Ceil(math.Log2(b.speed)))
		left = max(left, 28+letter*float64(len(b.label)))
		if !slices.Contains(groups, b.group) {
			groups = append(groups, b.group)
		}
	}
	x := func(doublings float64) float64 { return left + plot*(doublings-low)/(high-low) }
	width, height := int(left)+plot+60, top+row*(len(groups)+len(bars))+8

	var svg strings.Builder
	text := func(x float64, y int, attributes, content string) {
		content = html.EscapeString(controls.ReplaceAllString(content, " "))
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d"%s>%s</text>`+"\n", x, y, attributes, content)
	}
	rectangle := func(x float64, y int, width float64, height int, fill string) {
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, height, fill)
	}
	const title = "Reprise's speed over each peer's best mode"
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n", width, height)
	fmt.Fprintf(&svg, "<title>%s</title>\n", title)
	rectangle(0, 0, float64(width), height, "white")
	text(8, 20, ` font-size="15" font-weight="bold"`, title)
	for tick := low; tick <= high; tick++ {
		text(x(tick), top-6, ` text-anchor="middle" fill="#555"`, fmt.Sprintf("%g×", math.Exp2(tick)))
	}
	y := top
	for _, group := range groups {
		text(8, y+15, ` font-weight="bold"`, group)
		y += row
		for _, b := range filter(bars, func(b bar) bool { return b.group == group }) {
			level, end, fill := x(0), x(math.Log2(b.speed)), "#2b7bba"
			if b.speed < 1 {
				fill = "#d9822b"
			}
			text(20, y+15, "", b.label)
			rectangle(min(level, end), y+3, math.Abs(end-level), row-6, fill)
			rectangle(level-0.5, y, 1, row, "#555")
			text(max(level, end)+5, y+15, "", fmt.Sprintf("%.2f×", b.speed))
			y += row
		}
	}
	return svg.String() + "</svg>\n"
}
