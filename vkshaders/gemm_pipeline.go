package vkshaders

import "github.com/reprise/reprise/graph/kernel"

// The families that stage their operands in shared memory have one loop along K:
//
//	for each step:
//		start to read it into registers
//		multiply the step before, which is in shared memory
//		barrier
//		run the prologue on what was read, and store that in shared memory
//		barrier
//
// So the reads are in flight while a whole step is multiplied.

// fetch is a run of an operand's elements that one invocation copies to shared
// memory at each step. Its position is within the step and the block.
type fetch struct {
	side, length int
	k, offset    value
}

// fetches shares out a step of a side's operand in runs of some length.
func (m *gemm) fetches(side, length int) []fetch { return m.fetchesEvery(side, length, 1) }

// fetchesEvery is as fetches, but runs that lie across K are only at every nth k.
func (m *gemm) fetchesEvery(side, length, n int) []fetch {
	alongK := m.operands[side].alongK
	lines, runs := m.step/n, m.block(side)/length
	if alongK {
		lines, runs = m.block(side), m.step/length
	}
	// Neighbouring invocations take neighbouring runs of a line.
	width := min(runs, m.invocations())
	if !alongK && (len(m.axes[kernel.K].inner) > 0 || !m.exact) {
		// A k then has to be clamped, or divided into coordinates, so an invocation has
		// only one. The coordinates along the side are found once, before the loop.
		width = min(width, max(m.invocations()/lines, 1))
	}
	firstLine, firstRun := m.Local().Shr(log2(width)), m.Local().And(width-1).Mul(length)
	var fetches []fetch
	for i := 0; i < lines; i += m.invocations() / width {
		for j := 0; j < runs; j += width {
			line, run := firstLine.Add(i), firstRun.Add(j*length)
			if alongK {
				fetches = append(fetches, fetch{side, length, run, line})
			} else {
				fetches = append(fetches, fetch{side, length, line.Mul(n), run})
			}
		}
	}
	return fetches
}

// runLength returns the best length for a side's fetches, up to some most. Elements
// that share neither a load nor their coordinates are fetched singly, so that
// neighbouring invocations read neighbouring memory.
func (m *gemm) runLength(side, most int) int {
	f, a := m.operands[side], m.axes[m.sides[side]]
	if f.alongK {
		a = m.axes[kernel.K]
	}
	switch {
	case f.blocks != nil || a.vec8s:
		return min(most, 8)
	case a.vec4s:
		return min(most, 4)
	}
	return 1
}

// load returns the elements of a fetch, in the step that starts at k.
func (m *gemm) load(f fetch, k value) []value {
	across, along := f.length, 1
	if m.operands[f.side].alongK {
		across, along = 1, f.length
	}
	return m.patch(f.side, m.places(f.side, f.offset, across), m.placesAlongK(k.Add(f.k), along))
}

// inStages is the loop along K. load returns what a fetch has in the step at some k,
// and is a prefetch. put stores that in shared memory. multiply adds stride terms to
// the sums, from some k within the step.
//
// The first round has nothing to multiply, and the last nothing to read.
func (m *gemm) inStages(fetches []fetch, load func(fetch, value) []value, put func(fetch, []value), stride int, sums []value, multiply func(value, []value) []value) []value {
	loadAll := func(k value) {
		for _, f := range fetches {
			load(f, k)
		}
	}
	// Nothing uses this, but the loop finds in it whatever does not depend on k.
	// Drivers cannot be relied on to move that out.
	if !m.l.preference().registers.scarce {
		loadAll(m.start)
	}
	return m.Fold(m.start, m.end.Add(m.step), m.step, sums, func(k value, sums []value) []value {
		reads := m.startPrefetch(k.Less(m.end), func() { loadAll(k) })
		sums = m.FoldRolled(0, k.Equal(m.start).Select(0, m.step), stride, sums, multiply)
		m.Barrier()
		m.finishPrefetch(reads, func() {
			for _, f := range fetches {
				put(f, load(f, k))
			}
		})
		m.Barrier()
		return sums
	})
}
