// Package cpu runs plans on the host's processors.
//
// Programs have no need of it: [engine.Open] opens it when there is no GPU.
//
// Fused elementwise work is done tile by tile in the L1 cache, over vector
// primitives in assembly. GEMM is packed and cache-blocked around a micro-kernel,
// and attention is flash attention. On processors without such assembly, and under the
// build tag noasm, plain Go and gonum's BLAS take its place. Results do not
// depend on the number of threads.
//
// [engine.Open]: https://pkg.go.dev/github.com/reprise/reprise/engine#Open
package cpu

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu/internal/kernels"
	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/event"
)

// Open returns a device that computes on so many threads, or on GOMAXPROCS of
// them if threads is not positive. It starts goroutines only when there is work
// to share, and they end soon after the work does.
func Open(threads int) backend.Device {
	if threads <= 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	d := &cpuDevice{threads: threads, heap: &heap{mapped: map[*byte][]byte{}}, team: kernels.NewTeam(threads)}
	if preferMapped() {
		runtime.AddCleanup(d, (*heap).close, d.heap) // in case it is never closed
	}
	return d
}

type cpuDevice struct {
	threads  int
	heap     *heap
	observer *event.Observer

	running sync.Mutex // guards team and arena
	team    *kernels.Team
	arena   [][]byte

	arenaBytes, dispatches, runs atomic.Int64
	uploaded, downloaded         atomic.Int64
}

// ReportTo makes the device an event.Source.
func (d *cpuDevice) ReportTo(o *event.Observer) { d.observer = o }

func (d *cpuDevice) Info() backend.Info {
	threads := fmt.Sprintf("%d threads", d.threads)
	if d.threads == 1 {
		threads = "1 thread"
	}
	return backend.Info{
		Spec:   "cpu",
		Name:   fmt.Sprintf("%s CPU (%s, %s)", runtime.GOARCH, simd.Name(), threads),
		Kind:   backend.CPU,
		Memory: hostmem.Total(),
	}
}

func (d *cpuDevice) Target() plan.Target {
	const twoTermRows = 64 // beyond which the two products would take much memory
	return plan.Target{
		MaxOperands:   64,
		MaxValues:     256,
		MaxRow:        kernels.MaxRow,
		Align:         64,
		MaxChunk:      1 << 30,
		IntegerMatMul: simd.FastIntegers(),
		TwoTermRows:   twoTermRows,
		Attention:     kernels.Attends,
		Composite:     kernels.Composite,
		Convolves:     kernels.Convolves,
		Scratch:       func(k *kernel.Kernel, _ bool) int { return kernels.Scratch(k) },
	}
}

func (d *cpuDevice) Alloc(bytes int) (backend.Buffer, error) {
	data, err := d.heap.alloc(bytes)
	if err != nil {
		return nil, err
	}
	return &buffer{d, data}, nil
}

func (d *cpuDevice) Trim() {
	d.running.Lock()
	defer d.running.Unlock()
	for _, chunk := range d.arena {
		d.heap.disown(chunk)
	}
	d.arena = nil
	d.arenaBytes.Store(0)
	d.heap.trim()
	d.team.Trim()
}

func (d *cpuDevice) Stats() backend.Stats {
	live, peak := d.heap.usage()
	return backend.Stats{
		Live:        live,
		Peak:        peak,
		Arena:       d.arenaBytes.Load(),
		Dispatches:  d.dispatches.Load(),
		Submissions: d.runs.Load(),
		Uploaded:    d.uploaded.Load(),
		Downloaded:  d.downloaded.Load(),
	}
}

func (d *cpuDevice) Close() error {
	d.Trim()
	d.team.Close()
	d.heap.close()
	return nil
}

// reserve grows each of the arena's chunks to the size that a plan needs.
func (d *cpuDevice) reserve(sizes []int) error {
	for i, size := range sizes {
		if i == len(d.arena) {
			d.arena = append(d.arena, nil)
		}
		if size <= len(d.arena[i]) {
			continue
		}
		d.arenaBytes.Add(-int64(len(d.arena[i])))
		d.heap.disown(d.arena[i])
		var err error
		if d.arena[i], err = d.heap.alloc(size); err != nil {
			return err
		}
		d.arenaBytes.Add(int64(size))
	}
	return nil
}
