package run

import (
	"context"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// nodeOf returns a node from text such as "y = Add a b". It is named "to y".
func nodeOf(text string, attrs ...*model.Attribute) *model.Node {
	outputs, call, _ := strings.Cut(text, " = ")
	words := strings.Fields(call)
	return &model.Node{Name: "to " + outputs, Op: words[0], Inputs: words[1:], Outputs: strings.Fields(outputs), Attributes: attrs}
}

func intAttr(name string, v int64) *model.Attribute {
	return &model.Attribute{Name: name, Kind: model.AttrInt, Int: v}
}

func graphAttr(name string, g *model.Graph) *model.Attribute {
	return &model.Attribute{Name: name, Kind: model.AttrGraph, Graph: g}
}

// graphOf returns a graph. Its declared types do not matter to this package.
func graphOf(inputs, outputs string, nodes ...*model.Node) *model.Graph {
	declare := func(names string) (values []model.ValueInfo) {
		for name := range strings.FieldsSeq(names) {
			values = append(values, model.ValueInfo{Name: name, Type: model.Type{Kind: model.TensorKind, Elem: model.Float32}})
		}
		return values
	}
	return &model.Graph{Inputs: declare(inputs), Outputs: declare(outputs), Nodes: nodes}
}

func initializer(t *testing.T, name string, elem model.Elem, values any, dims ...int64) *model.Tensor {
	raw, err := binary.Append(nil, binary.LittleEndian, values)
	require.NoError(t, err)
	return &model.Tensor{Name: name, Elem: elem, Dims: dims, Raw: raw}
}

func modelOf(g *model.Graph, initializers ...*model.Tensor) *model.Model {
	g.Initializers = initializers
	return &model.Model{Graph: g, Opsets: map[string]int{"": 17}}
}

func loaded(t *testing.T, m *model.Model) *Program {
	p, err := Load(m, Options{Trainable: func(string) bool { return true }})
	require.NoError(t, err)
	require.Empty(t, p.Problems)
	return p
}

func firstOutput(ctx context.Context, t *testing.T, s *Session, inputs ...*tensor.Tensor) []float32 {
	outputs, err := s.Run(ctx, ops.Tensors(inputs...))
	require.NoError(t, err)
	return enginetest.Floats(t, outputs[0].Tensor)
}

// flattened multiplies each item of a batch, as a row, by w. Its nodes are out of order.
func flattened(t *testing.T) *Program {
	return loaded(t, modelOf(graphOf("x", "y",
		nodeOf("y = MatMul rows w"), nodeOf("unused = Nonsense x"),
		nodeOf("shape = Shape x"), nodeOf("batch = Gather shape first"), nodeOf("to = Concat batch rest", intAttr("axis", 0)),
		nodeOf("rows = Reshape x to")),
		initializer(t, "first", model.Int64, []int64{0}, 1), initializer(t, "rest", model.Int64, []int64{-1}, 1),
		initializer(t, "w", model.Float32, []float32{1, 10}, 2, 1)))
}

func TestArithmeticOnShapesLeavesOneReplay(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		s := NewSession(e, flattened(t), engine.DefaultMode(engine.Captured))
		for range 3 {
			assert.Equal(t, []float32{21, 43}, firstOutput(t.Context(), t, s, tensor.From([]float32{1, 2, 3, 4}, 2, 1, 2)))
		}
		assert.Equal(t, []float32{65}, firstOutput(t.Context(), t, s, tensor.From([]float32{5, 6}, 1, 2, 1)))
		assert.Equal(t, engine.Stats{Calls: 4, Compiles: 2, Captures: 2, Replays: 4}, e.Stats())
	})
}

func TestAGradientReachesTheWeightsOfAnAppliedGraph(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		p := flattened(t)
		session := NewSession(e, p)
		gradient, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			return s.Grad(session.Apply(s, ops.Tensors(x))[0].Tensor.Sum(), p.Variables["w"])[0]
		}).Call(ctx, tensor.From([]float32{1, 2, 3, 4}, 2, 1, 2))
		require.NoError(t, err)
		assert.Equal(t, []float32{4, 6}, enginetest.Floats(t, gradient))
	})
}

// branching doubles the elements of x that are positive and drops the rest, or else returns all of Relu(x).
func branching(t *testing.T) *Program {
	return loaded(t, modelOf(graphOf("x flag", "y",
		nodeOf("r = Relu x"), nodeOf("c = Cast flag", intAttr("to", int64(model.Bool))),
		nodeOf("y = If c",
			graphAttr("then_branch", graphOf("", "z", nodeOf("at = NonZero r"), nodeOf("some = Gather r at"), nodeOf("z = Add some some"))),
			graphAttr("else_branch", graphOf("", "z", nodeOf("z = Identity r")))))))
}

func TestAGraphIsCutWhereAShapeOrABranchDependsOnData(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		s := NewSession(e, branching(t))
		yes, no := tensor.Scalar(1.0), tensor.Scalar(0.0)
		assert.Equal(t, []float32{2, 6}, firstOutput(ctx, t, s, tensor.From([]float32{1, -2, 3}), yes))
		compiles := e.Stats().Compiles
		assert.Equal(t, []float32{8, 10}, firstOutput(ctx, t, s, tensor.From([]float32{-1, 4, 5}), yes))
		assert.Equal(t, compiles, e.Stats().Compiles, "other data of the same shapes needs no plan")
		assert.Empty(t, firstOutput(ctx, t, s, tensor.From([]float32{-1, -2, -3}), yes))
		assert.Equal(t, []float32{1, 0, 3}, firstOutput(ctx, t, s, tensor.From([]float32{1, -2, 3}), no))
	})
}

func TestAGradientCrossesCutsOnlyInAnEagerFunction(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	session := NewSession(e, branching(t))
	f := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		return tensor.Grad(session.Apply(s, ops.Tensors(x, tensor.Scalar(1.0)))[0].Tensor.Sum(), x)[0]
	})
	x := tensor.From([]float32{1, -2, 3})
	gradient, err := f.Call(engine.WithMode(t.Context(), engine.Eager), x)
	require.NoError(t, err)
	assert.Equal(t, []float32{2, 0, 2}, enginetest.Floats(t, gradient))
	_, err = f.Call(engine.WithMode(t.Context(), engine.Captured), x)
	require.ErrorContains(t, err, "depends on data")
	assert.ErrorContains(t, err, "to y/to at")
}

func TestAnErrorNamesTheNode(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		s := NewSession(e, loaded(t, modelOf(graphOf("x i", "y", nodeOf("picked = Gather x i"), nodeOf("y = Add picked x")))))
		_, err := s.Run(ctx, ops.Tensors(tensor.Zeros(3), tensor.From([]int64{0, 1})))
		require.ErrorContains(t, err, "to y")
		_, err = s.Run(ctx, ops.Tensors(tensor.Zeros(3), tensor.From([]int64{7})))
		assert.ErrorContains(t, err, "to picked")
	})
}

func TestAllThatIsUnsupportedIsListed(t *testing.T) {
	m := modelOf(graphOf("x", "y",
		nodeOf("a = Nonsense x"), nodeOf("b = Nonsense a"), nodeOf("c = Relu b", intAttr("slope", 1)),
		nodeOf("d = Cast c", intAttr("to", 8)), nodeOf("y = Add d w")),
		initializer(t, "w", model.Float64, []float64{1, 2}, 2))
	p, err := Load(m, Options{})
	require.NoError(t, err)
	require.Len(t, p.Problems, 4)
	assert.Equal(t, []Problem{
		{"Nonsense", "the op is not supported", []string{"to a", "to b"}},
		{"Relu", `attribute "slope" is not supported`, []string{"to c"}},
		{"Cast", "type string is not supported", []string{"to d"}},
	}, p.Problems[:3])
	assert.Contains(t, p.Problems[3].Reason, "float64")

	p, err = Load(m, Options{Float32: true})
	require.NoError(t, err)
	w, err := p.Variables["w"].Load()
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2}, enginetest.Floats(t, w))
}

func TestFunctionsAreInlinedWithTheirAttributes(t *testing.T) {
	m := modelOf(graphOf("x", "y", nodeOf("t = Twice x"), nodeOf("y = Twice t", intAttr("along", 1))))
	m.Functions = []*model.Function{{
		Name: "Twice", Inputs: []string{"t"}, Outputs: []string{"x"}, Opsets: m.Opsets, Defaults: []*model.Attribute{intAttr("along", 0)},
		Nodes: []*model.Node{nodeOf("x = Concat t t", &model.Attribute{Name: "axis", Kind: model.AttrInt, Reference: "along"})},
	}}
	outputs, err := NewSession(enginetest.Open(t, "cpu"), loaded(t, m)).Run(t.Context(), ops.Tensors(tensor.Zeros(1, 3)))
	require.NoError(t, err)
	assert.Equal(t, []int{2, 6}, outputs[0].Tensor.Shape())

	m.Functions[0].Nodes = []*model.Node{nodeOf("x = Twice t")}
	_, err = Load(m, Options{})
	assert.ErrorContains(t, err, "calls itself")
}

func TestAMalformedGraphIsAnError(t *testing.T) {
	for want, g := range map[string]*model.Graph{
		"its own result": graphOf("x", "y", nodeOf("y = Relu z"), nodeOf("z = Identity y")),
		"never defined":  graphOf("x", "y", nodeOf("y = Relu z")),
		"defined twice":  graphOf("x", "y", nodeOf("y = Relu x"), nodeOf("y = Relu x")),
	} {
		_, err := Load(modelOf(g), Options{})
		assert.ErrorContains(t, err, want)
	}
}
