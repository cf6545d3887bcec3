package run

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// loopOver returns a model from x to y, with some constants and the size of x, n. It gives the body to the node that needs one.
func loopOver(body *model.Graph, nodes ...*model.Node) *model.Model {
	for _, n := range nodes {
		if n.Op == "Loop" || n.Op == "Scan" {
			n.Attributes = append(n.Attributes, graphAttr("body", body))
		}
	}
	vector := func(name string, v byte) *model.Tensor {
		return &model.Tensor{Name: name, Elem: model.Int64, Dims: []int64{1}, Raw: []byte{v, 0, 0, 0, 0, 0, 0, 0}}
	}
	return modelOf(graphOf("x", "y", append(nodes, nodeOf("n = Size x"))...), vector("first", 0), vector("one", 1),
		&model.Tensor{Name: "yes", Elem: model.Bool, Raw: []byte{1}}, &model.Tensor{Name: "zero", Elem: model.Float32, Raw: make([]byte, 4)})
}

// runningSums has models that each give the running sum of a vector.
func runningSums() map[string]*model.Model {
	stack := []*model.Attribute{intAttr("axis", 0), intAttr("new_axis", 1)}
	return map[string]*model.Model{
		"loop": loopOver(graphOf("i go sum", "go next next", nodeOf("v = Gather x i"), nodeOf("next = Add sum v")),
			nodeOf("total y = Loop n yes zero")),
		"scan": loopOver(graphOf("sum v", "next next", nodeOf("next = Add sum v")),
			nodeOf("total y = Scan zero x", intAttr("num_scan_inputs", 1))),
		"slices": loopOver(graphOf("i go sum", "go next next", nodeOf("from = Unsqueeze i first"), nodeOf("to = Add from one"),
			nodeOf("part = Slice x from to"), nodeOf("v = Squeeze part"), nodeOf("next = Add sum v")),
			nodeOf("total y = Loop n yes zero")),
		"lists": loopOver(graphOf("i go sum list", "yes next longer", nodeOf("v = SequenceAt items i"), nodeOf("next = Add sum v"), nodeOf("longer = SequenceInsert list next")),
			nodeOf("items = SplitToSequence x", intAttr("keepdims", 0)), nodeOf("empty = SequenceEmpty"),
			nodeOf("total sums = Loop n yes zero empty"), nodeOf("y = ConcatFromSequence sums", stack...)),
	}
}

// countingUp returns 1, 2, ..., n, and their running sums.
func countingUp(n int) (x *tensor.Tensor, sums []float32) {
	values, sums := make([]float32, n), make([]float32, n)
	for i := range n {
		values[i], sums[i] = float32(i+1), float32((i+1)*(i+2)/2)
	}
	return tensor.From(values), sums
}

func TestAShortLoopIsOneReplay(t *testing.T) {
	for name, m := range runningSums() {
		e := enginetest.Open(t, "cpu")
		x, sums := countingUp(5)
		assert.Equal(t, sums, firstOutput(t.Context(), t, NewSession(e, loaded(t, m), engine.DefaultMode(engine.Captured)), x), name)
		assert.Equal(t, engine.Stats{Calls: 1, Compiles: 1, Captures: 1, Replays: 1}, e.Stats(), name)
	}
}

func TestALongLoopNeedsNoPlanForEachIteration(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		for name, m := range runningSums() {
			e := open()
			x, sums := countingUp(300)
			assert.Equal(t, sums, firstOutput(t.Context(), t, NewSession(e, loaded(t, m), engine.DefaultMode(engine.Captured)), x), name)
			assert.LessOrEqual(t, e.Stats().Compiles, int64(4), name)
			assert.GreaterOrEqual(t, e.Stats().Replays, int64(300), name)
		}
	})
}

func TestAGradientGoesThroughALongLoop(t *testing.T) {
	const n = 40
	want := make([]float32, n)
	for i := range want {
		want[i] = float32(n - i) // the sums that element i is in
	}
	for name, m := range runningSums() {
		for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
			e := enginetest.Open(t, "cpu")
			session := NewSession(e, loadedForInference(t, m))
			gradient, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				return tensor.Grad(session.Apply(s, ops.Tensors(x))[0].Tensor.Sum(), x)[0]
			}).Call(engine.WithMode(t.Context(), mode), tensor.Ones(n))
			require.NoError(t, err, name)
			assert.Equal(t, want, enginetest.Floats(t, gradient), "%s %v", name, mode)
		}
	}
}

func loadedForInference(tb testing.TB, m *model.Model) *Program {
	p, err := Load(m, Options{})
	require.NoError(tb, err)
	require.Empty(tb, p.Problems)
	return p
}

// addingWhile adds x to a sum, at most n times, and while that sum is below a limit.
func addingWhile(t *testing.T, condition string) *Program {
	body := graphOf("i go sum", condition+" next", nodeOf("next = Add sum x"), nodeOf("top = ReduceMax next"), nodeOf("below = Less top limit"))
	return loaded(t, modelOf(graphOf("x n limit", "y", nodeOf("y = Loop n yes x", graphAttr("body", body))), initializer(t, "yes", model.Bool, true)))
}

func TestALoopEndsOnItsData(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		s := NewSession(e, addingWhile(t, "below"))
		for count, want := range map[int64]float32{math.MaxInt64: 12, 1: 6, 0: 3, -1: 3} {
			assert.Equal(t, []float32{want}, firstOutput(ctx, t, s, tensor.Scalar(3.0), tensor.Scalar(count), tensor.Scalar(10.0)))
		}
	})
}

func TestALongLoopRunsInFlatMemory(t *testing.T) {
	const size, count = 1 << 20, 256 // a gigabyte of sums in all
	e := enginetest.Open(t, "cpu")
	y := firstOutput(t.Context(), t, NewSession(e, addingWhile(t, "go")), tensor.Ones(size), tensor.Scalar(int64(count)), tensor.Scalar(0.0))
	assert.Equal(t, float32(count+1), y[size-1])
	assert.Less(t, e.Memory().Peak, int64(4*size*count/4))
}

func TestALoopSeesEachCallsLargeCaptures(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		s := NewSession(e, addingWhile(t, "below"))
		for x, want := range map[float64]float32{3: 12, 5: 10} {
			y := firstOutput(ctx, t, s, tensor.Full(tensor.Float32, x, residentBytes/4), tensor.Scalar(int64(9)), tensor.Scalar(10.0))
			assert.Equal(t, want, y[len(y)-1])
		}
	})
}

func TestALoopIsLimitedAndCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replays := 0
	e := enginetest.Open(t, "cpu", engine.Observe(func(event engine.Event) {
		if event.Kind == engine.EventReplay {
			if replays++; replays == 50 {
				cancel()
			}
		}
	}))
	endless := ops.Tensors(tensor.Scalar(0.0), tensor.Scalar(int64(math.MaxInt64)), tensor.Scalar(1.0))
	_, err := NewSession(e, addingWhile(t, "go")).Run(ctx, endless)
	require.ErrorContains(t, err, "more than 1048576 times")
	_, err = NewSession(e, addingWhile(t, "below"), engine.DefaultMode(engine.Captured)).Run(ctx, endless)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 50, replays)
}

func TestUnrollingIsLimited(t *testing.T) {
	inner := graphOf("j on b", "on c", nodeOf("c = Add b x"))
	middle := graphOf("k more d", "more e", nodeOf("e = Loop n yes d", graphAttr("body", inner)))
	outer := graphOf("i go a", "go f", nodeOf("f = Loop n yes a", graphAttr("body", middle)))
	e := enginetest.Open(t, "cpu")
	s := NewSession(e, loaded(t, loopOver(outer, nodeOf("y = Loop n yes x"))), engine.DefaultMode(engine.Captured))
	assert.Equal(t, float32(20*20*20+1), firstOutput(t.Context(), t, s, tensor.Ones(20))[0])
	assert.Greater(t, e.Stats().Replays, int64(20), "short loops that nest are not all unrolled")

	s = NewSession(e, loaded(t, loopOver(graphOf("i go a", "go a"), nodeOf("y = Loop n yes x"))))
	_, err := engine.Compile(e, func(scope *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		return s.Apply(scope, ops.Tensors(x))[0].Tensor
	}).Call(engine.WithMode(t.Context(), engine.Captured), tensor.Ones(MaxUnrolled+1))
	assert.ErrorContains(t, err, "use Session.Run")
}

func TestASequenceIsNotChangedByWhatIsMadeOfIt(t *testing.T) {
	m := loopOver(nil, nodeOf("items = SplitToSequence x"), nodeOf("square = Mul x x"), nodeOf("base = SequenceInsert items x"),
		nodeOf("a = SequenceInsert base square"), nodeOf("b = SequenceInsert base x"),
		nodeOf("less = SequenceErase a"), nodeOf("c = SequenceInsert less x first"), nodeOf("d = SequenceInsert less x"),
		nodeOf("ja = ConcatFromSequence a", intAttr("axis", 0)), nodeOf("jb = ConcatFromSequence b", intAttr("axis", 0)),
		nodeOf("jc = ConcatFromSequence c", intAttr("axis", 0)), nodeOf("jd = ConcatFromSequence d", intAttr("axis", 0)),
		nodeOf("y = Concat ja jb jc jd", intAttr("axis", 0)))
	got := firstOutput(t.Context(), t, NewSession(enginetest.Open(t, "cpu"), loaded(t, m)), tensor.From([]float32{3}))
	assert.Equal(t, []float32{3, 3, 9, 3, 3, 3, 3, 3, 3, 3, 3, 3}, got)
}

func TestPyTorchsUnbindDropsTheAxis(t *testing.T) {
	m := modelOf(graphOf("x", "y", nodeOf("rows = SplitToSequence x one", intAttr("keepdims", 0)), nodeOf("y = SequenceAt rows one")),
		initializer(t, "one", model.Int64, int64(1)))
	outputs, err := NewSession(enginetest.Open(t, "cpu"), loaded(t, m)).Run(t.Context(), ops.Tensors(tensor.Zeros(2, 3)))
	require.NoError(t, err)
	assert.Equal(t, []int{3}, outputs[0].Tensor.Shape())
}

func TestAnOptionalCrossesCuts(t *testing.T) {
	branches := func(yes, no *model.Graph) []*model.Attribute {
		return []*model.Attribute{graphAttr("then_branch", yes), graphAttr("else_branch", no)}
	}
	m := modelOf(graphOf("x flag", "y", nodeOf("c = Not flag"),
		nodeOf("maybe = If c", branches(graphOf("", "o", nodeOf("o = Optional")), graphOf("", "o", nodeOf("o = Optional x")))...),
		nodeOf("cut = NonZero x"), nodeOf("has = OptionalHasElement maybe"),
		nodeOf("y = If has", branches(graphOf("", "z", nodeOf("z = OptionalGetElement maybe")), graphOf("", "z", nodeOf("z = Cast cut", intAttr("to", 1))))...)))
	s, x := NewSession(enginetest.Open(t, "cpu"), loaded(t, m)), tensor.From([]float32{0, 7})
	assert.Equal(t, []float32{0, 7}, firstOutput(t.Context(), t, s, x, tensor.Scalar(true)))
	assert.Equal(t, []float32{1}, firstOutput(t.Context(), t, s, x, tensor.Scalar(false)))
}

// BenchmarkLoop shows whether the time of an iteration depends on how many there are.
func BenchmarkLoop(b *testing.B) {
	for name, m := range runningSums() {
		for _, n := range []int{1000, 30000} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				s := NewSession(enginetest.Open(b, "cpu"), loadedForInference(b, m))
				x, _ := countingUp(n)
				for b.Loop() {
					_, err := s.Run(b.Context(), ops.Tensors(x))
					require.NoError(b, err)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/iteration")
			})
		}
	}
}
