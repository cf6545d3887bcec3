package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
)

// walk is how a reduction's lanes go along K. A step is width neighbouring elements for
// each lane. Steps that lie wholly inside K test nothing, so a compiler sees that their
// addresses are neighbours, and may join the loads even if the row is not aligned.
type walk struct {
	unroll int

	// Of a K that is held in registers: its steps, and how many of them are whole.
	heldSteps, wholeSteps int

	// These are of a loop.
	turns bool // there is a loop of whole turns
	rest  bool // there is a loop of single steps, for what that leaves
	taps  bool // a turn is the whole of K's last dimension
	even  bool // every lane takes every step
}

func (p *shaderSpec) describeWalk(o order, unroll int) walk {
	w, kLen := walk{unroll: unroll}, p.k.Extent(kernel.K)
	if unroll == inRegisters {
		w.heldSteps, w.wholeSteps = o.steps(p.k), kLen/(o.lanes*o.width)
	} else {
		turn, ragged := unroll*o.lanes*o.width, o.width > 1 && o.lanes > 1 && !p.axes[kernel.K].vec4s
		w.turns = unroll > 1 || ragged && !p.l.Software && !p.l.Plain && !p.l.generic
		w.rest = !w.turns || p.l.generic || kLen%turn != 0 || o.parts > 1 && o.length%turn != 0
		step := o.lanes * o.width
		w.even = !p.l.generic && kLen%step == 0 && (o.parts == 1 || o.length%step == 0)
		w.taps = !w.rest && turn == unroll && o.parts == 1 && unroll == p.k.Dims[len(p.k.Dims)-1].Size
	}
	p.fixed(unroll, w.heldSteps, w.wholeSteps)
	p.flag(w.turns)
	p.flag(w.rest)
	p.flag(w.taps)
	p.flag(w.even)
	return w
}

// stepFunc emits one step, and returns the new state.
type stepFunc func(places []place, state []value) []value

// eachStep folds over this lane's steps, in order.
func (r *reducer) eachStep(state []value, step stepFunc) []value {
	if r.unroll == inRegisters {
		return r.heldWalk(state, step)
	}
	stride, start := r.lanes*r.width, r.start
	if r.turns {
		end, turn := r.end, stride*r.unroll
		if r.rest { // the turn is then a power of two
			end = end.Sub(end.Sub(start).And(turn - 1))
		}
		state = r.loop(start, end, turn, state, func(i value, state []value) []value {
			for n := range r.unroll {
				state = step(r.stepOfTurn(i, n), state)
			}
			return state
		})
		start = end
	}
	if !r.rest {
		return state
	}
	var end value // none if no step can reach past it
	if r.width > 1 && !r.axes[kernel.K].vec4s {
		end = r.end
	}
	return r.loop(start, r.end, stride, state, func(i value, state []value) []value {
		return step(r.run(kernel.K, i, r.width, end), state)
	})
}

// loop folds over this lane's positions in an interval of K.
func (r *reducer) loop(start, end value, stride int, state []value, body func(value, []value) []value) []value {
	if r.even && r.subgroup > 0 {
		// RADV does not know the range of a lane that is numbered by subgroup. It would guard each step that it unrolls, and spill registers.
		return r.foldDepth(start, r.active.Select(end, 0), stride, state, func(i value, state []value) []value {
			return body(r.lane.MulAdd(r.width, i), state)
		})
	}
	return r.foldDepth(r.lane.MulAdd(r.width, start), r.active.Select(end, 0), stride, state, body)
}

// stepOfTurn returns the places of step n of the turn that starts at i.
func (r *reducer) stepOfTurn(i value, n int) []place {
	if !r.taps {
		return r.run(kernel.K, i.Add(n*r.lanes*r.width), r.width, value{})
	}
	at := r.place(kernel.K, i)
	at.coords = slices.Clone(at.coords)
	at.coords[len(at.coords)-1] = r.Uint(n)
	return []place{at}
}

func (r *reducer) heldWalk(state []value, step stepFunc) []value {
	first, state := r.active.Select(r.lane, 0).Mul(r.width), slices.Clone(state)
	for n := range r.heldSteps {
		var end value
		if n >= r.wholeSteps {
			end = r.end
		}
		places := r.run(kernel.K, first.Add(n*r.lanes*r.width), r.width, end)
		for i := range places {
			places[i].valid = places[i].valid.And(r.active)
		}
		state = step(places, state)
	}
	return state
}
