package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

var _ backend.Driven = (*gpu)(nil)

// gpu is an open device.
type gpu struct {
	vk           *vk.Device
	instance     *vk.Instance // only with validation
	log          *vk.Log      // the validation layer's, or nil
	config       Config
	policy       Policy
	info         backend.Info
	traits       shader.Traits
	target       plan.Target
	uniformAlign int
	run, copies  vk.QueueID
	clock        clock // of the queue that runs plans

	lost atomic.Pointer[error] // the first ErrLost

	local     pool // what kernels use
	host      pool // staging, and kernels' parameters
	pipelines pipelineCache
	copier    copier
	autotuner autotuner
	checker   checker
	withheld  withheld

	// mu is held to run or record a plan, and guards the fields below it.
	mu         sync.Mutex
	stream     *vk.Stream
	pacer      pacer
	head, tail *vk.Commands // move a call's arguments in and out
	arena      area
	transfer   area      // where plans find the arguments that are not bound
	staging    area      // their way in and out, if the host cannot map that
	oneOff     recording // that Program.Run reuses
	recordings map[*recording]struct{}

	live, arenaBytes gauge
	tally
}

// tally counts what is asked of the driver.
type tally struct {
	dispatches, barriers, submissions atomic.Int64
	uploaded, downloaded              atomic.Int64
}

// Open opens the device at an index of [List].
func Open(index int, cfg Config) (backend.Device, error) {
	if change := override.Load(); change != nil {
		(*change)(&cfg)
	}
	if cfg.Layer == nil {
		cfg.Layer = noLayer{}
	}
	d := &gpu{config: cfg, recordings: map[*recording]struct{}{}}
	d.oneOff.tally = &d.tally
	p, err := d.find(index)
	if err == nil && cfg.CompileOnly != nil {
		return d.compileOnly(index, p)
	}
	if err == nil {
		if err = d.open(index, p); err != nil {
			err = fmt.Errorf("vulkan: opening %s: %w", p.Name, classify(err))
		}
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// find returns a physical device, and sets the policy for it. With validation it
// belongs to an instance of its own, whose log then has only this device's faults.
func (d *gpu) find(index int) (*vk.Physical, error) {
	const variable = "REPRISE_VULKAN_VALIDATE"
	value := os.Getenv(variable)
	validate, err := strconv.ParseBool(cmp.Or(value, "0"))
	if err != nil {
		return nil, fmt.Errorf("vulkan: %s is %q; set it to 1 or 0", variable, value)
	}
	found, err := systemDevices()
	if err == nil && validate {
		d.log = new(vk.Log)
		d.instance, found, err = discover(d.log)
	}
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(found) {
		return nil, fmt.Errorf("vulkan: there is no device vulkan:%d; the last is vulkan:%d", index, len(found)-1)
	}
	p := *found[index]
	d.policy = PolicyFor(kindOf(&p))
	d.config.Layer.Describe(&p, &d.policy)
	return &p, nil
}

// openCompiler sets up what it takes to compile plans: no memory, and no streams.
func (d *gpu) openCompiler(index int, p *vk.Physical) (err error) {
	d.info, d.traits, d.uniformAlign = describe(index, p), traitsOf(p), max(p.UniformAlign, 16)
	d.traits.Plain = d.config.Plain
	if d.config.Adjust != nil {
		d.config.Adjust(&d.traits)
	}
	d.pacer = newPacer(d.policy)

	d.run, d.copies = chooseQueues(p.Families)
	if d.vk, err = p.Open(d.config.Layer.Wrap, d.run, d.copies); err != nil {
		return err
	}
	d.clock = clockOf(p, d.run.Family)
	store := newKernelStore(d.config.CacheDir, p, d.traits)
	store.observer = d.config.Observer
	d.pipelines.init(d.vk, p.Features, store, &d.config)
	d.autotuner.gpu, d.autotuner.budget, d.autotuner.busy = d, tuneBudget(&d.config, d.info.Kind), make(chan struct{}, 1)
	d.target = vkshaders.Target(d.traits)
	d.target.Align = max(d.target.Align, d.traits.StorageAlign)
	return nil
}

func (d *gpu) open(index int, p *vk.Physical) (err error) {
	if err = d.openCompiler(index, p); err != nil {
		return err
	}
	if err = d.openPools(p); err != nil {
		return err
	}
	// The specification promises such a type.
	coherent := slices.IndexFunc(d.host.types, func(t memoryType) bool { return p.Memory[t.index].Flags&hostCoherent != 0 })
	if coherent < 0 {
		return errors.New("the driver has no coherent memory that suits a buffer")
	}
	receipts := d.host.types[coherent].index
	if d.policy.Check {
		d.checker.gpu = d
	}
	d.arena = area{pool: &d.local, gauges: []*gauge{&d.live, &d.arenaBytes}}
	d.transfer = area{pool: &d.local, gauges: []*gauge{&d.live}}
	d.staging = area{pool: &d.host}

	d.target.MaxChunk = min(d.target.MaxChunk, d.local.largest())

	if d.copier.stream, err = d.vk.NewStream(d.copies, receipts); err != nil {
		return err
	}
	if d.copier.commands, err = d.copier.stream.NewCommands(0); err != nil {
		return err
	}
	if d.stream, err = d.vk.NewStream(d.run, receipts); err != nil {
		return err
	}
	if d.head, err = d.stream.NewCommands(headSlot); err != nil {
		return err
	}
	d.tail, err = d.stream.NewCommands(tailSlot)
	return err
}

func (d *gpu) openPools(p *vk.Physical) error {
	allowed, err := d.vk.BufferTypes()
	if err != nil {
		return err
	}
	local, host := chooseMemory(p.Memory, allowed, d.policy.OwnVRAM)
	if len(local) == 0 || len(host) == 0 {
		return errors.New("the driver has no memory that suits a buffer")
	}
	for _, types := range [][]memoryType{local, host} {
		for i := range types {
			types[i].largest = min(types[i].largest, p.MaxAllocation) &^ (granule - 1)
		}
	}
	d.local = pool{device: d.vk, types: local}
	d.host = pool{device: d.vk, types: host}
	return nil
}

func (d *gpu) Info() backend.Info { return d.info }

func (d *gpu) Target() plan.Target { return d.target }

func (d *gpu) Stats() backend.Stats {
	s := backend.Stats{
		Dispatches:  d.dispatches.Load(),
		Barriers:    d.barriers.Load(),
		Submissions: d.submissions.Load(),
		Uploaded:    d.uploaded.Load(),
		Downloaded:  d.downloaded.Load(),
	}
	s.Arena, _ = d.arenaBytes.read()
	s.Live, s.Peak = d.live.read()
	s.Tuned, s.Rejected = d.autotuner.tuned.Load(), d.autotuner.wrong.Load()
	d.pipelines.count(&s)
	return s
}

func (d *gpu) Trim() {
	d.withheld.forgive()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.oneOff.free(d)
	d.arena.release()
	d.transfer.release()
	d.staging.release()
	d.local.trim()
	d.host.trim()
}

// Close waits only for the disk cache, since every submission was waited for. It
// also undoes an Open that failed part of the way.
func (d *gpu) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.vk != nil {
		d.oneOff.free(d)
		for r := range d.recordings {
			r.free(d)
		}
		for _, s := range []*vk.Stream{d.stream, d.copier.stream} {
			if s != nil {
				s.Destroy()
			}
		}
		d.pipelines.close()
		d.local.close()
		d.host.close()
		d.vk.Destroy()
	}
	if d.instance != nil {
		d.instance.Destroy()
	}
	d.vk, d.instance, d.recordings = nil, nil, nil
	return d.report(nil)
}

// report finishes the error of an operation, adding whatever the validation
// layer has said.
func (d *gpu) report(err error) error {
	if err = errors.Join(classify(err), d.log.Take()); err == nil {
		return nil
	}
	reported := fmt.Errorf("vulkan: %w", err)
	if errors.Is(err, backend.ErrLost) {
		d.lost.CompareAndSwap(nil, &reported)
	}
	return reported
}

// classify takes a failure that the driver does not explain for the loss of the
// device, whose state is then unknown. Refusing a shader changes no state.
func classify(err error) error {
	if vk.Unexplained(err) && !errors.Is(err, errRefused) && !errors.Is(err, backend.ErrLost) {
		return fmt.Errorf("%w: %w", backend.ErrLost, err)
	}
	return err
}

func (d *gpu) Lost() error {
	if err := d.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// gauge is a count of bytes, and the most that it has been.
type gauge struct {
	mu        sync.Mutex
	now, peak int64
}

func (g *gauge) add(bytes int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += int64(bytes)
	g.peak = max(g.peak, g.now)
}

func (g *gauge) read() (now, peak int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.now, g.peak
}
