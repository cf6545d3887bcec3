package vulkan

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/graph/plan"
)

// CompileOnly asks a driver what its compiler makes of each shader. It needs no
// hardware: the device allocates nothing, and every result is zeros.
type CompileOnly struct {
	// Report is told of each dispatch of each plan that is loaded.
	Report func(Compiled)

	// Listings asks for Compiled.Listings, which is slow.
	Listings bool
}

// Compiled is a dispatch, and what a driver says of its shader under the driver's own names.
type Compiled struct {
	Name     string // of the first kernel that it does work for
	Groups   int
	Work     int64 // as in a shader.Dispatch
	Storage  []int // the bytes of each storage buffer
	Params   []uint32
	Repeated bool // an earlier dispatch had the same shader

	Code       func() []uint32
	Statistics map[string]int64
	Listings   map[string]string // such as its assembly
}

// compiler is the device of a Config with CompileOnly. It loads plans as usual,
// but has no memory and runs nothing.
type compiler struct {
	*gpu
	inspector *vk.Inspector
	reported  map[string]Compiled // by key
}

func (d *gpu) compileOnly(index int, p *vk.Physical) (backend.Device, error) {
	p = p.Inspected(d.config.CompileOnly.Listings)
	d.config.Tune, d.config.CacheDir = 0, ""
	if err := d.openCompiler(index, p); err != nil {
		return nil, err
	}
	// Programs keep their parameters here. It is never empty, so never freed.
	const size = 16 << 20
	mapped := memoryType{largest: math.MaxInt, mapped: true, coherent: true}
	d.host.types = []memoryType{mapped}
	d.host.blocks = []*block{{memoryType: mapped, buffer: &vk.Buffer{Mapped: make([]byte, size)}, size: size, free: freeList{{granule, size}}}}

	inspector, err := p.NewInspector(d.vk)
	return &compiler{gpu: d, inspector: inspector, reported: map[string]Compiled{}}, err
}

func (c *compiler) LoadContext(ctx context.Context, p *plan.Plan) (backend.Program, error) {
	loaded, err := c.gpu.LoadContext(ctx, p)
	if err != nil {
		return nil, err
	}
	prog := loaded.(*program)
	for i, d := range prog.dispatches {
		launched := &prog.pipelines[i].dispatch
		found, repeated := c.reported[launched.Key]
		if !repeated {
			if found, err = c.inspect(d.pipeline); err != nil {
				return nil, err
			}
			c.reported[launched.Key] = found
		}
		found.Name, found.Code, found.Repeated = p.Steps[d.steps[0]].Kernel.Name(), launched.Code, repeated
		found.Groups, found.Work = d.groups[0]*d.groups[1]*d.groups[2], d.work
		for _, b := range d.bindings {
			found.Storage = append(found.Storage, b.bytes)
		}
		for at := d.uniform.start; at < d.uniform.end; at += 4 {
			found.Params = append(found.Params, binary.NativeEndian.Uint32(prog.uniforms.buffer.Mapped[prog.uniforms.offset+at:]))
		}
		if len(d.steps) > 1 {
			found.Name += fmt.Sprintf(" and %d more", len(d.steps)-1)
		}
		found.Name += " (" + labelOf(launched.Key) + ")"
		c.config.CompileOnly.Report(found)
	}
	return inert{}, nil
}

func (c *compiler) inspect(p *vk.Pipeline) (found Compiled, err error) {
	if found.Statistics, err = c.inspector.Statistics(c.vk, p); err == nil && c.config.CompileOnly.Listings {
		found.Listings, err = c.inspector.Listings(c.vk, p)
	}
	return found, err
}

func (*compiler) Alloc(int) (backend.Buffer, error) { return inert{}, nil }
func (*compiler) Trim()                             {}
func (*compiler) Close() error                      { return nil }

// inert is a buffer that holds only zeros, and a program that does nothing.
type inert struct{}

func (inert) Write([]byte) error                                  { return nil }
func (inert) WriteAt(data []byte, _ int64) (int, error)           { return len(data), nil }
func (inert) Read(data []byte) error                              { clear(data); return nil }
func (inert) CopyFrom(backend.Buffer) error                       { return nil }
func (inert) Free()                                               {}
func (inert) Run(_ context.Context, _, _ []backend.Arg) error     { return nil }
func (inert) Capture([]backend.Buffer) (backend.Recording, error) { return inert{}, nil }
func (inert) Replay(_ context.Context, _, _ []backend.Arg) error  { return nil }
func (inert) Release()                                            {}
