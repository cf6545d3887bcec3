package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// gradBlock is the most keys whose gradients are summed at once. They need
// more cache that keys alone do.
const gradBlock = 192

// attentionGrad passes strips of queries by a block of keys, computing the
// weights again from LogSumExp.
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
	pairs := float64(g.group*g.Queries) * float64(g.Keys) / float64(g.parts)
	t.share(g, g.Batch*g.KeyHeads*g.parts, pairs*float64(g.Width+g.ValueWidth+32))
	if g.parts > 1 {
		t.share((*queryGradSum)(g), g.Batch*g.Heads, float64(g.parts*g.Queries*g.Width))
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
			for query := range g.Queries {
				means[i*g.Queries+query] = simd.Dot(
					rowOf(t, &g.DOut, s.batch, head, query, g.ValueWidth), rowOf(t, &g.Out, s.batch, head, query, g.ValueWidth))
			}
		}
		for key := part * g.keys; key < g.Keys && !t.stopped(); key += g.parts * g.keys {
			g.block(w, &s, part, keyHead, key, means)
		}
	}
}

// block computes DK and DV for the block that starts at a key, and adds to DQ.
// For each query, means has the weighted mean of the gradients of its weights.
func (g *attentionGrad) block(w *worker, s *sight, part, keyHead, key int, means []float32) {
	t, all := s.t, min(g.keys, g.Keys-key)
	dk := rowsIn(t, &g.DK, s.batch, keyHead, key, all, g.Width)
	dv := rowsIn(t, &g.DV, s.batch, keyHead, key, all, g.ValueWidth)
	dk.clear(all)
	dv.clear(all)
	keys := s.reach(g.Queries-1, key, all)
	if keys == 0 {
		return
	}
	seen := s.seen(w, keyHead, 0, g.Queries, key, keys)
	k := copyRows(t, w, forKeys, &g.K, s.batch, keyHead, key, keys, g.Width, seen)
	v := readRows(t, w, forValues, &g.V, s.batch, keyHead, key, keys, g.ValueWidth, seen)
	keyPanels, valuePanels := k.transposedRight(w, forKeyPanels, keys), v.transposedRight(w, forValuePanels, keys)

	strip := g.stripFor(g.Queries)
	p, ds := newFloats(w, forScores, strip, keys), newFloats(w, forScoreGrads, strip, keys)
	for head := keyHead * g.group; head < (keyHead+1)*g.group; head++ {
		for top := 0; top < g.Queries && !t.stopped(); top += strip {
			m := min(strip, g.Queries-top)
			n := s.reach(top+m-1, key, keys)
			if n == 0 {
				continue
			}
			q := copyRows(t, w, forQueries, &g.Q, s.batch, head, top, m, g.Width, nil)
			dOut := copyRows(t, w, forOutputs, &g.DOut, s.batch, head, top, m, g.ValueWidth, nil)
			simd.Gemm(p.data, p.stride, q.left(), keyPanels, m, n, g.Width, false)
			simd.Gemm(ds.data, ds.stride, dOut.left(), valuePanels, m, n, g.ValueWidth, false)
			blind := g.weigh(s, head, top, key, p.narrowed(n), ds.narrowed(n), means[head%g.group*g.Queries+top:][:m])
			if blind {
				g.clearBlind(s, head, top, m, q, dOut, ds)
			}
			dq := g.dq(t, part, s.batch, head).from(top)
			simd.Gemm(dv.data, dv.stride, p.transposedLeft(), dOut.right(), n, g.ValueWidth, m, true)
			simd.Gemm(dk.data, dk.stride, ds.transposedLeft(), q.right(), n, g.Width, m, true)
			simd.Gemm(dq.data, dq.stride, ds.left(), k.right(), m, g.Width, n, true)
			if blind {
				g.clearBlind(s, head, top, m, dq)
			}
		}
	}
	for j := range seen {
		if !seen[j] {
			clear(dk.row(j))
			clear(dv.row(j))
		}
	}
}

// weigh turns the scores of the queries from the first, for the keys from one on,
// into weights, and the gradients of those into the gradients of the scores. It
// reports whether any of the queries sees no key at all.
func (g *attentionGrad) weigh(s *sight, head, first, key int, p, ds floats, means []float32) (blind bool) {
	for i := range means {
		s.hide(p.row(i), head, first+i, key)
	}
	for i := range means {
		if logSum := g.logSum(s, head, first+i); logSum == minusInf {
			clear(p.row(i))
			blind = true
		} else {
			simd.ExpSum(p.row(i), p.row(i), logSum/g.scale, g.scale)
		}
	}
	for i, mean := range means {
		simd.SoftmaxGrad(ds.row(i), p.row(i), ds.row(i), mean, g.Scale)
	}
	return blind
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
