package vkshaders_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// asSmallGPU has the limits of the Raspberry Pi's driver.
func asSmallGPU(t *shader.Traits) {
	t.Software, t.Subgroups = false, false
	t.MaxInvocations, t.MaxSharedBytes, t.MaxStorageBuffers = 256, 16<<10, 8
}

// asLeastAttending has Vulkan's least limits, but for the bindings that attention needs.
func asLeastAttending(t *shader.Traits) {
	leastAllowed(t)
	t.Software, t.MaxStorageBuffers = false, 8
}

// attention is a problem with random inputs. Its lengths and offsets repeat over the batch.
type attention struct {
	batch, heads, keyHeads, queries, keys, width, valueWidth int

	causal, masked, backward bool
	lengths, offsets         []int32
	q, k, v, dOut            []float32
	precision                ir.AttentionPrecision
}

// halfRounding is the relative error of rounding to Float16.
const halfRounding = 0x1p-11

// hugeQueries multiplies the queries over a Float16 cache, to put them beyond that type's range.
const hugeQueries = 1 << 30

func roundedToHalves(x []float32) []float32 {
	return tabulate(len(x), func(i int) float32 { return float32(ir.Float16.Float64(ir.Float16.Scalar(float64(x[i])))) })
}

// sees has a mask that hides all from one query, and some keys from all.
func (a *attention) sees(b, h, i, j int) bool {
	return j < int(a.lengths[b%len(a.lengths)]) && (!a.causal || j <= i+int(a.offsets[b%len(a.offsets)])) && (!a.masked || a.allows(h, i, j))
}

func (*attention) allows(h, i, j int) bool { return i != 1 && j%7 != 3 && (h+i*j)%5 != 4 }

// draw fills the inputs, with NaN for the keys that no query sees.
func (a *attention) draw() {
	rng := rand.New(rand.NewPCG(1, 2))
	normal := func(n int) []float32 { return tabulate(n, func(int) float32 { return float32(rng.NormFloat64()) }) }
	queries, keys, shared := a.batch*a.heads*a.queries, a.batch*a.keyHeads*a.keys, a.heads/a.keyHeads
	a.q, a.k, a.v, a.dOut = normal(queries*a.width), normal(keys*a.width), normal(keys*a.valueWidth), normal(queries*a.valueWidth)
	if a.precision == ir.HalfCacheAttention {
		a.q = roundedToHalves(a.q)
	}
	for key := range keys {
		b, keyHead, seen := key/a.keys/a.keyHeads, key/a.keys%a.keyHeads, false
		for row := 0; row < shared*a.queries && !seen; row++ {
			seen = a.sees(b, keyHead*shared+row%shared, row/shared, key%a.keys)
		}
		if !seen {
			a.k[key*a.width], a.v[(key+1)*a.valueWidth-1] = float32(math.NaN()), float32(math.NaN())
		}
	}
}

func (a *attention) scale() float32 { return float32(2 / math.Sqrt(float64(a.width))) }

// results adds the problem to a job, and returns Out, LogSumExp and any gradients.
func (a *attention) results(j *job) []*ir.Node {
	floats := func(values []float32, shape ...int) *ir.Node {
		return input(j, func(i int) float32 { return values[i%len(values)] }, shape...)
	}
	perBatch := func(values []int32) *ir.Node {
		return input(j, func(b int) int32 { return values[b%len(values)] }, a.batch)
	}
	args := ir.AttentionArgs{
		Q: floats(a.q, a.batch, a.heads, a.queries, a.width), K: floats(a.k, a.batch, a.keyHeads, a.keys, a.width),
		V:      floats(a.v, a.batch, a.keyHeads, a.keys, a.valueWidth),
		KeyLen: perBatch(a.lengths), QueryOffset: perBatch(a.offsets), Scale: a.scale(), Causal: a.causal, Precision: a.precision,
	}
	if a.precision == ir.HalfCacheAttention {
		args.Q, args.Scale = ir.Apply(ir.Mul, args.Q, args.Q.Like(hugeQueries)), args.Scale/hugeQueries
		args.K, args.V = args.K.Cast(ir.Float16), args.V.Cast(ir.Float16)
	}
	if a.masked {
		mask, data := ir.NewParam(ir.Bool, ir.Shape{1, a.heads, a.queries, a.keys}), ir.NewBytes(a.heads*a.queries*a.keys)
		for i := range data {
			data[i] = byte(ir.Flag(a.allows(i/a.keys/a.queries, i/a.keys%a.queries, i%a.keys)))
		}
		j.Params, j.data = append(j.Params, mask), append(j.data, data)
		args.Mask = mask.Broadcast(ir.Shape{a.batch, a.heads, a.queries, a.keys})
	}
	out, logSumExp := ir.NewAttention(args)
	if !a.backward {
		return []*ir.Node{out, logSumExp}
	}
	return append([]*ir.Node{out, logSumExp}, ir.NewAttentionGrad(args, out, logSumExp, floats(a.dOut, out.Shape...))...)
}

// bounded is a result, and the sum of the magnitudes of what a device may round on the way to it.
type bounded struct{ value, rounded float64 }

// definition returns all the results, computed in float64 a query at a time.
func (a attention) definition() [][]bounded {
	if a.precision != ir.FullAttention {
		a.q, a.k, a.v, a.dOut = roundedToHalves(a.q), roundedToHalves(a.k), roundedToHalves(a.v), roundedToHalves(a.dOut)
	}
	zeros := func(n int) []bounded { return make([]bounded, n) }
	out, logSumExp := zeros(len(a.dOut)), zeros(a.batch*a.heads*a.queries)
	dq, dk, dv := zeros(len(a.q)), zeros(len(a.k)), zeros(len(a.v))
	dot := func(x, y []float32) (sum float64) {
		for i := range x {
			sum += float64(x[i]) * float64(y[i])
		}
		return sum
	}
	addScaled := func(sum []bounded, c, rounded float64, x []float32) {
		for i := range x {
			sum[i].value += c * float64(x[i])
			sum[i].rounded += rounded * math.Abs(float64(x[i]))
		}
	}
	for query := range logSumExp {
		b, h, i := query/a.queries/a.heads, query/a.queries%a.heads, query%a.queries
		keyHead, row := h/(a.heads/a.keyHeads), (b*a.queries+i)*a.heads+h
		q, dOut := a.q[query*a.width:][:a.width], a.dOut[row*a.valueWidth:][:a.valueWidth]
		vectors := func(j int) (k, v []float32) {
			key := (b*a.keyHeads+keyHead)*a.keys + j
			return a.k[key*a.width:][:a.width], a.v[key*a.valueWidth:][:a.valueWidth]
		}
		weights, dWeights, sum, mean, meanSize := make([]float64, a.keys), make([]float64, a.keys), 0.0, 0.0, 0.0
		for j := range weights {
			if k, v := vectors(j); a.sees(b, h, i, j) {
				weights[j], dWeights[j] = math.Exp(float64(a.scale())*dot(q, k)), dot(dOut, v)
				sum, mean, meanSize = sum+weights[j], mean+weights[j]*dWeights[j], meanSize+weights[j]*math.Abs(dWeights[j])
			}
		}
		logSumExp[query].value = math.Log(sum)
		for j, weight := range weights {
			if k, v := vectors(j); weight > 0 {
				column, dScore := (b*a.keys+j)*a.keyHeads+keyHead, weight/sum*(dWeights[j]-mean/sum)*float64(a.scale())
				// A score's gradient is rounded, and so were the weights in Out, from which its mean comes.
				rounded := math.Abs(dScore) + weight/sum*meanSize/sum*float64(a.scale())
				addScaled(out[row*a.valueWidth:], weight/sum, weight/sum, v)
				addScaled(dq[row*a.width:], dScore, rounded, k)
				addScaled(dk[column*a.width:], dScore, rounded, q)
				addScaled(dv[column*a.valueWidth:], weight/sum, weight/sum, dOut)
			}
		}
	}
	return [][]bounded{out, logSumExp, dq, dk, dv}
}

func (a *attention) check(t *testing.T, dev backend.Device, dispatches int) {
	a.draw()
	var j job
	got, want := evaluate[float32](t, dev, &j, a.results(&j)...), a.definition()
	for r, name := range []string{"Out", "LogSumExp", "DQ", "DK", "DV"}[:len(got)] {
		for i, b := range want[r] {
			g, w, rounding := float64(got[r][i]), b.value, b.rounded*halfRounding*float64(ir.Flag(a.precision != ir.FullAttention))
			if near := math.Abs(g-w) <= 2e-5+1e-4*math.Abs(w)+rounding && !math.IsInf(w, 0); g != w && !near {
				require.Failf(t, "wrong result", "element %d of %s is %v, want %v", i, name, g, w)
			}
		}
	}
	assert.LessOrEqual(t, dev.Stats().Dispatches, int64(dispatches))
}

func TestForcedAttentionAgreesWithItsDefinition(t *testing.T) {
	t.Parallel()
	all, none := []int32{math.MaxInt32}, []int32{0}
	for _, tc := range []struct {
		name       string
		device     func(*shader.Traits)
		dispatches int
		attention
	}{
		{"full tiles", asGPU, 3, attention{
			batch: 32, heads: 2, keyHeads: 2, queries: 70, keys: 70, width: 64, valueWidth: 64,
			causal: true, backward: true, lengths: []int32{70, 3, 65, 0}, offsets: []int32{0, 9, -66},
		}},
		{"masked and grouped in eight bindings", asSmallGPU, 4, attention{
			batch: 3, heads: 6, keyHeads: 2, queries: 23, keys: 45, width: 20, valueWidth: 7,
			causal: true, masked: true, backward: true, lengths: []int32{1000, 30, -1}, offsets: []int32{math.MaxInt32 - 100, -2, 5},
		}},
		{"wide heads on the least device", asLeastAttending, 4, attention{
			batch: 2, heads: 1, keyHeads: 1, queries: 19, keys: 75, width: 128, valueWidth: 136,
			backward: true, lengths: []int32{75, 66}, offsets: none,
		}},
		{"wide heads in few registers", withFewRegisters, 3, attention{
			batch: 2, heads: 2, keyHeads: 1, queries: 19, keys: 75, width: 200, valueWidth: 136,
			causal: true, masked: true, backward: true, lengths: []int32{75, 66}, offsets: []int32{56, 3},
		}},
		{"decoding in many parts", asGPU, 2, attention{
			batch: 1, heads: 9, keyHeads: 3, queries: 1, keys: 4096, width: 64, valueWidth: 64,
			causal: true, lengths: []int32{2200}, offsets: []int32{2199},
		}},
		{"decoding without subgroups", asLeastAttending, 2, attention{
			batch: 3, heads: 8, keyHeads: 1, queries: 1, keys: 1100, width: 32, valueWidth: 32,
			masked: true, lengths: []int32{1100, 33, 0}, offsets: none,
		}},
		{"decoding one head in a few parts", asSmallGPU, 2, attention{
			batch: 2, heads: 2, keyHeads: 2, queries: 1, keys: 300, width: 5, valueWidth: 130, lengths: all, offsets: none,
		}},
		{"a prompt in parts", asGPU, 2, attention{
			batch: 1, heads: 3, keyHeads: 1, queries: 21, keys: 300, width: 32, valueWidth: 32,
			causal: true, lengths: []int32{221}, offsets: []int32{200},
		}},
		{"a software driver in eight bindings", func(t *shader.Traits) { t.Software, t.MaxStorageBuffers = true, 8 }, 4, attention{
			batch: 2, heads: 2, keyHeads: 1, queries: 9, keys: 13, width: 4, valueWidth: 3,
			causal: true, masked: true, backward: true, lengths: []int32{13, 6}, offsets: []int32{4, 0},
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			tc.check(t, open(t, tc.device), tc.dispatches)
		})
	}
}

func TestForcedAttentionOptionsAgreeWithTheOracle(t *testing.T) {
	t.Parallel()
	for i, tc := range []struct {
		name   string
		device func(*shader.Traits)
		build  func(*conformance.Case)
	}{
		{"a bias for each key in few registers", withFewRegisters, conformance.AttentionOptions(21, 5, ir.BFloat16, ir.Shape{1, 4, 1, 48})},
		{"a bias for each pair", asGPU, conformance.AttentionOptions(70, 8, ir.Float16, ir.Shape{2, 1, 70, 84})},
		{"decoding in parts in nine bindings", func(t *shader.Traits) { t.Software, t.MaxStorageBuffers = false, 9 },
			conformance.AttentionOptions(1, 4, ir.Float16, ir.Shape{2, 1, 1, 360})},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if i > 0 {
				vktest.SkipUnlessLong(t)
			}
			t.Parallel()
			c := conformance.NewCase(1)
			tc.build(c)
			c.Check(t, open(t, tc.device))
		})
	}
}

// Additive padding masks leave some queries with only scores so low that float32 makes
// them equal. Here the keys are split in unequal parts, and the last query sees none.
func TestForcedAttentionWeighsAQueryWhoseScoresAreAllVeryLow(t *testing.T) {
	t.Parallel()
	const queries, keys, width = 4, 600, 4
	c := conformance.NewCase(1)
	c.Rel, c.Abs = 1e-4, 1e-5
	bias := tabulate(queries*keys, func(i int) ir.Scalar {
		return ir.Float32.Scalar([]float64{-1e9, -math.MaxFloat32, -1e9 * float64(min(i%keys/100, 1)), math.Inf(-1)}[i/keys])
	})
	a := ir.AttentionArgs{
		Q: c.Normal(1, 1, queries, width), K: c.Normal(1, 1, keys, width), V: c.Normal(1, 1, keys, width),
		KeyLen: c.Whole(ir.Int32, keys, keys, 1), QueryOffset: c.Whole(ir.Int32, 0, 0, 1),
		Bias: c.Input(ir.Float32, bias, 1, 1, queries, keys), Scale: 0.5,
	}
	out, logSumExp := ir.NewAttention(a)
	c.Want(out, logSumExp)
	c.Want(ir.NewAttentionGrad(a, out, logSumExp, c.Normal(out.Shape...))[:3]...)
	c.Check(t, open(t, asSmallGPU))
}

// A score that is seen may be far from the rest, or NaN, which only its own query may show.
func TestForcedAttentionKeepsExtremeScores(t *testing.T) {
	t.Parallel()
	a := attention{
		batch: 1, heads: 1, keyHeads: 1, queries: 4, keys: 3, width: 1, valueWidth: 1, lengths: []int32{3}, offsets: []int32{0},
		q: []float32{1e30, -1e30, float32(math.NaN()), 0}, k: []float32{1, 3, 2}, v: []float32{10, 20, 60},
	}
	var j job
	out := evaluate[float32](t, open(t, asGPU), &j, a.results(&j)...)[0]
	assert.True(t, math.IsNaN(float64(out[2])), "%v", out)
	assert.InDeltaSlice(t, []float32{20, 10, 30}, slices.Delete(out, 2, 3), 1e-5)
}

func TestForcedAttentionHasMemoryLinearInTheLength(t *testing.T) {
	t.Parallel()
	for name, adjust := range map[string]func(*shader.Traits){"GPU": asGPU, "small GPU": asSmallGPU, "software": asSoftware} {
		traits := shader.Traits{
			MaxStorageRange: 1 << 27, MaxStorageBuffers: 32, StorageAlign: 16, MaxInvocations: 1024,
			MaxSharedBytes: 32 << 10, MaxGroups: [3]int{65535, 65535, 65535}, SubgroupSize: 8,
		}
		adjust(&traits)
		for _, length := range []int{1 << 9, 1 << 11, 1 << 13, 1 << 15} {
			const width = 32
			one := []float32{1}
			a := attention{
				batch: 1, heads: 1, keyHeads: 1, queries: length, keys: length, width: width, valueWidth: width,
				causal: true, backward: true, lengths: []int32{0}, offsets: []int32{0}, q: one, k: one, v: one, dOut: one,
			}
			var j job
			j.Results = a.results(&j)[2:]
			p, err := graph.Build(&j.Graph, plan.Options{Target: vkshaders.Target(traits), Verify: true})
			require.NoError(t, err)

			// The arena has the scratch memory. Parts of the keys add at most a constant.
			arena, vectors := 0, 4*length*width
			for _, bytes := range p.Arena {
				arena += bytes
			}
			assert.GreaterOrEqual(t, arena, vectors, "%s, %d", name, length)
			assert.LessOrEqual(t, arena, 2*vectors+1<<20, "%s, %d", name, length)
		}
	}
}
