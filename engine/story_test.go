package engine_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// A story is what a program does with an engine. The tests of failures and of
// cancellation spoil it at each point in turn, and hold what follows to the same
// story told on the CPU with nothing wrong.
type story struct {
	name  string
	tuned bool
	skip  int // so many points after each that is tried, unless the tests are long
	acts  []act
}

func (s story) stride() int {
	if vktest.Long() {
		return 1
	}
	return 1 + s.skip
}

// act is one use of the API, which may be repeated if it fails.
type act func(context.Context, *trainee) error

var stories = []story{
	{name: "eager", skip: 4, acts: []act{train(engine.Eager)}},
	{name: "compiled", skip: 2, acts: []act{train(engine.Compiled), readResult}},
	{name: "captured", acts: []act{prepare, train(engine.Captured), start, store, load}},
	{name: "blocks", skip: 12, acts: []act{trainInBlocks}},
	{name: "borrowed", acts: []act{borrow, readResult}},
	{name: "tuned", tuned: true, skip: 10, acts: []act{multiply}},
}

// trainee is a model, whose numbers stay exact on every device.
type trainee struct {
	variables []*tensor.Variable
	weight    *tensor.Variable
	step      *engine.Func[T, T]
	inBlocks  *engine.Func[T, T]
	borrowing *engine.Func[T, T]
	product   *engine.Func[pair, none]

	result T         // the last, which is too large to come back in Go memory
	read   []float32 // the last values read
}

const traineeSize = side * side

// newTrainee returns a model whose functions call visit whenever their Go code runs.
func newTrainee(e *engine.Engine, visit func()) *trainee {
	w := tensor.NewParam(ramp(3))
	opt := optim.NewSGD([]*tensor.Variable{w}, 0.25, optim.Momentum(0.5))
	m := &trainee{weight: w}
	for _, v := range nn.Variables(&struct{ Weight, Optimizer any }{w, opt}) {
		m.variables = append(m.variables, v)
	}
	constant := ramp(2)
	layer := func(s scope, x T) T {
		visit()
		return x.Mul(w.Get(s)).Add(constant)
	}
	learning := func(forward func(scope, T) T) *engine.Func[T, T] {
		return engine.Compile(e, func(s scope, x T) T {
			y := forward(s, x)
			opt.Minimize(s, y.Mul(y).Sum())
			visit()
			return y
		})
	}
	block := engine.Compile(e, layer, engine.DefaultMode(engine.Captured))
	m.step = learning(layer)
	m.inBlocks = learning(func(s scope, x T) T {
		return checkpoint.Run(s, func(s scope) T { return block.Apply(s, block.Apply(s, x)) })
	})
	m.borrowing = engine.Compile(e, layer, engine.BorrowResults())
	m.product = engine.Compile(e, func(s scope, in pair) none {
		w.Set(s, w.Get(s).Add(in.X.MatMul(in.Y)))
		return none{}
	})
	return m
}

// ramp returns a matrix that counts from 1 to n, over and over.
func ramp(n int) T {
	values := make([]float32, traineeSize)
	for i := range values {
		values[i] = float32(1 + i%n)
	}
	return tensor.From(values, side, side)
}

func train(mode engine.Mode) act {
	return func(ctx context.Context, m *trainee) (err error) {
		m.result, err = m.step.Call(engine.WithMode(ctx, mode), ramp(4))
		return err
	}
}

func trainInBlocks(ctx context.Context, m *trainee) (err error) {
	m.result, err = m.inBlocks.Call(engine.WithMode(ctx, engine.Eager), ramp(4))
	return err
}

func prepare(ctx context.Context, m *trainee) error {
	_, err := m.step.Prepare(engine.WithMode(ctx, engine.Captured), ramp(4))
	return err
}

func start(ctx context.Context, m *trainee) (err error) {
	m.result, err = m.step.Start(engine.WithMode(ctx, engine.Captured), ramp(5)).Wait()
	return err
}

func borrow(ctx context.Context, m *trainee) (err error) {
	m.result, err = m.borrowing.Call(engine.WithMode(ctx, engine.Captured), ramp(4))
	return err
}

func multiply(ctx context.Context, m *trainee) error {
	_, err := m.product.Call(engine.WithMode(ctx, engine.Captured), pair{ramp(4), ramp(5)})
	return err
}

func store(_ context.Context, m *trainee) error { return m.weight.Store(ramp(7)) }

func load(_ context.Context, m *trainee) error {
	snapshot, err := m.weight.Load()
	if err == nil {
		m.read, err = tensor.Values[float32](snapshot)
	}
	return err
}

func readResult(_ context.Context, m *trainee) (err error) {
	m.read, err = tensor.Values[float32](m.result)
	return err
}

// state is all that can be seen of a trainee.
type state struct {
	variables    []T
	result, read []float32
}

func (m *trainee) state(t *testing.T) state {
	s := state{read: m.read}
	for _, v := range m.variables {
		snapshot, err := v.Load()
		require.NoError(t, err)
		s.variables = append(s.variables, snapshot)
	}
	if m.result != nil {
		s.result = floats(t, m.result)
	}
	return s
}

// states returns the state before each act, and then after the last.
func (s story) states(t *testing.T) []state {
	m := newTrainee(enginetest.Open(t, "cpu"), func() {})
	all := []state{m.state(t)}
	for _, do := range s.acts {
		require.NoError(t, do(t.Context(), m))
		all = append(all, m.state(t))
	}
	return all
}

// requireVariables checks that each variable is as in a state, or else fails
// with an error that is allowed. It returns the positions of those that fail.
func (m *trainee) requireVariables(t *testing.T, want state, allowed error, about string) (failed []int) {
	for i, v := range m.variables {
		got, err := v.Load()
		if allowed != nil && errors.Is(err, allowed) {
			failed = append(failed, i)
			continue
		}
		require.NoError(t, err, about)
		require.Equal(t, numbers(t, want.variables[i]), numbers(t, got), "variable %d, %s", i, about)
	}
	return failed
}

func (m *trainee) requireState(t *testing.T, want state, about string) {
	m.requireVariables(t, want, nil, about)
	got := m.state(t)
	require.Equal(t, want.result, got.result, about)
	require.Equal(t, want.read, got.read, about)
}

func numbers(t *testing.T, x T) []float32 {
	if x.DType() != tensor.Float32 {
		x = x.Cast(tensor.Float32)
	}
	return floats(t, x)
}

// requireNoNewGoroutines fails a test that ends with more than there are now.
// Those that are on their way out are given time.
func requireNoNewGoroutines(t *testing.T) {
	before := runtime.NumGoroutine()
	t.Cleanup(func() {
		for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "%d goroutines became %d", before, runtime.NumGoroutine())
		}
	})
}
