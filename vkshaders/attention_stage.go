package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

const (
	// maxTiled is the widest head whose sums fit in a GPU's registers.
	maxTiled = 256

	// enoughGroups is about two for each core of a large GPU.
	enoughGroups = 128

	// tileBytes is the shared memory that every device has. It also lets four
	// workgroups share a core of AMD's.
	tileBytes = 16 << 10
)

// chooseTiledFlash gives an invocation up to 4×4 scores, and at most 32 sums, where there
// is work enough. Where there is not, it prefers more invocations and fewer
// trips to memory.
func (l *lowering) chooseTiledFlash(a *kernel.AttentionSpec, rows, sums int) flashConfig {
	const fewRows, smallest = 8, 64
	largest, most := l.fit(256), l.preference().registers
	starved := func(s flashConfig) bool { return a.Batch*a.KeyHeads*ceilDiv(rows, s.rows) < enoughGroups }

	s := flashConfig{held: 4, lanes: min(max(ceilPow2(max(a.Width, a.ValueWidth))/4, 8), 16), tileK: 4}
	if sums > 8*s.lanes {
		s.lanes *= 2
	}
	if sums > 8*s.lanes {
		s.held = 2
	}
	s.held = min(s.held, most.rows)
	if s.held*sums > most.sums*s.lanes {
		s.lanes *= 2
	}
	s.rows, s.step = min(largest/s.lanes*s.held, 64), min(most.columns*s.lanes, 64)
	for s.size() > smallest && (starved(s) || s.rows >= 2*rows) {
		s.rows /= 2
	}
	switch {
	case rows <= fewRows:
		s.lanes = max(smallest/ceilPow2(rows), 32, s.lanes)
		s.rows = min(ceilPow2(rows), largest/s.lanes*most.rows)
		s.held, s.step = ceilDiv(s.rows*s.lanes, largest), s.lanes
	case s.size() == smallest:
		s.held = min(s.held, 2)
	default:
		return s
	}
	for {
		larger := s
		larger.tileK *= 2
		if 4*s.tileK >= max(a.Width, a.ValueWidth) || (s.rows+s.step)*larger.tileK > most.fetched*s.size() || larger.sharedBytes() > tileBytes {
			return s
		}
		s = larger
	}
}

// Rows in shared memory have an odd length, which spreads a column over the banks.
func (s flashConfig) stageVec4s() int    { return (s.rows + s.step) * (s.tileK + 1) }
func (s flashConfig) exchangeSlots() int { return s.teams() * (s.lanes + 1) }

func (s flashConfig) sharedBytes() int { return 16*s.stageVec4s() + 4*s.held*s.exchangeSlots() }

// tiledFlash is the variant of flash attention for a GPU. For each step of columns:
//
//  1. products makes a tile of dot products, as a staged GEMM does;
//  2. the pass turns those into weights, in registers;
//  3. accumulate adds the columns' weighted vectors to the rows' sums, another GEMM.
//
// The workgroup copies a little of the vectors to shared memory at a time, so the amount
// of that does not depend on their width. Every use of shared memory ends in a barrier.
//
// An invocation has the cells of its rows in every lanes-th column. A list of
// cells is by column, then row. A list of sums is by row.
type tiledFlash struct {
	*flash
	stage    spirv.Array // vec4s of vectors
	exchange spirv.Array // from each invocation, a number for each of its rows
	inFlight int         // loads from either that an invocation has under way
}

func newTiledFlash(w *flash) *tiledFlash {
	w.exp, w.ifSeen = quickExp, ifSeen
	return &tiledFlash{w, w.Shared(spirv.Uint4, w.stageVec4s()), w.Shared(wordsType(w.held), w.exchangeSlots()), w.l.preference().registers.inFlight}
}

// side is the rows or the columns of a tile.
type side struct {
	first, end value
	locate     func(index value) (head, position value)
}

// member is a query or a key. Those beyond a side's end repeat its last.
type member struct{ head, position, inside value }

func (s side) member(i value) member {
	i = s.first.Add(i)
	head, position := s.locate(i.Min(s.end.Sub(1)))
	return member{head, position, i.Less(s.end)}
}

func (w *tiledFlash) keyOf(key value) (head, position value) { return w.keyHead, key }

func (w *tiledFlash) ownSide(locate func(value) (head, position value)) side {
	return side{w.firstRow, w.num(w.d.owned), locate}
}

// row returns one of the invocation's rows.
func (w *tiledFlash) row(rows side, i int) member { return rows.member(w.team.Add(i * w.teams())) }

// eachCell visits the invocation's cells. Cell n is in its row i.
func (w *tiledFlash) eachCell(rows, columns side, visit func(n, i int, row, column member)) {
	for j := range w.step / w.lanes {
		for i := range w.held {
			visit(j*w.held+i, i, w.row(rows, i), columns.member(w.lane.Add(j*w.lanes)))
		}
	}
}

// sumsFor returns how many elements of its rows' vectors an invocation has.
func (w *tiledFlash) sumsFor(width int) int { return w.held * 4 * ceilDiv(width, 4*w.lanes) }

func (w *tiledFlash) ofRow(sums []value, i int) []value {
	n := len(sums) / w.held
	return sums[i*n : (i+1)*n]
}

// products returns the cells of the dot products of the rows' and the columns' vectors.
func (w *tiledFlash) products(x *kernel.View, rows side, y *kernel.View, columns side, width int) []value {
	vec4s := ceilDiv(width, 4)
	tileK := min(w.tileK, ceilPow2(vec4s))
	stride := tileK | 1
	left, right := w.newBlock(x, rows, width, w.rows, tileK), w.newBlock(y, columns, width, w.step, tileK)
	ownRow, ownColumn := w.team.Mul(stride), w.lane.Add(w.rows).Mul(stride)

	return w.FoldRolled(0, vec4s, tileK, repeat(w.Float(0), w.held*w.step/w.lanes), func(first value, cells []value) []value {
		lefts, rights := left.fetch(first), right.fetch(first)
		left.put(lefts, 0, stride)
		right.put(rights, w.rows*stride, stride)
		w.Barrier()
		cells = w.FoldRolled(0, tileK, 1, cells, func(q value, cells []value) []value {
			xs := make([][]value, w.held)
			for i := range xs {
				xs[i] = floatsOf(w.stage.Load(ownRow.Add(q).Add(i * w.teams() * stride)))
			}
			for j := range w.step / w.lanes {
				for c, y := range floatsOf(w.stage.Load(ownColumn.Add(q).Add(j * w.lanes * stride))) {
					for i, x := range xs {
						cells[j*w.held+i] = x[c].MulAdd(y, cells[j*w.held+i])
					}
				}
			}
			return cells
		})
		w.Barrier()
		return cells
	})
}

// accumulate adds the columns' vectors, weighted by the cells, to the sums.
func (w *tiledFlash) accumulate(sums, cells []value, of *kernel.View, columns side, width int) {
	vec4s := ceilPow2(ceilDiv(width, 4))
	count := min(floorPow2(w.stageVec4s()/vec4s), w.lanes)
	slots := w.team.Mul(w.lanes + 1)
	// A key that a mask or a bias hides from every query may hold NaN. Without
	// either, no key is loaded unless some query sees it.
	blanks := w.spec.HasHoles() && (of == &w.spec.K || of == &w.spec.V)

	end := columns.end.Sub(columns.first).Min(w.step)
	copy(sums, w.FoldRolled(0, end, count, sums, func(first value, sums []value) []value {
		b := w.newBlock(of, side{columns.first.Add(first), columns.end, columns.locate}, width, count, vec4s)
		b.put(b.fetch(w.Uint(0)), 0, vec4s)
		mine := slices.Clone(cells[:w.held])
		for n := w.held; n < len(cells); n++ {
			mine[n%w.held] = first.Less(n/w.held*w.lanes).Select(mine[n%w.held], cells[n])
		}
		w.exchange.Store(slots.Add(w.lane), wordsOf(mine))
		w.Barrier()

		firstSlot := slots.Add(first.And(w.lanes - 1))
		sums = w.FoldRolled(0, count, min(count, w.inFlight), sums, func(c value, sums []value) []value {
			for t := range min(count, w.inFlight) {
				weights := floatsOf(w.exchange.Load(firstSlot.Add(c).Add(t)))
				var vector []value
				for u := range ceilDiv(vec4s, w.lanes) {
					if 4*u*w.lanes < width {
						at := c.MulAdd(vec4s, w.lane.And(vec4s-1)).Add(t*vec4s + u*w.lanes)
						vector = append(vector, floatsOf(w.stage.Load(at))...)
					}
				}
				if blanks {
					blankUnseen(vector, weights)
				}
				for i, weight := range weights {
					addScaled(w.ofRow(sums, i), weight, vector)
				}
			}
			return sums
		})
		w.Barrier()
		return sums
	}))
}

// blankUnseen zeroes a vector if all its weights say that it is not seen.
func blankUnseen(vector, weights []value) {
	hidden := weights[0].Builder().Bool(true)
	for _, weight := range weights {
		hidden = hidden.And(weight.Bits().Equal(unseen))
	}
	for i, x := range vector {
		vector[i] = hidden.Select(0.0, x)
	}
}

// acrossLanes combines a number for each row over the invocations that share it.
func (w *tiledFlash) acrossLanes(numbers []value, neutral value, combine func(x, y value) value) []value {
	slots := w.team.Mul(w.lanes + 1)
	w.exchange.Store(slots.Add(w.lane), wordsOf(numbers))
	w.Barrier()
	all := w.FoldRolled(0, w.lanes, w.inFlight, repeat(neutral, w.held), func(lane value, all []value) []value {
		for t := range w.inFlight {
			for i, x := range floatsOf(w.exchange.Load(slots.Add(lane).Add(t))) {
				all[i] = combine(all[i], x)
			}
		}
		return all
	})
	w.Barrier()
	return all
}

// block is some vec4s of some vectors, which the workgroup copies to the stage.
// Neighbouring invocations take neighbouring vec4s.
type block struct {
	*tiledFlash
	view         view
	width        int
	count, vec4s int
	starts       []value // of the vectors from which the invocation copies a vec4
}

func (w *tiledFlash) newBlock(of *kernel.View, s side, width, count, vec4s int) *block {
	b := &block{tiledFlash: w, view: w.d.views[of], width: width, count: count, vec4s: vec4s}
	for i := range ceilDiv(count*vec4s, w.size()) {
		m := s.member(b.vector(i))
		b.starts = append(b.starts, w.address(of, m.head, m.position))
	}
	return b
}

// vector returns which vector the invocation's vec4 i is of.
func (b *block) vector(i int) value { return b.Local().Shr(log2(b.vec4s)).Add(i * b.size() / b.vec4s) }

// fetch returns the invocation's vec4s, of a block that starts at a given one.
func (b *block) fetch(first value) []value {
	vec4s := make([]value, len(b.starts))
	for i, start := range b.starts {
		vec4s[i] = b.loadVec4(b.view, start, first.Add(b.Local().And(b.vec4s-1)), b.width, b.width%(4*b.vec4s) != 0)
	}
	return vec4s
}

func (b *block) put(vec4s []value, offset, stride int) {
	inside := b.Bool(true)
	if b.count*b.vec4s < b.size() {
		inside = b.Local().Less(b.count * b.vec4s)
	}
	b.If(inside, func() {
		at := b.vector(0).MulAdd(stride, b.Local().And(b.vec4s-1))
		for i, vec4 := range vec4s {
			b.stage.Store(at.Add(offset+i*b.size()/b.vec4s*stride), vec4)
		}
	})
}

// loadVec4 returns a vec4 of a vector. If it may reach past the width, it has zeros there.
func (w *tiledFlash) loadVec4(v view, start, vec4 value, width int, ragged bool) value {
	if v.aligned && width%4 == 0 {
		if !ragged {
			return w.loadFloats(v, 4, start.Shr(2).Add(vec4))
		}
		return vec4.Less(width/4).Select(w.loadFloats(v, 4, start.Shr(2).Add(vec4.Min(width/4-1))), w.Zero(spirv.Uint4))
	}
	words := make([]value, 4)
	for c := range words {
		i := vec4.MulAdd(4, c)
		words[c] = i.Less(width).Select(w.loadFloats(v, 1, start.Add(i.Min(width-1))), 0)
	}
	return spirv.Vector(words...)
}

// loadRow returns the invocation's elements of a row's vector.
func (w *tiledFlash) loadRow(of *kernel.View, row member, width int) (vector []value) {
	start := w.address(of, row.head, row.position)
	for u := range ceilDiv(width, 4*w.lanes) {
		vector = append(vector, floatsOf(w.loadVec4(w.d.views[of], start, w.lane.Add(u*w.lanes), width, width%(4*w.lanes) != 0))...)
	}
	return vector
}

// storeRow is the reverse of loadRow, at an offset from the view.
func (w *tiledFlash) storeRow(of *kernel.View, offset value, row member, vector []value, width int) {
	v, start := w.d.views[of], w.address(of, row.head, row.position).Add(offset)
	n := 1
	if v.aligned && width%4 == 0 {
		n = 4
	}
	for e := 0; e < len(vector); e += n {
		i := w.lane.MulAdd(4, e/4*4*w.lanes+e%4)
		w.If(w.needed.And(row.inside).And(i.Less(width)), func() { w.write(v.buffer, start.Add(i).Shr(log2(n)), wordsOf(vector[e:e+n])) })
	}
}

func (w *tiledFlash) storeScalar(of *kernel.View, offset value, row member, x value) {
	at := w.address(of, row.head, row.position).Add(offset)
	w.If(w.needed.And(row.inside).And(w.lane.Equal(0)), func() { w.write(w.d.views[of].buffer, at, x.Bits()) })
}

func floatsOf(words value) []value {
	floats := make([]value, words.Type().Words())
	for i := range floats {
		floats[i] = words.At(i).AsFloat()
	}
	return floats
}

func wordsOf(floats []value) value {
	words := make([]value, len(floats))
	for i, x := range floats {
		words[i] = x.Bits()
	}
	return spirv.Vector(words...)
}
