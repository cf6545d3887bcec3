package nn_test

import (
	"log/slog"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func param(v float64) *tensor.Variable { return tensor.NewParam(tensor.Scalar(v)) }

func paths(model any) (names []string) {
	for path := range nn.Variables(model) {
		names = append(names, path)
	}
	return names
}

type base struct{ Scale *tensor.Variable }

// tangle holds variables in every way that there is.
type tangle struct {
	base
	Blocks []struct{ Attn *nn.Linear }
	Pair   [2]*tensor.Variable
	Heads  map[int]*tensor.Variable
	Any    any
	Tied   *tensor.Variable
	Count  *tensor.Variable
	Frozen *tensor.Variable `nn:"-"`
	Self   *tangle
	Loop   []any
	Sizes  []int

	logger *slog.Logger
	hidden *tensor.Variable `nn:"-"`
}

func newTangle() *tangle {
	m := &tangle{
		base:   base{param(1)},
		Blocks: []struct{ Attn *nn.Linear }{{nn.NewLinear(newRand(), 2, 2, nn.NoBias())}, {}},
		Pair:   [2]*tensor.Variable{nil, param(2)},
		Heads:  map[int]*tensor.Variable{10: param(3), 9: param(4)},
		Any:    nn.RMSNorm{Weight: param(5)},
		Count:  tensor.NewVariable(tensor.Scalar(6)),
		Frozen: param(7),
		Loop:   make([]any, 1),
		Sizes:  []int{1, 2},
		logger: slog.Default(),
		hidden: param(8),
	}
	m.Tied, m.Self, m.Loop[0] = m.Blocks[0].Attn.Weight, m, m.Loop
	return m
}

func TestVariablesAreFoundOnceByPath(t *testing.T) {
	m := newTangle()
	assert.Equal(t, []string{"base.Scale", "Blocks.0.Attn.Weight", "Pair.1", "Heads.9", "Heads.10", "Any.Weight", "Count"}, paths(m))
	assert.Equal(t, paths(m), paths(*m))
	assert.Equal(t, []*tensor.Variable{m.Scale, m.Tied, m.Pair[1], m.Heads[9], m.Heads[10], m.Any.(nn.RMSNorm).Weight}, nn.Params(m))
	assert.Empty(t, paths(nil))
	assert.Empty(t, paths(nn.NewRotary([]float64{1}, 2)))
}

func TestAModelMayHoldItsEngineAndFunctions(t *testing.T) {
	e, layer := enginetest.Open(t, "cpu"), nn.NewRMSNorm(2)
	fn := engine.Compile(e, layer.Forward)
	_, err := fn.Call(t.Context(), tensor.Ones(2))
	require.NoError(t, err)
	model := struct {
		Layer  *nn.RMSNorm
		Engine *engine.Engine
		Table  *tensor.Tensor
		fn     any
	}{layer, e, tensor.Ones(2), fn}
	assert.Equal(t, []string{"Layer.Weight"}, paths(model))
	clone, err := nn.Clone(model)
	require.NoError(t, err)
	assert.Same(t, e, clone.Engine)
	assert.Same(t, model.Table, clone.Table)
}

func TestCloneRefusesToShareAVariable(t *testing.T) {
	model := struct{ *base }{&base{param(1)}}
	assert.Equal(t, []string{"base.Scale"}, paths(model))
	_, err := nn.Clone(model)
	assert.ErrorContains(t, err, "the variable base.Scale is behind an embedded pointer")
}

func TestAVariableThatCannotBeReachedIsAnError(t *testing.T) {
	layer := nn.NewRMSNorm(1)
	for want, model := range map[string]any{
		"the variable weight is behind a field that is not exported": struct{ weight *tensor.Variable }{param(1)},
		"the variable Inner.layers.0.Weight is behind":               struct{ Inner struct{ layers []any } }{struct{ layers []any }{[]any{layer}}},
		"the variable alias.Weight is behind":                        struct{ Layer, alias *nn.RMSNorm }{layer, layer},
		"field Weight is a tensor.Variable; use a pointer":           &struct{ Weight tensor.Variable }{},
	} {
		_, err := tensor.Try(func() any { return nn.Params(model) })
		assert.ErrorContains(t, err, want)
		_, err = tensor.Try(func() any { return nn.Variables(model) })
		assert.ErrorContains(t, err, want)
		_, err = nn.Clone(model)
		assert.ErrorContains(t, err, want)
	}
}

func TestCloneIsDeepAndKeepsSharing(t *testing.T) {
	m := newTangle()
	c, err := nn.Clone(m)
	require.NoError(t, err)
	require.Equal(t, paths(m), paths(c))
	originals := maps.Collect(nn.Variables(m))
	for path, v := range nn.Variables(c) {
		assert.NotSame(t, originals[path], v, path)
		assert.Equal(t, originals[path].Trainable(), v.Trainable(), path)
		fixture.Equal(t, load(t, originals[path]), load(t, v), exact, path)
	}
	assert.Same(t, c.Tied, c.Blocks[0].Attn.Weight)
	assert.Same(t, c, c.Self)
	assert.Same(t, &c.Loop[0], &c.Loop[0].([]any)[0])
	assert.NotSame(t, m.Frozen, c.Frozen)
	assert.NotSame(t, &m.Sizes[0], &c.Sizes[0])
	assert.Same(t, m.hidden, c.hidden)
	assert.Same(t, m.logger, c.logger)
}

func TestACloneRunsOnAnotherEngine(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		layer, x := nn.NewLinear(newRand(), 3, 2), tensor.Ones(3)
		want, err := engine.Compile(open(), layer.Forward).Call(t.Context(), x)
		require.NoError(t, err)
		clone, err := nn.Clone(layer)
		require.NoError(t, err)
		got, err := engine.Compile(enginetest.Open(t, "cpu"), clone.Forward).Call(t.Context(), x)
		require.NoError(t, err)
		fixture.Equal(t, want, got, rounding)

		layer.Bias.Release()
		_, err = nn.Clone(layer)
		assert.ErrorContains(t, err, "released")
	})
}
