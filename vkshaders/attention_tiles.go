package vkshaders

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

// tiledFlash is the variant of flash attention for a GPU, after Dao, "FlashAttention-2:
// Faster Attention with Better Parallelism and Work Partitioning" (2023). For each step of columns:
//
//  1. a GEMM makes a tile of dot products;
//  2. the pass turns those into weights, in registers;
//  3. another GEMM adds the columns' weighted vectors to the rows' sums.
//
// An invocation's cells are its rows' elements of the tile, in some of its columns.
// A list of cells is by column, then row.
type tiledFlash struct {
	*flash
	tiles tileGEMMs
}

// tileGEMMs is how the two GEMMs are done: by stagedTiles or by matrixTiles. Only it knows
// what a list of sums holds. Decays and factors are one for each of the invocation's rows, or nil.
type tileGEMMs interface {
	// ownColumns returns the places in a step of the columns in which the invocation has cells.
	ownColumns() []value

	// products returns a function that gives, for each pair, the cells of its dot products.
	products(rows side, pairs ...viewPair) func(columns side) [][]value

	// acrossLanes combines a number for each row over the invocations that share it.
	acrossLanes(numbers []value, neutral value, combine func(x, y value) value) []value

	// zeros returns sums of the vectors of some views.
	zeros(of ...*kernel.View) []value

	// accumulate multiplies the sums by the decays, and adds the terms, in the order given to zeros.
	accumulate(sums, decays []value, columns side, terms ...weighted)

	// store stores the sums times the factors, at an offset from some views.
	store(sums, factors []value, rows side, offset value, to ...*kernel.View)
}

// viewPair is the vectors that are multiplied for each row and each column.
type viewPair struct{ rows, columns *kernel.View }

// weighted is the columns' vectors in a view, with the cells of their weights.
type weighted struct {
	cells []value
	of    *kernel.View
}

func newTiledFlash(f *flash) *tiledFlash {
	f.exp, f.ifSeen = quickExp, ifSeen
	w := &tiledFlash{flash: f}
	if w.onMatrices() {
		w.tiles = newMatrixTiles(w)
	} else {
		w.tiles = newStagedTiles(w)
	}
	return w
}

// eachCell visits the invocation's cells. Cell n is in its row i.
func (w *tiledFlash) eachCell(rows, columns side, visit func(n, i int, row, column member)) {
	for j, column := range w.tiles.ownColumns() {
		for i := range w.held {
			visit(j*w.held+i, i, w.row(rows, i), columns.member(column))
		}
	}
}

func (w *tiledFlash) attend() {
	a, queries := w.spec, w.ownSide(w.queryOf)
	start, end := w.keysSeen()
	zero, lowest := w.Float(0), w.Float(-math.MaxFloat32)

	// Each lane sums the weights of its own columns, until the end.
	state := slices.Concat(repeat(lowest, w.held), repeat(zero, w.held), w.tiles.zeros(&a.V))
	split := func(state []value) (tops, sums, out []value) {
		return state[:w.held], state[w.held : 2*w.held], state[2*w.held:]
	}
	products := w.tiles.products(queries, viewPair{&a.Q, &a.K})
	state = w.Fold(start, end, w.step, state, func(first value, state []value) []value {
		tops, sums, out := split(state)
		keys := w.stepOf(first, end, w.keyOf)
		scores, decays := products(keys)[0], make([]value, w.held)
		seen, greatest := make([]value, len(scores)), slices.Clone(tops)
		w.eachCell(queries, keys, func(n, i int, row, column member) {
			p := pair{row.head, row.position, column.position}
			seen[n] = column.inside.And(w.sees(p))
			scores[n], _ = w.score(p, scores[n])
			greatest[i] = greater(greatest[i], seen[n].Select(scores[n], lowest))
		})
		for i, top := range w.tiles.acrossLanes(greatest, lowest, greater) {
			decays[i] = quickExp(tops[i].Sub(top))
			tops[i], sums[i] = top, sums[i].Mul(decays[i])
		}
		for n := range scores {
			i := n % w.held
			scores[n] = ifSeen(seen[n], quickExp(scores[n].Sub(tops[i])))
			sums[i] = sums[i].Add(scores[n])
		}
		w.tiles.accumulate(out, decays, keys, weighted{scores, &a.V})
		return state
	})

	tops, sums, out := split(state)
	factors := make([]value, w.held)
	for i, sum := range w.tiles.acrossLanes(sums, zero, plus) {
		row := w.row(queries, i)
		factors[i] = sum.Bits().Shl(1).Equal(0).Select(zero, w.Float(1).Div(sum))
		w.storeLogSumExp(w.part.Mul(w.num(w.d.sumStep)), tops[i], sum, func(at, x value) { w.storeScalar(&a.LogSumExp, at, row, x) })
	}
	w.tiles.store(out, factors, queries, w.part.Mul(w.num(w.d.outStep)), &a.Out)
}

func (w *tiledFlash) queryGrad(means *kernel.View) {
	a, queries, zero := w.spec, w.ownSide(w.queryOf), w.Uint(0)
	logSums, mean := make([]value, w.held), make([]value, w.held)
	for i := range w.held {
		row := w.row(queries, i)
		logSums[i] = w.loadScalar(&a.LogSumExp, row.head, row.position).AsFloat()
		if w.writes(means) {
			mean[i] = dot(w.loadRow(&a.DOut, row), w.loadRow(&a.Out, row))
		} else {
			mean[i] = w.loadScalar(means, row.head, row.position).AsFloat()
		}
	}
	if w.writes(means) {
		mean = w.tiles.acrossLanes(mean, w.Float(0), plus)
		for i := range mean {
			w.storeScalar(means, zero, w.row(queries, i), mean[i])
		}
	}

	start, end := w.keysSeen()
	products := w.tiles.products(queries, viewPair{&a.Q, &a.K}, viewPair{&a.DOut, &a.V})
	dq := w.Fold(start, end, w.step, w.tiles.zeros(&a.K), func(first value, dq []value) []value {
		keys := w.stepOf(first, end, w.keyOf)
		cells := products(keys)
		scores, grads := cells[0], cells[1]
		w.eachCell(queries, keys, func(n, i int, row, column member) {
			p := pair{row.head, row.position, column.position}
			_, grads[n] = w.weigh(p, column.inside.And(w.sees(p)), scores[n], grads[n], logSums[i], mean[i])
		})
		w.tiles.accumulate(dq, nil, keys, weighted{grads, &a.K})
		return dq
	})
	w.tiles.store(dq, nil, queries, zero, &a.DQ)
}

func (w *tiledFlash) keyGrad(means *kernel.View) {
	a, keys := w.spec, w.ownSide(w.keyOf)
	start, end := w.queriesSeeing(w.d.shared.value, w.d.queryRows)
	weigh := w.queryWeigher(keys, means)
	sums := w.Fold(start, end, w.step, w.tiles.zeros(&a.Q, &a.DOut), func(first value, sums []value) []value {
		queries := w.stepOf(first, end, w.queryOf)
		weights, grads := weigh(queries)
		w.tiles.accumulate(sums, nil, queries, weighted{grads, &a.Q}, weighted{weights, &a.DOut})
		return sums
	})
	w.tiles.store(sums, nil, keys, w.Uint(0), &a.DK, &a.DV)
}

// biasGrad always has staged tiles, since it sums no vectors.
func (w *tiledFlash) biasGrad(means *kernel.View) {
	a, zero := w.spec, w.Float(0)
	cells := w.overSharers(repeat(zero, w.held*w.step/w.lanes), func(head, start, end value, cells []value) []value {
		locate := func(query value) (value, value) { return head, query }
		weigh := w.queryWeigher(w.ownSide(w.keyOf), means)
		return w.Fold(start, end, w.step, cells, func(first value, cells []value) []value {
			_, dScores := weigh(w.stepOf(first, end, locate))
			for n := range cells {
				cells[n] = cells[n].Add(dScores[n])
			}
			return cells
		})
	})
	keys := w.ownSide(w.keyOf)
	if w.dBiasHasQueries() {
		w.eachCell(keys, side{w.part.Mul(w.step), w.num(w.d.queries), w.keyOf}, func(n, _ int, key, query member) {
			at := w.pairAddress(&a.DBias, pair{query.head, query.position, key.position})
			w.If(w.needed.And(key.inside).And(query.inside), func() { w.write(w.d.views[&a.DBias].buffer, at, cells[n].Bits()) })
		})
		return
	}
	for n := w.held; n < len(cells); n++ {
		cells[n%w.held] = cells[n%w.held].Add(cells[n])
	}
	for i, sum := range w.tiles.acrossLanes(cells[:w.held], zero, plus) {
		key := w.row(keys, i)
		w.storeScalar(&a.DBias, key.position, member{key.head, w.Uint(0), key.inside}, sum)
	}
}

// queryWeigher returns a function that gives the cells of what weigh returns, where the rows are keys.
func (w *tiledFlash) queryWeigher(keys side, means *kernel.View) func(queries side) (weights, grads []value) {
	a := w.spec
	products := w.tiles.products(keys, viewPair{&a.K, &a.Q}, viewPair{&a.V, &a.DOut})
	return func(queries side) (weights, grads []value) {
		cells := products(queries)
		weights, grads = cells[0], cells[1]
		w.eachCell(keys, queries, func(n, _ int, row, column member) {
			p := pair{column.head, column.position, row.position}
			seen := column.inside.And(w.sees(p))
			logSum, mean := w.loadScalar(&a.LogSumExp, p.head, p.query), w.loadScalar(means, p.head, p.query)
			weights[n], grads[n] = w.weigh(p, seen, weights[n], grads[n], logSum.AsFloat(), mean.AsFloat())
		})
		return weights, grads
	}
}

// unseen is the bits of the weight of a pair that is not seen: −0, which no
// exponential is.
const unseen = 1 << 31

func ifSeen(seen, weight value) value { return seen.Select(weight.Bits(), unseen).AsFloat() }

// greater need not care for NaN, which reaches the sums through its own weight.
func greater(x, y value) value { return x.Less(y).Select(y, x) }

// quickExp returns eˣ, where x is not much above 0, by the hardware's instruction.
// Its relative error grows with −x, where the weight matters ever less.
func quickExp(x value) value {
	const least = -87 // of the arguments whose results are normal
	underflows := x.Bits().Greater(math.Float32bits(least))
	return arith.IsNaN(x).Select(x, underflows.Select(0.0, x.Mul(math.Log2E).Exp2()))
}

func scaleBy(vector []value, factor value) {
	for i := range vector {
		vector[i] = vector[i].Mul(factor)
	}
}

func plus(x, y value) value { return x.Add(y) }
