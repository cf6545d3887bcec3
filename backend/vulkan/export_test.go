package vulkan

import (
	"sync"
	"time"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
)

// Tests that need a device are outside the package, since vktest imports it.

const (
	MaxStaged = maxStaged
	MaxCopied = maxCopied
	MinBlock  = minBlock
)

// Link is Load with the launches given.
func Link(d backend.Device, p *plan.Plan, launches []shader.Launch) (device.Program, error) {
	loaded, err := d.(*gpu).link(p, launches)
	if err == nil {
		d.(*gpu).adopt(loaded.(*program), launches)
	}
	return loaded, err
}

// Reserved returns the bytes that the driver has allocated for kernels' use.
func Reserved(d backend.Device) int { return d.(*gpu).local.reserved }

// Spare returns the part of those that is the one empty block.
func Spare(d backend.Device) int { return d.(*gpu).local.spare.size }

func SetMaxIdle(d backend.Device, n int)  { d.(*gpu).pipelines.maxIdle = n }
func SetMaxChunk(d backend.Device, n int) { d.(*gpu).target.MaxChunk = n }

// SpendBudget leaves the tuner as races that ran out of time would.
func SpendBudget(d backend.Device) { d.(*gpu).tuner.spent = d.(*gpu).tuner.budget }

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
