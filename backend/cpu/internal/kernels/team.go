// Package kernels runs each kind of kernel on a team of threads.
//
// How work is divided into tiles and tasks may depend on anything, such as strides
// and the number of threads. How a sum is split into blocks decides its bits, and
// depends only on the sizes and flags that package kernel lists.
package kernels

import (
	"runtime"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/pool"
	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/kernel"
)

// Kernel is a compiled kernel, which only the team that compiled it can run.
type Kernel interface {
	run(t *Team)
}

// Team is a pool of threads and their working memory. It runs one kernel at a
// time; Compile alone may be called meanwhile.
type Team struct {
	pool     *pool.Pool
	workers  []worker
	admitted int64 // the working memory that is known to fit

	// The step in progress.
	stop     <-chan struct{} // closed if it is to be abandoned; may be nil
	operands []unsafe.Pointer
	scratch  unsafe.Pointer
	loop     loop
	units    int
	tasks    int
	burst    int // units between two checks of stop
}

// NewTeam returns a team of so many threads. It starts none.
func NewTeam(threads int) *Team {
	return &Team{pool: pool.New(threads), workers: make([]worker, threads)}
}

// Compile prepares a kernel to be run.
func (t *Team) Compile(k *kernel.Kernel) Kernel {
	switch k.Kind {
	case kernel.Map:
		return newMap(k)
	case kernel.Reduce:
		if r := newRounding(k); r != nil {
			return r
		}
		return newReduce(k)
	case kernel.MatMul:
		if k.Convolution != nil {
			return newConvolution(k)
		}
		return newMatMul(k, len(t.workers))
	case kernel.Scan:
		return newScan(k)
	case kernel.Fourier:
		return newFourier(k)
	case kernel.Sort:
		return newSort(k)
	case kernel.Scatter:
		return newScatter(k, len(t.workers))
	case kernel.Attention:
		return newAttention(k.Attention)
	}
	return newAttentionGrad(k.Attention)
}

// Scratch returns the bytes of shared working memory that k needs.
func Scratch(k *kernel.Kernel) int {
	switch k.Kind {
	case kernel.Reduce:
		return splitReduce(k).scratch(k)
	case kernel.MatMul:
		if k.Convolution != nil {
			return convolutionScratch(*k.Convolution)
		}
		return splitGEMM(k).scratch()
	case kernel.Attention:
		return newAttention(k.Attention).scratch()
	case kernel.AttentionGrad:
		return newAttentionGrad(k.Attention).scratch()
	}
	return 0
}

// Run runs a kernel and waits for it. Once stop is closed, it returns within
// milliseconds, and what the kernel writes is undefined.
func (t *Team) Run(stop <-chan struct{}, k Kernel, operands []unsafe.Pointer, scratch unsafe.Pointer) {
	t.stop, t.operands, t.scratch = stop, operands, scratch
	k.run(t)
}

// SetBusy says whether kernels are being run one after another. Meanwhile the threads stay awake.
func (t *Team) SetBusy(busy bool) { t.pool.SetBusy(busy) }

func (t *Team) stopped() bool { return Stopped(t.stop) }

// Stopped reports whether stop is closed. It takes no lock, and costs a few loads.
func Stopped(stop <-chan struct{}) bool {
	if runtime.GOARCH == "wasm" {
		runtime.Gosched() // nothing is preempted there, so no timer could close stop, and no request could join a batch
	}
	select {
	case <-stop:
		return true
	default:
		return false
	}
}

// Forget drops all pointers to the memory of the kernels that have run.
func (t *Team) Forget() {
	t.stop, t.operands, t.scratch, t.loop = nil, nil, nil, nil
	for i := range t.workers {
		for j := range t.workers[i].machines {
			t.workers[i].machines[j].Forget()
		}
	}
}

// Trim gives back the threads' working memory.
func (t *Team) Trim() {
	clear(t.workers)
	t.admitted = 0
}

// WorkingBytes returns the memory that the threads will take to run k, if that
// grows with its operands. Other kernels work in blocks that fit in a cache.
func (t *Team) WorkingBytes(k Kernel) int64 {
	if k, ok := k.(interface{ workingBytes(threads int) int64 }); ok {
		return k.workingBytes(len(t.workers)) * 5 / 4 // as buffer rounds it up
	}
	return 0
}

// Admit fails unless so much working memory fits. A kernel cannot fail once it runs.
func (t *Team) Admit(bytes int64) error {
	if bytes <= t.admitted {
		return nil
	}
	err := hostmem.Check(bytes)
	if err == nil {
		t.admitted = bytes
	}
	return err
}

// Close ends the team's goroutines.
func (t *Team) Close() { t.pool.Close() }

// loop is work made of independent units. If one unit can take long, it
// returns early when the team has stopped.
type loop interface {
	do(t *Team, w *worker, first, end int)
}

const (
	// minTask is the least work, in additions, that pays for handing it to
	// another thread: a few microseconds.
	minTask = 1 << 15

	// tasksPerThread lets the threads even out their loads.
	tasksPerThread = 8

	// burstWork is the additions that a thread does between two checks of whether
	// the team has stopped: about a millisecond.
	burstWork = 1 << 23
)

// share does a loop's units, of so many additions each, on as many threads as
// that is worth.
func (t *Team) share(l loop, units int, cost float64) {
	tasks := int(min(float64(units)*cost/minTask, float64(min(units, len(t.workers)*tasksPerThread))))
	t.loop, t.units, t.tasks, t.burst = l, units, tasks, 1+int(burstWork/max(cost, 1))
	if tasks <= 1 || len(t.workers) == 1 {
		t.work(0, 0, units)
		return
	}
	t.pool.Run((*sharedLoop)(t), tasks)
}

// work does some units of the team's loop on one thread, until the team stops.
func (t *Team) work(thread, first, end int) {
	for first < end && !t.stopped() {
		next := first + min(t.burst, end-first)
		t.loop.do(t, &t.workers[thread], first, next)
		first = next
	}
}

// sharedLoop is a team's loop as a pool.Job.
type sharedLoop Team

func (s *sharedLoop) Do(thread, task int) {
	start := func(task int) int { return int(int64(task) * int64(s.units) / int64(s.tasks)) }
	(*Team)(s).work(thread, start(task), start(task+1))
}

// buffers is the most that any kernel uses.
const buffers = 12

// worker is one thread's working memory, which grows to fit the kernels it runs.
type worker struct {
	machines [3]tile.Machine
	buffers  [buffers][]byte
	integers simd.IntegerScratch
}

// buffer returns the worker's buffer i as n elements with undefined contents.
func buffer[T any](w *worker, i, n int) []T {
	if bytes := n * int(unsafe.Sizeof(*new(T))); len(w.buffers[i]) < max(bytes, 1) {
		w.buffers[i] = tile.Aligned(max(bytes+bytes/4, 1))
	}
	return tile.Slice[T](unsafe.Pointer(&w.buffers[i][0]), n)
}
