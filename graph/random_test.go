package graph_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/conformance"
)

var seeds = flag.Uint64("seeds", 500, "how many random graphs to check")

// cramped is the CPU with the least limits that a target may have.
type cramped struct{ backend.Device }

func (c cramped) Target() plan.Target {
	t := c.Device.Target()
	t.MaxOperands, t.MaxValues, t.MaxRow, t.MaxChunk, t.Attention = 4, 16, 8, 1024, nil
	return t
}

func TestPlansAgreeWithTheOracle(t *testing.T) {
	dev := cpu.Open(1)
	defer dev.Close()
	for _, d := range []backend.Device{dev, cramped{dev}} {
		for seed := range *seeds {
			c := conformance.Random(seed)
			c.Tight = true
			t.Run(fmt.Sprintf("%T/%d", d, seed), func(t *testing.T) { c.Check(t, d) })
		}
	}
}

func TestPlansWithCollectivesAgreeWithTheOracle(t *testing.T) {
	dev := cpu.Open(1)
	defer dev.Close()
	for seed := range *seeds / 4 {
		c := conformance.Random(seed)
		c.Tight, c.Pausing = true, true
		t.Run(fmt.Sprint(seed), func(t *testing.T) { c.Check(t, []backend.Device{dev, cramped{dev}}[seed%2]) })
	}
}
