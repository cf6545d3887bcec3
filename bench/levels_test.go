//go:build linux && !novulkan

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// levelMargin is the share by which a measure may be worse than its recorded level.
const levelMargin = 0.05

// enoughOccupancy hides a load's latency. More earns nothing.
const enoughOccupancy = 6

// moreIsBetter has the measures that are held to their levels.
var moreIsBetter = map[string]bool{
	"macs/op": true, "macs/op-overall": true, "macs-under-load": true, "bytes/load": true, "waves": true, "occupancy": true,
	"lds-bytes/mac": false, "lds-reads/wmma": false, "ops/wmma": false, "ops/weight": false, "ops/weight-overall": false,
	"load-rounds": false, "barriers/tile": false, "matmuls": false, "logit-reads": false,
}

// levelsOf returns a line of a file of levels: the case, and then each measure=level.
func levelsOf(s score) string {
	line := s.Case
	for _, name := range measureNames {
		value, measured := s.Measures[name]
		if name == "occupancy" {
			value = min(value, enoughOccupancy)
		}
		_, isGEMV := s.Measures["load-rounds"] // other kernels have waves to spare
		if _, held := moreIsBetter[name]; held && measured && (name != "waves" || isGEMV) {
			line += fmt.Sprintf(" %s=%s", name, formatMeasure(value))
		}
	}
	return line + "\n"
}

// shortfalls describes each level that some measures miss. One that has gone misses it.
func shortfalls(t *testing.T, levels []string, measured measures) (missed []string) {
	for _, field := range levels {
		name, text, _ := strings.Cut(field, "=")
		level, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		switch value, ok := measured[name]; {
		case !ok:
			missed = append(missed, name+" is gone")
		case moreIsBetter[name] && value < level*(1-levelMargin), !moreIsBetter[name] && value > level*(1+levelMargin):
			missed = append(missed, fmt.Sprintf("%s is %s, and was %s", name, formatMeasure(value), text))
		}
	}
	return missed
}

func TestOnlyAWorseMeasureMissesItsLevel(t *testing.T) {
	levels := strings.Fields(levelsOf(score{Measures: measures{"macs/op": 0.9, "ops/wmma": 4, "occupancy": 16, "registers": 64}}))
	assert.Empty(t, shortfalls(t, levels, measures{"macs/op": 0.88, "ops/wmma": 1, "occupancy": 6, "registers": 200}))
	assert.Equal(t, []string{"macs/op is 0.8, and was 0.9", "ops/wmma is 5, and was 4", "occupancy is gone"},
		shortfalls(t, levels, measures{"macs/op": 0.8, "ops/wmma": 5}))
}

// With REPRISE_TEST_LEVELS=record it writes the levels, in place of checking them.
func TestCompilersReachTheirLevels(t *testing.T) {
	for _, name := range []string{"navi21", "navi31"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, err := findChip(name)
			require.NoError(t, err)
			if !c.loaded(t) {
				return
			}
			scores, err := (&kernelsCommand{Device: "vulkan"}).score(t.Context(), kernelCases())
			require.NoError(t, err)
			byCase, reached := map[string]measures{}, ""
			for _, s := range scores {
				if assert.Empty(t, s.Error, s.Case); s.Main {
					byCase[s.Case], reached = s.Measures, reached+levelsOf(s)
				}
			}
			file := filepath.Join("testdata", "levels-"+name+".txt")
			if os.Getenv("REPRISE_TEST_LEVELS") == "record" {
				require.NoError(t, os.WriteFile(file, []byte(reached), 0o666))
			}
			recorded, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Len(t, byCase, strings.Count(string(recorded), "\n"), "a case has no levels; set REPRISE_TEST_LEVELS=record")
			for line := range strings.Lines(string(recorded)) {
				fields := strings.Fields(line)
				assert.Empty(t, shortfalls(t, fields[1:], byCase[fields[0]]), fields[0])
			}
		})
	}
}
