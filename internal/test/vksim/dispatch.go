package vksim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/vkshaders/shader"
)

// ErrUndefined is wrapped by the error of a run whose outcome the specifications leave open.
var ErrUndefined = errors.New("undefined behaviour")

// word is 32 bits, and flags above them.
type word uint64

const (
	undefined word = 3 << 32

	// raced is the part of that which marks a load that races with a store. It may go into an address:
	// spare invocations repeat the last one's loads, clamp any index among them, and store nothing.
	raced word = 1 << 32
)

// fault is what a workgroup panics with.
type fault string

func failf(format string, args ...any) { panic(fault(fmt.Sprintf(format, args...))) }

// defined returns the bits of a word that is used for something.
func (x word) defined(use string) uint32 {
	if x&undefined != 0 {
		failf("an undefined value is used for %s", use)
	}
	return uint32(x)
}

// workgroup runs a dispatch's workgroups in turn, each with its invocations in lockstep. Those
// are its lanes, which are in the order of their subgroups and not of their local indices.
type workgroup struct {
	*module
	dispatch *shader.Dispatch
	words    []word // each word of each register, for all the lanes
	memory

	id     [3]int
	number int   // among all
	active []int // the lanes that run the current block, in order
	moved  []word
}

func (d *device) dispatch(next *shader.Dispatch, regions []buffer) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dispatches++
	m := d.modules[next.Key]
	if m == nil {
		// A driver that is not told a size may take any.
		m = decode(next.Code(), cmp.Or(next.Subgroup, d.traits.MinSubgroup, d.traits.SubgroupSize))
		d.modules[next.Key] = m
	}
	d.registers = slices.Grow(d.registers[:0], m.registers*m.size)
	w := &workgroup{module: m, dispatch: next, words: d.registers[:m.registers*m.size]}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = fmt.Errorf("%w in workgroup %v of %s: %s", ErrUndefined, w.id, next.Family, r)
		default:
			panic(r)
		}
	}()
	for _, c := range m.constants {
		fill(w.register(c), word(m.ids[c].constant))
	}
	for _, v := range m.variables {
		fill(w.register(v), 0)
	}
	// A load races with a later store as it does with an earlier one, so a rehearsal finds who stores where.
	if restore := w.bind(regions); restore != nil {
		w.runAll()
		restore()
	}
	w.runAll()
	return nil
}

func fill[T any](s []T, v T) {
	for i := range s {
		s[i] = v
	}
}

// register returns a value, whose word i for a lane is at i·size + lane.
func (w *workgroup) register(of uint32) []word {
	v := &w.ids[of]
	return w.words[v.register*w.size:][:v.typ.words*w.size]
}

func (w *workgroup) runAll() {
	grid := w.dispatch.Groups
	for w.number = range grid[0] * grid[1] * grid[2] {
		w.id = [3]int{w.number % grid[0], w.number / grid[0] % grid[1], w.number / grid[0] / grid[1]}
		w.resetShared()
		w.run()
	}
}

// run always takes the earliest block at which a lane waits. A merge block comes
// after its construct, so lanes meet again there.
func (w *workgroup) run() {
	at, from := make([]int, w.size), make([]uint32, w.size)
	for next := 0; next < len(w.blocks); next = slices.Min(at) {
		w.active = w.active[:0]
		for lane := range at {
			if at[lane] == next {
				w.active = append(w.active, lane)
			}
		}
		b := &w.blocks[next]
		w.enter(b, from)
		last := b.code[len(b.code)-1]
		for _, in := range b.code[:len(b.code)-1] {
			w.execute(in)
		}
		for _, lane := range w.active {
			switch from[lane] = b.label; last.op {
			case opReturn:
				at[lane] = len(w.blocks)
			case opBranch:
				at[lane] = int(w.ids[last.args[0]].constant)
			default:
				at[lane] = int(w.ids[last.args[2-w.register(last.args[0])[lane].defined("a branch")]].constant)
			}
		}
	}
}

// enter sets a block's phis, all at once, given the label that each lane comes from.
func (w *workgroup) enter(b *block, from []uint32) {
	w.moved = w.moved[:0]
	for _, phi := range b.phis {
		first, second := w.register(phi.args[0]), w.register(phi.args[2])
		for i := 0; i < len(first); i += w.size {
			for _, lane := range w.active {
				if from[lane] == phi.args[1] {
					w.moved = append(w.moved, first[i+lane])
				} else {
					w.moved = append(w.moved, second[i+lane])
				}
			}
		}
	}
	moved := w.moved
	for _, phi := range b.phis {
		for out := range slices.Chunk(w.register(phi.result), w.size) {
			for i, lane := range w.active {
				out[lane] = moved[i]
			}
			moved = moved[len(w.active):]
		}
	}
}

func (w *workgroup) execute(in instruction) {
	switch in.op {
	case opAccessChain:
		w.accessChain(in)
	case opLoad:
		w.load(in)
	case opStore:
		w.store(in)
	case opAtomicAnd, opAtomicOr:
		w.atomic(in)
	case opControlBarrier:
		if w.epoch++; len(w.active) < w.size {
			failf("%d of %d invocations reach a barrier", len(w.active), w.size)
		}
	case opGroupNonUniformElect, opGroupNonUniformShuffleXor, opGroupNonUniformIAdd, opGroupNonUniformFAdd,
		opGroupNonUniformIMul, opGroupNonUniformFMul, opGroupNonUniformUMax:
		w.eachSubgroup(in, w.acrossSubgroup)
	case opCooperativeMatrixLoadKHR, opCooperativeMatrixStoreKHR:
		w.eachSubgroup(in, w.moveMatrix)
	case opCooperativeMatrixMulAddKHR:
		w.eachSubgroup(in, w.mulAdd)
	default:
		w.compute(in)
	}
}
