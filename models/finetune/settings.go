package finetune

import (
	"cmp"
	"fmt"

	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn/optim"
)

const (
	maxSteps = 1 << 30
	maxBatch = 4096
)

// Settings describe a run. The zero value is a good start for a small model.
type Settings struct {
	Steps  int // updates; 0 means 100, or for a classifier three passes over the data if that is more
	Batch  int // rows in each; 0 means 4, or 16 for a classifier
	Length int // the most tokens in a row; 0 means 512. The model's own limit caps it.

	// Rate is AdamW's learning rate; 0 means 0.0005, or 0.002 for a classifier under 512 wide.
	// It is reached over the first twentieth of the steps, and then falls in a straight line to a tenth of itself.
	Rate float64

	Seed    uint64 // of the adapter, the held-out rows, the order of the rest, and dropout
	Adapter lora.Config

	// MixedPrecision runs the steps under engine.MixedPrecision. The losses before
	// and after are measured without it.
	MixedPrecision bool

	// MemoryBudget is the bytes that a step's activations may take; 0 goes by the device's memory.
	// As few blocks are recomputed as meet it, or else all. It changes no result, so a run
	// may resume with another.
	MemoryBudget int64

	// World, unless it is nil, is what dist.Join returned. All its ranks then open the run and train
	// it, with the same examples, and each takes its share of every batch. Rank 0 writes the
	// folder; to resume, on any number of ranks, all must be able to read it.
	World optim.World
}

// resolved fills in the defaults.
func (s Settings) resolved(m interface{ MaxLength() int }) (Settings, error) {
	s.Steps, s.Batch, s.Rate = cmp.Or(s.Steps, 100), cmp.Or(s.Batch, 4), cmp.Or(s.Rate, 5e-4)
	s.Length = min(cmp.Or(s.Length, 512), m.MaxLength())
	switch {
	case s.Steps < 1 || s.Steps > maxSteps:
		return s, fmt.Errorf("there are %d steps; there must be from 1 to %d", s.Steps, maxSteps)
	case s.Batch < 1 || s.Batch > maxBatch:
		return s, fmt.Errorf("the batch has %d rows; it must have from 1 to %d", s.Batch, maxBatch)
	case s.Length < 1:
		return s, fmt.Errorf("the length is %d; it must be at least 1", s.Length)
	case s.MemoryBudget < 0:
		return s, fmt.Errorf("the memory budget is %d bytes; it must not be negative", s.MemoryBudget)
	case !(s.Rate > 0 && s.Rate <= 1):
		return s, fmt.Errorf("the rate is %v; it must be above 0 and at most 1", s.Rate)
	}
	return s, nil
}
