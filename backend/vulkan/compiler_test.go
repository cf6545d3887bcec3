package vulkan

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
)

// Compiled is what a driver says of one pipeline.
type Compiled struct {
	Name       string // of the first kernel that it does work for
	Groups     int    // of the first dispatch that uses it
	Statistics map[string]int64
	Listings   map[string]string
}

// CompileOnly makes Open, for the rest of the process, return devices that load
// plans as usual but have no memory and run nothing. That suits a driver with no
// hardware. Each device tells report of each of its pipelines, once.
func CompileOnly(adjust func(*shader.Traits), listings bool, report func(Compiled)) {
	standIn = func(d *gpu, index int, p *vk.Physical) (backend.Device, error) {
		p = p.Inspected(listings)
		d.config.Adjust, d.config.Tune, d.config.CacheDir = adjust, 0, ""
		if err := d.openCompiler(index, p); err != nil {
			return nil, err
		}
		// Programs keep their parameters here. It is never empty, so never freed.
		const size = 16 << 20
		mapped := memoryType{largest: math.MaxInt, mapped: true, coherent: true}
		d.host.types = []memoryType{mapped}
		d.host.blocks = []*block{{memoryType: mapped, buffer: &vk.Buffer{Mapped: make([]byte, size)}, size: size, free: freeList{{granule, size}}}}

		inspector, err := p.NewInspector(d.vk)
		return &compiler{gpu: d, inspector: inspector, listings: listings, report: report}, err
	}
}

type compiler struct {
	*gpu
	inspector *vk.Inspector
	listings  bool
	report    func(Compiled)
	reported  []*vk.Pipeline
}

func (c *compiler) LoadContext(ctx context.Context, p *plan.Plan) (device.Program, error) {
	loaded, err := c.gpu.LoadContext(ctx, p)
	if err != nil {
		return nil, err
	}
	for _, d := range loaded.(*program).dispatches {
		if slices.Contains(c.reported, d.pipeline) {
			continue
		}
		c.reported = append(c.reported, d.pipeline)
		found := Compiled{Name: p.Steps[d.steps[0]].Kernel.Name(), Groups: d.groups[0] * d.groups[1] * d.groups[2]}
		if len(d.steps) > 1 {
			found.Name += fmt.Sprintf(" and %d more", len(d.steps)-1)
		}
		if found.Statistics, err = c.inspector.Statistics(c.vk, d.pipeline); err == nil && c.listings {
			found.Listings, err = c.inspector.Listings(c.vk, d.pipeline)
		}
		if err != nil {
			return nil, err
		}
		c.report(found)
	}
	return inert{}, nil
}

func (*compiler) Alloc(int) (device.Buffer, error) { return inert{}, nil }
func (*compiler) Trim()                            {}
func (*compiler) Close() error                     { return nil }

// inert is a buffer that holds only zeros, and a program that does nothing.
type inert struct{}

func (inert) Write([]byte) error                                { return nil }
func (inert) WriteAt(data []byte, _ int64) (int, error)         { return len(data), nil }
func (inert) Read(data []byte) error                            { clear(data); return nil }
func (inert) CopyFrom(device.Buffer) error                      { return nil }
func (inert) Free()                                             {}
func (inert) Run(_ context.Context, _, _ []device.Arg) error    { return nil }
func (inert) Capture([]device.Buffer) (device.Recording, error) { return inert{}, nil }
func (inert) Replay(_ context.Context, _, _ []device.Arg) error { return nil }
func (inert) Release()                                          {}
