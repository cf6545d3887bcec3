package graph_test

import (
	"fmt"
	"testing"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/internal/conformance"
	"github.com/reprise/reprise/internal/plan"
)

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
		t.Run(fmt.Sprintf("%T", d), func(t *testing.T) { conformance.RunRandom(t, d, 0, 1500) })
	}
}
