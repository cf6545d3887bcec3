package dist_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// rank is what a check on one rank works with.
type rank struct {
	*dist.World
	e   *engine.Engine
	ctx context.Context // with a mode
	dir string          // which the ranks share
}

// checks run on every rank, in every mode. They share a job, since starting one takes most of their time.
var checks = []struct {
	name string
	run  func(*testing.T, rank)
}{
	{"values and gradients follow their definitions", valuesAndGradients},
	{"every type travels", everyType},
	{"a long sum has the same bits on all ranks", longSum},
	{"a false condition sends nothing", condition},
	{"equal and unused collectives still happen", neitherMergedNorDropped},
	{"a variable that is written and then sent", writtenThenSent},
	{"each rank draws its own numbers", ownRandomNumbers},
	{"sharded weights train as whole ones do", shardedTraining},
	{"a failure on one rank is a failure on all", failures},
	{"a rank can be cancelled while it waits", cancelledWhileWaiting},
	{"an overflow on one rank is an overflow on all", overflow},
	{"a NaN on one rank is found on all", findNaN},
	{"one rank may have more signatures", moreSignatures},
	{"one rank may read a value", oneReader},
	{"export is refused", export},
}

func TestCollectives(t *testing.T) {
	type job struct {
		device string
		ranks  int
	}
	jobs := []job{{"cpu", 3}}
	if vktest.Long() {
		jobs = append(jobs, job{"cpu", 2}, job{"cpu", 4}, job{"vulkan", 2})
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for _, j := range jobs {
			if j.device == "vulkan" && l.Name != "mpich" {
				continue // the device's part does not depend on the library
			}
			t.Run(fmt.Sprint(j.ranks, " on ", j.device), func(t *testing.T) {
				if j.device == "vulkan" {
					j.device = vktest.Spec(t)
				}
				l.Run(t, j.ranks, func(t *testing.T, w *dist.World, dir string) { runChecks(t, w, j.device, dir) })
			})
		}
	})
}

func runChecks(t *testing.T, w *dist.World, device, dir string) {
	e := enginetest.Open(t, device)
	for _, c := range checks {
		for _, mode := range enginetest.AllModes {
			passed := t.Run(c.name+" "+mode.String(), func(t *testing.T) { c.run(t, rank{w, e, engine.WithMode(t.Context(), mode), dir}) })
			require.True(t, passed, "the ranks may be out of step now")
		}
	}
}

func TestAProcessByItselfIsAWorldOfOne(t *testing.T) {
	w, err := dist.Join()
	require.NoError(t, err)
	assert.Equal(t, []int{0, 1}, []int{w.Rank(), w.Size()})
	r := rank{w, enginetest.Open(t, "cpu"), t.Context(), ""}
	valuesAndGradients(t, r)
	condition(t, r)
	shardedTraining(t, r)
	assert.ErrorIs(t, w.Agree(os.ErrNotExist), os.ErrNotExist)
	assert.NoError(t, w.Close())
}

// call compiles fn, and calls it once.
func call[In, Out any](t *testing.T, r rank, fn func(*tensor.Scope, In) Out, in In, opts ...engine.FuncOption) Out {
	t.Helper()
	out, err := engine.Compile(r.e, fn, opts...).Call(r.ctx, in)
	require.NoError(t, err)
	return out
}

// series returns small integers, which differ between seeds and add exactly.
func series(seed, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32((i*7+seed*13)%11 - 5)
	}
	return values
}

func (r rank) all(of func(rank int) []float32) (all [][]float32) {
	for i := range r.Size() {
		all = append(all, of(i))
	}
	return all
}

func sum(terms [][]float32) []float32 {
	total := make([]float32, len(terms[0]))
	for _, term := range terms {
		for i, v := range term {
			total[i] += v
		}
	}
	return total
}

func (r rank) part(whole []float32) []float32 {
	n := len(whole) / r.Size()
	return whole[r.Rank()*n:][:n]
}

func valuesAndGradients(t *testing.T, r rank) {
	root, n := r.Size()-1, 2*r.Size()
	xs := r.all(func(i int) []float32 { return series(i, n) })
	// Each rank's loss is its result times its own weights.
	weights := func(length int) [][]float32 { return r.all(func(i int) []float32 { return series(i+5, length) }) }
	toRoot := make([]float32, n)
	if r.Rank() == root {
		toRoot = sum(weights(n))
	}
	for _, tc := range []struct {
		name        string
		op          func(*tensor.Scope, *tensor.Tensor) *tensor.Tensor
		value, grad []float32
	}{
		{"AllReduce", r.AllReduce, sum(xs), sum(weights(n))},
		{"ReduceScatter", r.ReduceScatter, r.part(sum(xs)), slices.Concat(weights(2)...)},
		{"AllGather", r.AllGather, slices.Concat(xs...), r.part(sum(weights(n * r.Size())))},
		{"Broadcast", func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return r.Broadcast(s, x, root) }, xs[root], toRoot},
	} {
		got := call(t, r, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			y := tc.op(s, x)
			return []*tensor.Tensor{y, tensor.Grad(y.Reshape(-1).Mul(tensor.From(weights(y.Len())[r.Rank()])).Sum(), x)[0]}
		}, tensor.From(xs[r.Rank()]).Reshape(r.Size(), 2))
		assert.Equal(t, []int{len(tc.value) / 2, 2}, got[0].Shape(), tc.name)
		assert.Equal(t, tc.value, enginetest.Floats(t, got[0]), tc.name)
		assert.Equal(t, tc.grad, enginetest.Floats(t, got[1]), tc.name)
	}
}

func everyType(t *testing.T, r rank) {
	xs := r.all(func(i int) []float32 { return series(i, 3) })
	for _, dt := range []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Int8, tensor.Int32, tensor.Int64} {
		got := call(t, r, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{r.AllReduce(s, x), r.AllGather(s, x), r.AllGather(s, x.Slice(0, 0, 0))}
		}, tensor.From(xs[r.Rank()]).Cast(dt))
		assert.Equal(t, dt, got[0].DType())
		assert.Equal(t, sum(xs), enginetest.Floats(t, got[0].Cast(tensor.Float32)), dt)
		assert.Equal(t, slices.Concat(xs...), enginetest.Floats(t, got[1].Cast(tensor.Float32)), dt)
		assert.Equal(t, []int{0}, got[2].Shape())
	}
}

// longSum has several pieces for each rank, and a length that no number of ranks here divides.
func longSum(t *testing.T, r rank) {
	const n = 1<<20 + 5*7*11 + 2
	xs := r.all(func(rank int) []float32 {
		x := series(rank, n)
		for i := range x {
			x[i] /= float32(3 + rank + i%97)
		}
		return x
	})
	got := call(t, r, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
		total := r.AllReduce(s, x)
		return []*tensor.Tensor{total, r.Broadcast(s, total, 1)}
	}, tensor.From(xs[r.Rank()]))
	total, worst := enginetest.Floats(t, got[0]), 0.0
	for i, want := range sum(xs) {
		worst = max(worst, math.Abs(float64(want-total[i])))
	}
	assert.Less(t, worst, 1e-6)
	assert.True(t, slices.Equal(total, enginetest.Floats(t, got[1])), "the sum differs from rank 1's")
}

func sumWhen(s *tensor.Scope, x, when *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)((*trace.Scope)(s).Collective("AllReduce", ir.AllReduce, 0, (*trace.Tensor)(x), (*trace.Tensor)(when)))
}

func condition(t *testing.T, r rank) {
	const n = 2000 // an eager result that is smaller comes to the host anyway
	f := engine.Compile(r.e, func(s *tensor.Scope, when *tensor.Tensor) *tensor.Tensor {
		return sumWhen(s, tensor.Ones(n), when).Sum()
	})
	for _, when := range []bool{true, false, true} {
		before := r.e.Work().Downloaded
		got, err := f.Call(r.ctx, tensor.Scalar(when))
		require.NoError(t, err)
		assert.Equal(t, when && r.Size() > 1, r.e.Work().Downloaded-before >= 4*n, "the operand left the device")
		assert.Equal(t, []float32{float32(ir.Flag(when) * n * r.Size())}, enginetest.Floats(t, got))
	}
}

func neitherMergedNorDropped(t *testing.T, r rank) {
	got := call(t, r, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		count, ranks := r.AllReduce(s, tensor.Ones()), r.AllReduce(s, tensor.Scalar(float32(r.Rank()))) // equal on rank 1
		return tensor.Stack(0, count, ranks, tensor.Where(tensor.Scalar(r.Rank() == 0), r.AllReduce(s, x), x))
	}, tensor.Scalar(float32(2)))
	n, last := float32(r.Size()), float32(2)
	if r.Rank() == 0 {
		last *= n
	}
	assert.Equal(t, []float32{n, n * (n - 1) / 2, last}, enginetest.Floats(t, got))
}

func load(t *testing.T, v *tensor.Variable) []float32 {
	t.Helper()
	value, err := v.Load()
	require.NoError(t, err)
	return enginetest.Floats(t, value)
}

func writtenThenSent(t *testing.T, r rank) {
	own, cache, total := tensor.NewVariable(tensor.Ones(2)), tensor.NewVariable(tensor.Zeros(3)), tensor.NewVariable(tensor.Zeros(3))
	f := engine.Compile(r.e, func(s *tensor.Scope, at *tensor.Tensor) struct{} {
		own.Set(s, own.Get(s).Scale(2))
		cache.Set(s, cache.Get(s).UpdateSlice(0, at, r.AllReduce(s, own.Get(s)).Slice(0, 0, 1)))
		total.Set(s, r.AllReduce(s, cache.Get(s)))
		return struct{}{}
	})
	for at := range 2 {
		_, err := f.Call(r.ctx, tensor.Scalar(int32(at)))
		require.NoError(t, err)
	}
	n := float32(r.Size())
	assert.Equal(t, [][]float32{{4, 4}, {2 * n, 4 * n, 0}, {2 * n * n, 4 * n * n, 0}}, [][]float32{load(t, own), load(t, cache), load(t, total)})
}

func ownRandomNumbers(t *testing.T, r rank) {
	got := enginetest.Floats(t, call(t, r, func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return r.AllGather(s, s.Uniform(1)) }, struct{}{}))
	slices.Sort(got)
	assert.Len(t, slices.Compact(got), r.Size())
}

func moreSignatures(t *testing.T, r rank) {
	f := engine.Compile(r.e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return r.AllReduce(s, x.Sum()) }, engine.CompileLimit(1))
	for i := range 3 {
		got, err := f.Call(r.ctx, tensor.Ones(1+i*ir.Flag(r.Rank() == 1)))
		require.NoError(t, err)
		assert.Equal(t, []float32{float32(r.Size() + i)}, enginetest.Floats(t, got))
	}
}

func oneReader(t *testing.T, r rank) {
	require.NoError(t, engine.Run(r.ctx, r.e, func(s *tensor.Scope) error {
		first, second := r.AllReduce(s, tensor.Ones()), r.AllReduce(s, tensor.Ones().Neg())
		if r.Rank() == 0 {
			assert.Equal(t, []float32{float32(-r.Size())}, enginetest.Floats(t, second))
		}
		assert.Equal(t, []float32{float32(r.Size())}, enginetest.Floats(t, first))
		return nil
	}))
}

func export(t *testing.T, r rank) {
	path := t.TempDir() + "/f.reprise"
	err := engine.Export(r.ctx, path, nil, engine.Compile(r.e, r.AllReduce).Entry("f", tensor.Ones(2)))
	require.ErrorContains(t, err, "the function has collectives")
	assert.NoFileExists(t, path)
}
