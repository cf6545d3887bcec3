package cpu_test

import (
	"io"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/conformance"
)

func open(t testing.TB, threads int) backend.Device {
	dev := cpu.Open(threads)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return dev
}

// captured is a case that is ready to replay, with its results on the host.
type captured struct {
	backend.Recording
	results []backend.Arg
}

func capture(t testing.TB, dev backend.Device, c *conformance.Case) captured {
	p, err := graph.Build(&c.Graph, plan.Options{Target: dev.Target()})
	require.NoError(t, err)
	var bound []backend.Buffer
	for i, param := range p.Params {
		data := make([]byte, max(param.Bytes, 1))
		for j, v := range c.Values[i] {
			c.Params[i].DType.Put(data, j, v)
		}
		b, err := dev.Alloc(len(data))
		require.NoError(t, err)
		require.NoError(t, b.Write(data))
		bound = append(bound, b)
	}
	loadedPlan, err := dev.Load(p)
	require.NoError(t, err)
	var run captured
	run.Recording, err = loadedPlan.Capture(bound)
	require.NoError(t, err)
	for _, bytes := range p.Results {
		run.results = append(run.results, backend.Arg{Host: ir.NewBytes(bytes)})
	}
	return run
}

func (c captured) replay(t testing.TB) []backend.Arg {
	if err := c.Replay(t.Context(), nil, c.results); err != nil {
		t.Fatal(err)
	}
	return c.results
}

func TestConformance(t *testing.T) {
	dev := open(t, 3)
	conformance.Run(t, dev)
	conformance.RunRandom(t, dev, 100, 400)
}

// everyKind returns a case of inexact sums, with work enough to share in each
// kind of kernel.
func everyKind() *conformance.Case {
	c := conformance.NewCase(1)
	x, index := c.Normal(300, 520), c.Whole(ir.Int32, 0, 6, 300, 1).Broadcast(ir.Shape{300, 520})
	c.Want(layerNorm(x), x.Reduce(ir.ReduceSum, 0), x.Reduce(ir.ReduceSum, 0, 1), x.CumSum(1), x.ArgSort(1, false),
		x.MatMul(c.Normal(520, 70)), c.Normal(3, 520).MatMul(x.Swap(0, 1)), c.Normal(20, 5000).MatMul(c.Normal(5000, 30)),
		c.Normal(7, 520).ScatterAdd(0, index, x))
	attend(c, attention{batch: 1, heads: 2, keyHeads: 1, queries: 90, keys: 300, width: 8, causal: true, offset: 210})
	attend(c, attention{batch: 1, heads: 4, keyHeads: 2, queries: 1, keys: 900, width: 32})
	return c
}

func TestResultsDoNotDependOnThreads(t *testing.T) {
	c := everyKind()
	want := capture(t, open(t, 1), c).replay(t)
	for _, threads := range []int{2, 7, 32} {
		for i, got := range capture(t, open(t, threads), c).replay(t) {
			assert.True(t, assert.ObjectsAreEqual(want[i].Host, got.Host), "result %d on %d threads", i, threads)
		}
	}
}

func TestMatMulsDoNotDependOnLayout(t *testing.T) {
	for _, size := range [][3]int{{1, 300, 40}, {5, 4500, 19}, {40, 200, 2}, {13, 600, 70}, {70, 30, 300}, {1030, 20, 600}, {100, 1100, 90}} {
		m, k, n := size[0], size[1], size[2]
		c := conformance.NewCase(1)
		a, b := c.Normal(m, k), c.Normal(k, n)
		at, bt := transposedInput(c, 0), transposedInput(c, 1)
		c.Want(a.MatMul(b), at.MatMul(b), a.MatMul(bt), at.MatMul(bt), bt.Swap(0, 1).MatMul(a.Swap(0, 1)).Swap(0, 1),
			ir.Apply(ir.Neg, a).MatMul(ir.Apply(ir.Neg, bt)))
		results := capture(t, open(t, 2), c).replay(t)
		for i, got := range results {
			assert.True(t, assert.ObjectsAreEqual(results[0].Host, got.Host), "layout %d of %v", i, size)
		}
	}
}

// transposedInput returns the matrix that is parameter i, stored by columns.
func transposedInput(c *conformance.Case, i int) *ir.Node {
	rows, cols := c.Params[i].Shape[0], c.Params[i].Shape[1]
	values := make([]ir.Scalar, rows*cols)
	for j, v := range c.Values[i] {
		values[j%cols*rows+j/cols] = v
	}
	return c.Input(ir.Float32, values, cols, rows).Swap(0, 1)
}

func TestLongSumsAreExact(t *testing.T) {
	const n = 1<<24 + 1<<20 // a float32 cannot count this far in ones
	c := conformance.NewCase(1)
	ones := func(shape ...int) *ir.Node { return c.Whole(ir.Float32, 1, 1, 1, 1).Broadcast(shape) }
	c.Want(ones(1, n).Reduce(ir.ReduceSum, 1), ones(1, n).MatMul(ones(n, 1)))
	for _, got := range capture(t, open(t, 2), c).replay(t) {
		assert.Equal(t, ir.FloatScalar(n), ir.Float32.At(got.Host, 0))
	}
}

func TestReplayAllocatesNothing(t *testing.T) {
	for _, threads := range []int{1, 2} {
		run := capture(t, open(t, threads), everyKind())
		run.replay(t)

		// Each thread's working memory grows once, whenever it first needs to.
		least := math.Inf(1)
		for try := 0; try < 20 && least > 0; try++ {
			least = testing.AllocsPerRun(1, func() { run.replay(t) })
		}
		assert.Zero(t, least, "%d threads", threads)
	}
}

func TestGoroutinesEndWhenIdleOrClosed(t *testing.T) {
	before := runtime.NumGoroutine()
	settles := func() bool {
		for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			if runtime.NumGoroutine() <= before {
				return true
			}
		}
		return false
	}
	dev := cpu.Open(4)
	assert.LessOrEqual(t, runtime.NumGoroutine(), before, "opened")
	run := capture(t, dev, everyKind())
	run.replay(t)
	assert.LessOrEqual(t, runtime.NumGoroutine(), before+3, "running")
	assert.True(t, settles(), "idle")
	run.replay(t)
	require.NoError(t, dev.Close())
	assert.True(t, settles(), "closed")
}

func TestBuffersCopyWhatFits(t *testing.T) {
	dev := open(t, 0)
	assert.Equal(t, backend.CPU, dev.Info().Kind)
	var buffers [3]backend.Buffer
	for i, size := range []int{3, 3, 4} {
		var err error
		buffers[i], err = dev.Alloc(size)
		require.NoError(t, err)
	}
	got := make([]byte, 3)
	require.NoError(t, buffers[0].Write([]byte("abc")))
	_, err := buffers[0].(io.WriterAt).WriteAt([]byte("z"), 2)
	require.NoError(t, err)
	require.NoError(t, buffers[1].CopyFrom(buffers[0]))
	require.NoError(t, buffers[1].Read(got))
	assert.Equal(t, "abz", string(got))

	assert.Error(t, buffers[0].Write(make([]byte, 4)))
	assert.Error(t, buffers[0].Read(make([]byte, 4)))
	assert.Error(t, buffers[0].CopyFrom(buffers[2]))
}

func TestMemoryIsCounted(t *testing.T) {
	dev := open(t, 1)
	b, err := dev.Alloc(1 << 20)
	require.NoError(t, err)
	assert.EqualValues(t, 1<<20, dev.Stats().Live)
	b.Free()
	assert.Equal(t, backend.Stats{Peak: 1 << 20}, dev.Stats())

	c := conformance.NewCase(1)
	x := c.Normal(20, 20)
	c.Want(x.MatMul(x).MatMul(x))
	run := capture(t, dev, c)
	want := string(run.replay(t)[0].Host)
	assert.EqualValues(t, 1600, dev.Stats().Arena)
	assert.EqualValues(t, 3200, dev.Stats().Live)
	dev.Trim()
	assert.EqualValues(t, 1600, dev.Stats().Live)
	assert.Equal(t, want, string(run.replay(t)[0].Host), "a recording outlives the arena")
}

func TestFreedBuffersAreUsedAgain(t *testing.T) {
	dev := open(t, 1)
	cycle := func() {
		b, err := dev.Alloc(8 << 20)
		require.NoError(t, err)
		b.Free()
	}
	cycle()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cycle()
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

func TestAbsurdSizesAreOutOfMemory(t *testing.T) {
	dev := open(t, 1)
	_, err := dev.Alloc(math.MaxInt)
	require.ErrorIs(t, err, backend.ErrOutOfMemory)
	loadedPlan, err := dev.Load(&plan.Plan{Arena: []int{math.MaxInt}})
	require.NoError(t, err)
	require.ErrorIs(t, loadedPlan.Run(t.Context(), nil, nil), backend.ErrOutOfMemory)
	assert.Zero(t, dev.Stats().Live)
}

func TestShortArgumentsAreRefused(t *testing.T) {
	c := conformance.NewCase(1)
	c.Want(ir.Apply(ir.Neg, c.Normal(4)))
	err := capture(t, open(t, 1), c).Replay(t.Context(), nil, []backend.Arg{{Host: make([]byte, 12)}})
	require.ErrorContains(t, err, "result 0 has 12 bytes, and the plan needs 16")
}
