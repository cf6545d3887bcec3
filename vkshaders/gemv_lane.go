package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// gemvLane emits the code of one lane of a GEMV.
type gemvLane struct {
	*gemm
	fences int // how many it has emitted
}

func (g gemv) multiply(matmul *gemm) {
	m := &gemvLane{gemm: matmul}
	// Neighbouring invocations should load neighbouring weights, or in a tall tile the same activations.
	team, lane := m.Local().And(m.group[inner]-1), m.Local().Shr(log2(m.group[inner]))
	if m.operands[inner].alongK && m.tile[outer] < tall {
		team, lane = m.Local().Shr(log2(m.team)), m.Local().And(m.team-1)
	}
	rows := m.places(outer, m.Uint(0), m.tile[outer])
	columns := m.places(inner, team.Mul(m.tile[inner]), m.tile[inner])
	addRun, stride := m.addFloats, m.team*m.step
	if g.integer {
		addRun = m.addIntegers
	}
	first, whole := lane.MulAdd(m.step, m.start), m.end.And(-m.step)
	reach := whole.Sub(first.Min(whole))
	m.hoist(columns, first)
	sums := m.foldDepth(m.Uint(0), reach, g.unroll*stride, m.zeros(), func(ahead value, sums []value) []value {
		ks, valid := make([]splitIndex, g.unroll), repeat(m.Bool(true), g.unroll)
		for i := range ks {
			if i > 0 && g.ragged {
				valid[i] = ahead.Add(i * stride).Less(reach)
			}
			ks[i] = splitIndex{first, valid[i].Select(ahead.Add(i*stride), ahead)}
			if m.operands[inner].isPacked() || len(rows) < tall && !m.l.preference().registers.scarce {
				m.request(inner, columns, ks[i])
			}
			if !m.isCramped() {
				m.request(outer, rows, ks[i])
			}
		}
		for i, k := range ks {
			next := slices.Clone(sums)
			addRun(rows, columns, k, next)
			for j, sum := range next {
				sums[j] = valid[i].Select(sum, sums[j])
			}
		}
		return sums
	})
	if !m.exact { // the terms after the last whole run are dealt out one by one
		sums = m.FoldRolled(whole.Add(lane), m.end, m.team, sums, func(k value, sums []value) []value {
			ks := []place{m.place(kernel.K, k)}
			addProducts(sums, m.patch(outer, rows, ks), m.patch(inner, columns, ks), 1)
			return sums
		})
	}
	m.addLanes(lane.MulAdd(m.group[inner], team), sums)
}

// addFloats adds the run at k to a tile's sums. It takes four terms at a time, so
// that few decoded weights are in registers at once.
func (m *gemvLane) addFloats(rows, columns []place, k splitIndex, sums []value) {
	for term := 0; term < m.step; term += 4 {
		weights := m.fourTerms(inner, columns, k, term)
		m.byRows(rows, sums, 4, m.isCramped(), func(rows []place, sums []value) {
			addProducts(sums, m.fourTerms(outer, rows, k, term), weights, 4)
		})
	}
}

// addProducts adds to some lines of sums the product of two patches of some terms.
func addProducts(sums, xs, weights []value, terms int) {
	width := len(weights) / terms
	for i, x := range xs {
		line := sums[i/terms*width:][:width]
		for j := range line {
			line[j] = arith.MulAdd(x, weights[j*terms+i%terms], line[j])
		}
	}
}

// addIntegers adds the block at k of two quantised operands to a tile's sums.
func (m *gemvLane) addIntegers(rows, columns []place, k splitIndex, sums []value) {
	// The two must have their bytes in one order. The side with fewer runs is the one to shuffle.
	s, turned := scalingOf(m.k), m.sides == transposed
	inOrder := len(rows) >= len(columns) || m.operands[inner].blocks.format.Layout.Bits == 8
	across := make([]byteRun, len(columns))
	for j, at := range columns {
		across[j] = m.runAt(inner, at, k).bytes(inOrder)
	}
	m.byRows(rows, sums, m.step/4, m.l.preference().registers.scarce, func(rows []place, sums []value) {
		for i, at := range rows {
			row, line := m.runAt(outer, at, k).bytes(inOrder), sums[i*len(columns):]
			for j, column := range across {
				if turned {
					line[j] = s.addBlock(line[j], column, row)
				} else {
					line[j] = s.addBlock(line[j], row, column)
				}
			}
		}
	})
}

// isCramped reports whether a lane lacks the registers to load all its rows' runs at once.
func (m *gemvLane) isCramped() bool {
	liked := m.l.preference()
	return m.tile[outer] >= tall || liked.rolled || liked.registers.scarce
}

// byRows has add update the sums of a few rows at a time, given the words that it loads
// for each. If fenced is set, each call is in a branch that is always taken, out
// of which a compiler cannot move loads.
func (m *gemvLane) byRows(rows []place, sums []value, words int, fenced bool, add func(rows []place, sums []value)) {
	inFlight := 8 * max(m.l.preference().registers.rows, 2)
	for some := range slices.Chunk(rows, inFlight/words) {
		lines, taken := sums[:len(some)*m.tile[inner]], m.Bool(true)
		if fenced {
			m.fences++ // a compiler would merge branches with equal conditions
			taken = m.Uint(0).Opaque().Less(m.fences)
		}
		copy(lines, m.Update(taken, lines, func() []value {
			next := slices.Clone(lines)
			add(some, next)
			return next
		}))
		sums = sums[len(lines):]
	}
}

// The lanes' sums meet in two stages. In the first, a pass stores up to minLanes sums of
// each invocation, a line for each, and each line is added down to one of partials. The
// second adds a team's partials.

func (t tiling) partialsLen() int { return t.invocations() / minLanes }
func (t tiling) passPitch() int   { return t.invocations() + t.partialsLen() }

func (gemv) sharedWords(t tiling) int {
	sums := t.tile[outer] * t.tile[inner]
	return min(sums, minLanes)*t.passPitch() + sums*t.partialsLen()
}

// addLanes adds the sums of each team's lanes, and runs the epilogue. In a line, an
// invocation has the given slot, where teams vary fastest.
func (m *gemvLane) addLanes(slot value, sums []value) {
	teams, width, perLine := m.group[inner], m.tile[inner], m.partialsLen()
	lines := m.Shared(sums[0].Type(), min(len(sums), minLanes)*m.passPitch())
	partials := m.Shared(sums[0].Type(), len(sums)*perLine)
	total := func(from spirv.Array, first value, n, stride int) value {
		terms := make([]value, n)
		for i := range terms {
			terms[i] = from.Load(first.Add(i * stride))
		}
		return m.pairwise(ir.Add, terms)
	}
	done := 0
	for pass := range slices.Chunk(sums, minLanes) {
		for i, sum := range pass {
			lines.Store(slot.Add(i*m.passPitch()), sum)
		}
		m.Barrier()
		m.If(m.Local().Less(len(pass)*perLine), func() {
			first := m.Local().Shr(log2(perLine)).MulAdd(m.passPitch(), m.Local().And(perLine-1))
			partials.Store(m.Local().Add(done*perLine), total(lines, first, minLanes, perLine))
		})
		m.Barrier()
		done += len(pass)
	}
	m.For(m.Local(), len(sums)*teams, m.invocations(), func(output value) {
		row, column := output.Shr(log2(m.block(inner))), output.And(m.block(inner)-1)
		first := row.MulAdd(width, column.And(width-1)).MulAdd(perLine, column.Shr(log2(width)))
		m.epilogueLine(row, m.places(inner, column, 1), []value{total(partials, first, m.team/minLanes, teams)})
	})
}
