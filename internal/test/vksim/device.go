// Package vksim runs a GPU's shaders in an interpreter of SPIR-V, with that GPU's own
// subgroups and shapes of cooperative matrix, which no software driver has.
//
// It fails a run for what the specifications leave undefined and a software driver forgives:
//   - an access outside a binding or an array;
//   - a race on shared memory, or two different stores to one word of a buffer;
//   - a barrier that only part of a workgroup reaches, or a subgroup operation that only part of a subgroup does;
//   - a cooperative matrix whose address is not aligned, or differs within its subgroup;
//   - an integer division by zero;
//   - an undefined value that reaches a branch, an address or a buffer. Such values come from a shift by
//     32 or more, a conversion out of range, shared memory that was never stored to, and a word of a buffer
//     that another invocation stores to.
//
// It takes only the instructions that package vkshaders emits, and shares no code with that.
package vksim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

type device struct {
	traits shader.Traits

	mu         sync.Mutex // held to run
	modules    map[string]*module
	registers  []word
	dispatches int64
}

// Open returns a device that runs the untuned kernels of one with the given traits. It has no pauses.
func Open(t shader.Traits) backend.Device {
	return &device{traits: t, modules: map[string]*module{}}
}

func (*device) Info() backend.Info    { return backend.Info{Name: "simulator", Kind: backend.Virtual} }
func (d *device) Target() plan.Target { return vkshaders.Target(d.traits) }
func (*device) Trim()                 {}
func (*device) Close() error          { return nil }

func (d *device) Stats() backend.Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return backend.Stats{Dispatches: d.dispatches}
}

// buffer is whole words, as a binding is.
type buffer []byte

// newBuffer returns one that is full of NaN, so that a result which depends on what it first held is wrong.
func newBuffer(bytes int) buffer {
	words := make([]uint32, (bytes+3)/4)
	for i := range words {
		words[i] = 0x7fff7fff
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 4*len(words))
}

func (b buffer) words() []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/4)
}

func (*device) Alloc(bytes int) (backend.Buffer, error) { return newBuffer(bytes), nil }

func (b buffer) Write(data []byte) error                    { copy(b, data); return nil }
func (b buffer) WriteAt(data []byte, at int64) (int, error) { return copy(b[at:], data), nil }
func (b buffer) Read(data []byte) error                     { copy(data, b); return nil }
func (b buffer) CopyFrom(from backend.Buffer) error         { return from.Read(b) }
func (buffer) Free()                                        {}

// program is also its own recording.
type program struct {
	device *device
	plan   *plan.Plan
	levels [][]shader.Dispatch
	bound  []backend.Buffer
}

func (d *device) Load(p *plan.Plan) (backend.Program, error) {
	if p.Pauses != nil {
		return nil, fmt.Errorf("the simulator has no pauses: %w", errors.ErrUnsupported)
	}
	levels, err := vulkan.Dispatches(p, d.traits)
	return program{device: d, plan: p, levels: levels}, err
}

func (p program) Capture(bound []backend.Buffer) (backend.Recording, error) {
	p.bound = bound
	return p, nil
}

func (program) Release() {}

func (p program) Replay(ctx context.Context, params, results []backend.Arg) error {
	return p.Run(ctx, params, results)
}

func (p program) Run(_ context.Context, params, results []backend.Arg) error {
	var regions []buffer // as a dispatch's bindings number them
	add := func(arg backend.Arg) {
		if arg.Buffer == nil {
			arg.Buffer = newBuffer(len(arg.Host))
			copy(arg.Buffer.(buffer), arg.Host)
		}
		regions = append(regions, arg.Buffer.(buffer))
	}
	for i, arg := range params {
		if i < len(p.bound) && p.bound[i] != nil {
			arg.Buffer = p.bound[i]
		}
		add(arg)
	}
	for _, arg := range results {
		add(arg)
	}
	for _, bytes := range p.plan.Arena {
		regions = append(regions, newBuffer(bytes))
	}
	for _, level := range p.levels {
		for i := range level {
			if err := p.device.dispatch(&level[i], regions); err != nil {
				return err
			}
		}
	}
	for i, arg := range results {
		copy(arg.Host, regions[len(params)+i])
	}
	return nil
}
