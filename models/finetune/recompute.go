package finetune

import (
	"context"
	"errors"
	"math"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/models/internal/footprint"
)

// allBlocks does not rely on an architecture having one block to a layer.
const allBlocks = math.MaxInt32

// recomputation chooses how many blocks a step checkpoints: the fewest with which its
// arena is within a budget. That costs less arithmetic than engine.MemoryBudget, which may
// compute a value several times. Every choice gives the same bits, so none is saved.
type recomputation struct {
	step   *scoreFunc
	blocks int
	budget int64

	roomy  float64     // rows of up to this length need none
	chosen map[int]int // for longer ones
}

// budgetOn returns the bytes that are left for activations beside some variables. It is
// 0 or less if there are none to spare, or the device's memory is unknown. Some ranks may share the host.
func budgetOn(d engine.DeviceInfo, variables any, ranks int) int64 {
	taken := footprint.Of(variables)
	if d.Kind == "discrete GPU" {
		return d.Memory - taken - d.Memory/5 // for the driver and the desktop
	}
	return (min(d.Memory, exec.HostCapacity(d.Memory))/int64(ranks) - taken) * 2 / 3 // other programs share this memory
}

// checkpoints returns the Checkpoints for a batch.
func (c *recomputation) checkpoints(ctx context.Context, b batch) (int, error) {
	length := b.IDs.Dim(1)
	if n, found := c.chosen[length]; found || float64(length) <= c.roomy {
		return n, nil
	}
	n, err := c.search(ctx, b)
	if errors.Is(err, engine.ErrOutOfMemory) {
		n, err = allBlocks, nil
	}
	if c.chosen == nil {
		c.chosen = make(map[int]int)
	}
	if err == nil {
		c.chosen[length] = n
	}
	return n, err
}

func (c *recomputation) search(ctx context.Context, b batch) (int, error) {
	most, err := c.arena(ctx, b, 0)
	if err != nil {
		return 0, err
	} else if most <= c.budget {
		c.roomy = float64(b.IDs.Dim(1)) * float64(c.budget) / float64(max(most, 1))
		return 0, nil
	}
	least, err := c.arena(ctx, b, allBlocks)
	if err != nil || least > c.budget {
		return allBlocks, err
	}
	// Each block saves about as much as another.
	for n := max(int(int64(c.blocks)*(most-c.budget)/(most-least)), 1); n < c.blocks; n++ {
		if arena, err := c.arena(ctx, b, n); err != nil || arena <= c.budget {
			return n, err
		}
	}
	return allBlocks, nil
}

// arena plans a step, and returns the bytes of its temporaries.
func (c *recomputation) arena(ctx context.Context, b batch, checkpoints int) (int64, error) {
	b.Checkpoints = checkpoints
	plan, err := c.step.Explain(ctx, b)
	if err != nil {
		return 0, err
	}
	return plan.Arena, nil
}

// tighten lowers the budget after a step has run out of memory within it.
func (c *recomputation) tighten(ctx context.Context, b batch) {
	arena, _ := c.arena(ctx, b, b.Checkpoints) // 0 if it fails, which checkpoints every block
	c.budget, c.roomy, c.chosen = min(c.budget, arena)*2/3, 0, nil
}
