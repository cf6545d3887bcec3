package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const chartedResults = `{"workload": "a<b", "device_name": "R&D </text>", "software_driver": true, "mode": "captured",
	"versus": [{"peer": "p", "mode": "x", "speed": 8}, {"peer": "p", "mode": "y", "speed": 2}, {"peer": "q", "mode": "x", "speed": 0.5}]}` + "\r\n\r\n"

func draw(t *testing.T, results string) ([]byte, error) {
	in, out := filepath.Join(t.TempDir(), "results"), filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, os.WriteFile(in, []byte(results), 0o600))
	if _, err := command(t, "chart", in, "-o", out); err != nil {
		return nil, err
	}
	return os.ReadFile(out)
}

func TestChartHasABarForEachPeersBestMode(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(chartedResults)
	require.NoError(t, err)
	for _, results := range []string{chartedResults, "\uFEFF" + chartedResults, wide} {
		data, err := draw(t, results)
		require.NoError(t, err)
		var svg struct {
			Texts []string `xml:"text"`
			Rects []struct {
				X     float64 `xml:"x,attr"`
				Width float64 `xml:"width,attr"`
			} `xml:"rect"`
		}
		require.NoError(t, xml.Unmarshal(data, &svg))
		assert.Equal(t, []string{"0.5×", "1×", "2×", "R&D </text>: not a GPU", "a<b, beside p", "2.00×", "a<b, beside q", "0.50×"}, svg.Texts[1:])
		twice, half := svg.Rects[1], svg.Rects[3]
		assert.Equal(t, twice.Width, half.Width)
		assert.Equal(t, twice.X, half.X+half.Width)
	}
}

func TestChartExplainsUselessResults(t *testing.T) {
	for results, want := range map[string]string{
		"":                           "no peer",
		"null":                       "no peer",
		"workload  median":           "is not what --json writes",
		`{"versus": [{"speed": 0}]}`: "has a speed of 0",
	} {
		_, err := draw(t, results)
		assert.ErrorContains(t, err, want)
	}
}
