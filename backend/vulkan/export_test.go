package vulkan

import (
	"context"
	"sync"
	"time"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/probe"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Tests that need a device are outside the package, since vktest imports it.

const (
	MaxStaged = maxStaged
	MaxCopied = maxCopied
	MinBlock  = minBlock
)

// Link is Load with the launches given.
func Link(d backend.Device, p *plan.Plan, launches []shader.Launch) (backend.Program, error) {
	loaded, err := d.(*gpu).link(p, launches, linking{true, d.(*gpu).pacer.first})
	if err != nil {
		return nil, err
	}
	d.(*gpu).adopt(loaded, launches)
	return loaded, nil
}

// Reserved returns the bytes that the driver has allocated for kernels' use.
func Reserved(d backend.Device) int { return d.(*gpu).local.reserved }

// Spare returns the part of those that is the one empty block.
func Spare(d backend.Device) int { return d.(*gpu).local.spare.size }

func SetMaxIdle(d backend.Device, n int)     { d.(*gpu).pipelines.maxIdle = n }
func SetMaxChunk(d backend.Device, n int)    { d.(*gpu).target.MaxChunk = n }
func SetMaxAttached(d backend.Device, n int) { d.(*gpu).pacer.maxAttached = n }

// SpendBudget leaves the autotuner as searches that ran out of time would.
func SpendBudget(d backend.Device) { d.(*gpu).autotuner.spent = d.(*gpu).autotuner.budget }

// Running returns the lock that a run holds.
func Running(d backend.Device) sync.Locker { return &d.(*gpu).mu }

// Stored returns what the disk cache has under a dispatch's key.
func Stored(d backend.Device, key string) (code []uint32, driver []byte) {
	kernel, _ := d.(*gpu).pipelines.store.load(key)
	return kernel.code, kernel.driver
}

// Place returns the start and end of each dispatch, within a wait, from its timestamps.
func Place(bits int, period float64, ticks []uint64, wait time.Duration) (times []time.Duration) {
	origin := time.Now()
	for _, l := range (clock{bits, period}).place(nil, ticks, lap{origin, wait}) {
		times = append(times, l.start.Sub(origin), l.start.Sub(origin)+l.duration)
	}
	return times
}

// Check returns the verdict on a variant.
func Check(ctx context.Context, d backend.Device, family shader.Family, generic, plain bool) error {
	return d.(*gpu).checker.check(ctx, variant{family, generic, plain})
}

// probed returns the dispatches of a variant's probe.
func probed(d *gpu, v variant) ([]arranged, error) {
	p, launches, err := (&checker{gpu: d}).lower(probe.For(v.family), v)
	if err != nil {
		return nil, err
	}
	return d.arranger(p, v.linking()).arrange(launches)
}

// ProbedFamilies returns those of the dispatches that a variant's probe has on an
// integrated GPU with some traits. It needs no driver.
func ProbedFamilies(t shader.Traits, family shader.Family, generic, plain bool) (families []shader.Family, err error) {
	d := &gpu{config: Config{Layer: noLayer{}}, traits: t, target: vkshaders.Target(t), pacer: newPacer(PolicyFor(backend.Integrated))}
	all, err := probed(d, variant{family, generic, plain})
	for _, next := range all {
		families = append(families, next.Family)
	}
	return families, err
}

// Miscompile has a device find other code for the shaders of a family that are in its probe.
func Miscompile(dev backend.Device, family shader.Family, code []uint32) error {
	d := dev.(*gpu)
	all, err := probed(d, variant{family: family})
	for _, next := range all {
		if next.Family == family {
			d.Seed(map[string][]byte{d.pipelines.store.seedKey(kernelEntry(next.Key)): stored{code: code}.encode()})
		}
	}
	return err
}
