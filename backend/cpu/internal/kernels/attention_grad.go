package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// gradBlock is the most keys whose gradients are summed at once. They need
// more cache than keys alone do.
const gradBlock = 192

// attentionGrad is flash attention's backward pass. For a block of keys, and each
// strip of the queries that may see them:
//
//  1. compute the weights again, P = exp(scores − LogSumExp);
//  2. dS = P · (DOut·Vᵀ − mean), where a query's mean is Out·DOut;
//  3. DV += Pᵀ·DOut, DK += dSᵀ·Q and DQ += dS·K.
//
// A block's DK and DV are its own, but all add to DQ. So a task is a whole key
// head, unless those are too few to share. Then the blocks are dealt out to
// several parts, each with its own DQ, and a second pass adds those up.
type attentionGrad struct {
	heads
	keys  int // in a block
	parts int
}

func newAttentionGrad(a *kernel.AttentionSpec) *attentionGrad {
	const enough = 8 // tasks
	parts := min(ceil(enough, a.Batch*a.KeyHeads), ceil(a.Keys, 2*gradBlock))
	return &attentionGrad{newHeads(a), evenly(ceil(a.Keys, parts), gradBlock, 16), parts}
}

// scratch returns the room for the DQ of every part but the first.
func (g *attentionGrad) scratch() int {
	return (g.parts - 1) * g.Batch * g.Heads * g.Queries * g.Width * 4
}

// dq returns the matrix in which a part sums a head's DQ.
func (g *attentionGrad) dq(t *Team, part, batch, head int) floats {
	if part == 0 {
		return rowsIn(t, &g.DQ, batch, head, 0, g.Queries, g.Width)
	}
	n := g.Queries * g.Width
	at := (((part-1)*g.Batch+batch)*g.Heads + head) * n
	return floats{tile.Slice[float32](unsafe.Add(t.scratch, at*4), n), g.Width, g.Width}
}

func (g *attentionGrad) run(t *Team) {
	pairs := float64(g.group*g.Queries) * float64(g.KeysInSight(1)) / float64(g.parts)
	t.share(g, g.Batch*g.KeyHeads*g.parts, pairs*float64(g.Width+g.ValueWidth+32))
	if g.parts > 1 {
		t.share((*queryGradSum)(g), g.Batch*g.Heads, float64(g.parts*g.Queries*g.Width))
	}
	if shape := g.DBiasShape; g.WantsDBias() {
		units := shape[0] * shape[1] * ceil(g.Keys, g.keys)
		t.share((*biasGrad)(g), units, float64(g.Pairs())/float64(units)*float64(g.Width+g.ValueWidth+32))
	}
}

func (g *attentionGrad) do(t *Team, w *worker, first, end int) {
	for unit := first; unit < end; unit++ {
		part, keyHead := unit%g.parts, unit/g.parts%g.KeyHeads
		s := g.sight(t, unit/g.parts/g.KeyHeads)
		means := buffer[float32](w, forRowScalars, g.group*g.Queries)
		for i := range g.group {
			head := keyHead*g.group + i
			g.dq(t, part, s.batch, head).clear(g.Queries)
			g.findMeans(w, &s, head, means[i*g.Queries:][:g.Queries])
		}
		for key := part * g.keys; key < g.Keys && !t.stopped(); key += g.parts * g.keys {
			g.block(w, &s, part, keyHead, key, means)
		}
	}
}

// findMeans finds, for each query of a head, the weighted mean of the gradients of its weights.
func (g *attentionGrad) findMeans(w *worker, s *sight, head int, means []float32) {
	for query := range means {
		dOut := copyRows(s.t, w, forOutputs, &g.DOut, s.batch, head, query, 1, g.ValueWidth)
		means[query] = simd.Dot(dOut.row(0), rowOf(s.t, &g.Out, s.batch, head, query, g.ValueWidth))
	}
}

// keyTile is the keys of a block that are in any query's sight, ready to multiply.
type keyTile struct {
	first, n               int
	seen                   []bool // as sight.seen gives it
	k                      floats
	keyPanels, valuePanels simd.Right
}

// loadKeys returns the tile of the block that starts at a key. Its n may be 0.
func (g *attentionGrad) loadKeys(w *worker, s *sight, keyHead, key int) keyTile {
	end := s.reach(g.Queries-1, key, min(g.keys, g.Keys-key))
	skip := s.skip(0, key, end)
	b := keyTile{first: key + skip, n: end - skip}
	if b.n > 0 {
		b.seen = s.seen(w, keyHead, 0, g.Queries, b.first, b.n)
		b.k = s.copyKeys(w, forKeys, &g.K, keyHead, b.first, b.n, g.Width, b.seen)
		v, _ := s.readKeys(w, forValues, &g.V, keyHead, b.first, b.n, g.ValueWidth, b.seen)
		b.keyPanels, b.valuePanels = b.k.transposedRight(w, forKeyPanels, b.n), v.transposedRight(w, forValuePanels, b.n)
	}
	return b
}

// strip is m queries from top, against the first n keys of a tile.
type strip struct {
	top, m, n int
	q, dOut   floats
	p, ds     floats // the weights, and the gradients of the scores times a scale
	tanhs     floats // of the soft cap, if there is one
	blind     bool   // some of the queries see no key at all
}

// eachStrip does steps 1 and 2 for the queries of a head that may see a tile.
func (g *attentionGrad) eachStrip(w *worker, s *sight, b *keyTile, head int, means []float32, scale float32, visit func(strip)) {
	rows := g.stripFor(g.Queries)
	p, ds := newFloats(w, forScores, rows, b.n), newFloats(w, forScoreGrads, rows, b.n)
	tanhs := p
	if g.SoftCap > 0 {
		tanhs = newFloats(w, forTanhs, rows, b.n)
	}
	for top := 0; top < g.Queries && !s.t.stopped(); top += rows {
		m := min(rows, g.Queries-top)
		n := s.reach(top+m-1, b.first, b.n)
		if s.skip(top, b.first, n) == n {
			continue
		}
		r := strip{top: top, m: m, n: n, p: p.narrowed(n), ds: ds.narrowed(n), tanhs: tanhs.narrowed(n)}
		r.q = copyRows(s.t, w, forQueries, &g.Q, s.batch, head, top, m, g.Width)
		r.dOut = copyRows(s.t, w, forOutputs, &g.DOut, s.batch, head, top, m, g.ValueWidth)
		simd.Gemm(p.data, p.stride, r.q.left(), b.keyPanels, m, n, g.Width, false)
		simd.Gemm(ds.data, ds.stride, r.dOut.left(), b.valuePanels, m, n, g.ValueWidth, false)
		for i := range m {
			s.modify(w, r.p.row(i), r.tanhs.row(i), head, top+i, b.first)
			if g.Biased() {
				simd.SubScalar(r.p.row(i), r.p.row(i), *g.maximum(s.t, s.batch, head, top+i))
			}
		}
		for i := range m {
			if logSum := g.logSum(s, head, top+i); logSum == minusInf {
				clear(r.p.row(i))
				r.blind = true
			} else {
				simd.ExpSum(r.p.row(i), r.p.row(i), logSum/g.scale, g.scale)
			}
		}
		for i, mean := range means[top:][:m] {
			simd.SoftmaxGrad(r.ds.row(i), r.p.row(i), r.ds.row(i), mean, scale)
		}
		if r.blind {
			g.clearBlind(s, head, top, m, r.q, r.dOut, ds)
		}
		visit(r)
	}
}

// block computes DK and DV for the block that starts at a key, and adds to DQ.
func (g *attentionGrad) block(w *worker, s *sight, part, keyHead, key int, means []float32) {
	t, all := s.t, min(g.keys, g.Keys-key)
	dk := rowsIn(t, &g.DK, s.batch, keyHead, key, all, g.Width)
	dv := rowsIn(t, &g.DV, s.batch, keyHead, key, all, g.ValueWidth)
	dk.clear(all)
	dv.clear(all)
	b := g.loadKeys(w, s, keyHead, key)
	if b.n == 0 {
		return
	}
	dk, dv = dk.from(b.first-key), dv.from(b.first-key)
	for head := keyHead * g.group; head < (keyHead+1)*g.group; head++ {
		g.eachStrip(w, s, &b, head, means[head%g.group*g.Queries:], g.Scale, func(r strip) {
			if g.SoftCap > 0 {
				g.throughCap(s, head, r)
			}
			dq := g.dq(t, part, s.batch, head).from(r.top)
			simd.Gemm(dv.data, dv.stride, r.p.transposedLeft(), r.dOut.right(), r.n, g.ValueWidth, r.m, true)
			simd.Gemm(dk.data, dk.stride, r.ds.transposedLeft(), r.q.right(), r.n, g.Width, r.m, true)
			simd.Gemm(dq.data, dq.stride, r.ds.left(), b.k.right(), r.m, g.Width, r.n, true)
			if r.blind {
				g.clearBlind(s, head, r.top, r.m, dq)
			}
		})
	}
	for j, seen := range b.seen {
		if !seen {
			clear(dk.row(j))
			clear(dv.row(j))
		}
	}
}

// throughCap multiplies a strip's ds by the slope of the soft cap, 1 − tanh².
func (g *attentionGrad) throughCap(s *sight, head int, r strip) {
	for i := range r.m {
		if g.logSum(s, head, r.top+i) != minusInf {
			slopes := r.tanhs.row(i)
			simd.Mul(slopes, slopes, slopes)
			simd.ScalarSub(slopes, slopes, 1)
			simd.Mul(r.ds.row(i), r.ds.row(i), slopes)
		}
	}
}

func (g *attentionGrad) logSum(s *sight, head, query int) float32 {
	return *element[float32](s.t, &g.LogSumExp, s.batch, head, query)
}

// clearBlind clears the rows of those of n queries from the first that see no key.
func (g *attentionGrad) clearBlind(s *sight, head, first, n int, matrices ...floats) {
	for i := range n {
		if g.logSum(s, head, first+i) == minusInf {
			for _, f := range matrices {
				clear(f.row(i))
			}
		}
	}
}

// queryGradSum is the second pass.
type queryGradSum attentionGrad

func (q *queryGradSum) do(t *Team, _ *worker, first, end int) {
	g := (*attentionGrad)(q)
	for unit := first; unit < end; unit++ {
		batch, head := unit/g.Heads, unit%g.Heads
		sum := g.dq(t, 0, batch, head)
		for part := 1; part < g.parts; part++ {
			next := g.dq(t, part, batch, head)
			simd.Rows(simd.OpAdd, sum.data, sum.stride, sum.data, sum.stride, next.data, next.stride, g.Queries, g.Width)
		}
	}
}

// biasGrad is a pass of its own, since heads or sequences may share a bias. A unit
// owns a block of keys of one matrix of DBias, and adds each sharer's dS in turn.
type biasGrad attentionGrad

func (d *biasGrad) do(t *Team, w *worker, first, end int) {
	g := (*attentionGrad)(d)
	shape, blocks := g.DBiasShape, ceil(g.Keys, g.keys)
	batches, heads := g.Batch/shape[0], g.Heads/shape[1] // that share a matrix
	means := buffer[float32](w, forRowScalars, g.Queries)
	for unit := first; unit < end; unit++ {
		ownBatch, ownHead, key := unit/blocks/shape[1], unit/blocks%shape[1], unit%blocks*g.keys
		dBias := floats{
			tile.Slice[float32](unsafe.Pointer(element[float32](t, &g.DBias, ownBatch, ownHead, 0)), shape[2]*g.Keys)[key:],
			g.Keys, min(g.keys, g.Keys-key),
		}
		dBias.clear(shape[2])
		for sharer := 0; sharer < batches*heads && !t.stopped(); sharer++ {
			s, head := g.sight(t, ownBatch+sharer/heads), ownHead+sharer%heads
			b := g.loadKeys(w, &s, head/g.group, key)
			if b.n == 0 {
				continue
			}
			g.findMeans(w, &s, head, means)
			g.eachStrip(w, &s, &b, head, means, 1, func(r strip) {
				for i := range r.m {
					sum := dBias.row((r.top + i) % shape[2])[b.first-key:][:r.n]
					simd.Add(sum, sum, r.ds.row(i))
				}
			})
		}
	}
}
