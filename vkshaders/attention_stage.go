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

	// fewRows is the most for each key head that count as decoding.
	fewRows = 8
)

// starved reports whether a pass over some rows, so many to a workgroup, leaves a GPU partly idle.
func starved(a *kernel.AttentionSpec, rows, each int) bool {
	return a.Batch*a.KeyHeads*ceilDiv(rows, each) < enoughGroups
}

// chooseStagedFlash gives an invocation up to 4×4 scores, and at most 32 sums, where there
// is work enough. Where there is not, it prefers more invocations. It then stages as
// much at a time as some bytes of shared memory hold, which changes no sum.
func (l *lowering) chooseStagedFlash(a *kernel.AttentionSpec, p flashPass, bytes int) flashConfig {
	const smallest = 64
	largest, most, rows, sums := l.fit(256), l.preference().registers, p.rows, p.sums
	vec4s := ceilPow2(ceilDiv(max(a.Width, a.ValueWidth), 4))

	s := flashConfig{held: 4, lanes: min(max(vec4s, 8), 16), tileK: 4, passed: 1}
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
	for s.size() > smallest && (starved(a, rows, s.rows) || s.rows >= 2*rows) {
		s.rows /= 2
	}
	switch {
	case rows <= fewRows:
		s.lanes = max(smallest/ceilPow2(rows), 32, s.lanes)
		s.rows = min(ceilPow2(rows), largest/s.lanes*most.rows)
		s.held, s.step = ceilDiv(s.rows*s.lanes, largest), s.lanes
	case s.size() == smallest:
		s.held = min(s.held, 2)
	case bytes == leastTileBytes:
		return s
	}
	if s.size() < largest {
		bytes = max(bytes/4*3, leastTileBytes) // a core needs more of these workgroups
	}
	grow := func(field *int, useful func() bool) {
		for useful() {
			if *field *= 2; s.sharedBytes() > bytes {
				*field /= 2
				return
			}
		}
	}
	grow(&s.tileK, func() bool { return s.tileK < vec4s && (s.rows+s.step)*2*s.tileK <= most.fetched*s.size() })
	grow(&s.passed, func() bool { return 2*s.passed*s.lanes <= min(s.step, s.stageVec4s()/vec4s) })
	return s
}

// Rows in shared memory have an odd length, which spreads a column over the banks.
func (s flashConfig) stageVec4s() int    { return (s.rows + s.step) * (s.tileK + 1) }
func (s flashConfig) exchangeSlots() int { return s.teams() * (s.passed*s.lanes + 1) }

func (s flashConfig) sharedBytes() int { return 16*s.stageVec4s() + 4*s.held*s.exchangeSlots() }

// stagedTiles multiplies a tiled pass's GEMMs in Float32, as a staged GEMM does. The workgroup
// copies a little of the vectors to shared memory at a time, so the amount of that does not
// depend on their width. Every use of shared memory ends in a barrier.
//
// An invocation has the cells of its rows in every lanes-th column, and every lanes-th vec4
// of their sums. A list of sums is by vector, then row.
type stagedTiles struct {
	*tiledFlash
	stage    spirv.Array // vec4s of vectors
	exchange spirv.Array // from each invocation, numbers for each of its rows
	inFlight int         // loads from either that an invocation has under way
}

// newStagedTiles declares the array of vec4s first, since Mesa aligns those only to a word.
func newStagedTiles(w *tiledFlash) *stagedTiles {
	return &stagedTiles{w, w.Shared(spirv.Uint4, w.stageVec4s()), w.Shared(wordsType(w.held), w.exchangeSlots()), w.l.preference().registers.inFlight}
}

func (w *stagedTiles) ownColumns() (columns []value) {
	for j := range w.step / w.lanes {
		columns = append(columns, w.lane.Add(j*w.lanes))
	}
	return columns
}

// sumsFor returns how many elements of its rows' vectors in a view an invocation has.
func (w *stagedTiles) sumsFor(of *kernel.View) int {
	return w.held * 4 * ceilDiv(w.widthOf(of), 4*w.lanes)
}

func (w *stagedTiles) ofRow(sums []value, i int) []value {
	n := len(sums) / w.held
	return sums[i*n : (i+1)*n]
}

func (w *stagedTiles) scaleRows(sums, factors []value) {
	for i, factor := range factors {
		scaleBy(w.ofRow(sums, i), factor)
	}
}

func (w *stagedTiles) zeros(of ...*kernel.View) (sums []value) {
	for _, v := range of {
		sums = append(sums, repeat(w.Float(0), w.sumsFor(v))...)
	}
	return sums
}

func (w *stagedTiles) store(sums, factors []value, rows side, offset value, to ...*kernel.View) {
	for _, v := range to {
		own := sums[:w.sumsFor(v)]
		w.scaleRows(own, factors)
		for i := range w.held {
			for u, vector := 0, w.ofRow(own, i); 4*u < len(vector); u++ {
				w.storeVec4(v, offset, w.row(rows, i), w.lane.Add(u*w.lanes), vector[4*u:])
			}
		}
		sums = sums[len(own):]
	}
}

func (w *stagedTiles) products(rows side, pairs ...viewPair) func(columns side) [][]value {
	return func(columns side) (cells [][]value) {
		for _, p := range pairs {
			cells = append(cells, w.dots(p.rows, rows, p.columns, columns))
		}
		return cells
	}
}

// dots returns the cells of the dot products of the rows' and the columns' vectors.
func (w *stagedTiles) dots(x *kernel.View, rows side, y *kernel.View, columns side) []value {
	vec4s := ceilDiv(w.widthOf(x), 4)
	tileK := min(w.tileK, ceilPow2(vec4s))
	stride := tileK | 1
	left, right := w.newBlock(x, rows, w.rows, tileK), w.newBlock(y, columns, w.step, tileK)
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

func (w *stagedTiles) accumulate(sums, decays []value, columns side, terms ...weighted) {
	for _, t := range terms {
		own := sums[:w.sumsFor(t.of)]
		w.scaleRows(own, decays)
		w.addWeighted(own, t.cells, t.of, columns)
		sums = sums[len(own):]
	}
}

// addWeighted adds the columns' vectors, weighted by the cells, to the sums.
func (w *stagedTiles) addWeighted(sums, cells []value, of *kernel.View, columns side) {
	width, window := w.widthOf(of), w.passed*w.lanes
	vec4s := ceilPow2(ceilDiv(width, 4))
	count := min(floorPow2(w.stageVec4s()/vec4s), window)
	slots := w.team.Mul(window + 1)

	end := columns.end.Sub(columns.first)
	copy(sums, w.FoldRolled(0, end, count, sums, func(first value, sums []value) []value {
		b := w.newBlock(of, side{columns.first.Add(first), columns.end, columns.locate}, count, vec4s)
		b.put(b.fetch(w.Uint(0)), 0, vec4s)
		mine := slices.Clone(cells[:w.passed*w.held]) // the cells in the window that has these columns
		for n := len(mine); n < len(cells); n++ {
			mine[n%len(mine)] = first.Less(n/len(mine)*window).Select(mine[n%len(mine)], cells[n])
		}
		for j := range w.passed {
			w.exchange.Store(slots.Add(w.lane).Add(j*w.lanes), wordsOf(mine[j*w.held:][:w.held]))
		}
		w.Barrier()

		firstSlot := slots.Add(first.And(window - 1))
		sums = w.FoldRolled(0, end.Sub(first).Min(count), min(count, w.inFlight), sums, func(c value, sums []value) []value {
			for t := range min(count, w.inFlight) {
				weights := floatsOf(w.exchange.Load(firstSlot.Add(c).Add(t)))
				var vector []value
				for u := range ceilDiv(vec4s, w.lanes) {
					if 4*u*w.lanes < width {
						at := c.MulAdd(vec4s, w.lane.And(vec4s-1)).Add(t*vec4s + u*w.lanes)
						vector = append(vector, floatsOf(w.stage.Load(at))...)
					}
				}
				if w.mayBeUnseen(of) {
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

func (w *stagedTiles) acrossLanes(numbers []value, neutral value, combine func(x, y value) value) []value {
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
// Neighbouring invocations make neighbouring loads.
type block struct {
	*stagedTiles
	view         view
	width        int
	count, vec4s int
	perLoad      int     // vec4s: two where 16-bit floats allow 16 bytes at once
	starts       []value // of the vectors from which the invocation loads
}

func (w *stagedTiles) newBlock(of *kernel.View, s side, count, vec4s int) *block {
	b := &block{stagedTiles: w, view: w.d.views[of], width: w.widthOf(of), count: count, vec4s: vec4s, perLoad: 1}
	if b.view.multiple%8 == 0 && b.width%8 == 0 && count*vec4s >= 2*w.size() {
		b.perLoad = 2
	}
	for i := range ceilDiv(count*b.loads(), w.size()) {
		m := s.member(b.vector(i))
		b.starts = append(b.starts, w.address(of, m.head, m.position))
	}
	return b
}

// loads returns how many each vector takes.
func (b *block) loads() int { return b.vec4s / b.perLoad }

// vector returns which vector the invocation's load i is from.
func (b *block) vector(i int) value {
	return b.Local().Shr(log2(b.loads())).Add(i * b.size() / b.loads())
}

// fetch returns the invocation's vec4s, of a block that starts at a given one.
func (b *block) fetch(first value) (vec4s []value) {
	load, ragged := first.Shr(log2(b.perLoad)).Add(b.Local().And(b.loads()-1)), b.width%(4*b.vec4s) != 0
	for _, start := range b.starts {
		if b.perLoad == 1 {
			vec4s = append(vec4s, b.loadVec4(b.view, start, load, b.width, ragged))
			continue
		}
		words := b.loadWords(b.view, 8, start, load, b.width, ragged)
		vec4s = append(vec4s, widened(words, b.view.dtype, 0), widened(words, b.view.dtype, 1))
	}
	return vec4s
}

func (b *block) put(vec4s []value, offset, stride int) {
	b.If(below(b.Local(), b.size(), b.count*b.loads()), func() {
		at := b.vector(0).MulAdd(stride, b.Local().And(b.loads()-1).Mul(b.perLoad))
		for i, vec4 := range vec4s {
			b.stage.Store(at.Add(offset+i/b.perLoad*b.size()/b.loads()*stride+i%b.perLoad), vec4)
		}
	})
}
