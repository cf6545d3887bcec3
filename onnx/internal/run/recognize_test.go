package run

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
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

// spelled returns a model from nodes such as "m = ReduceMean x axes:-1; y = Add m 0.5". A number is a Constant.
func spelled(t *testing.T, inputs []string, outputs, text string) *model.Model {
	g := graphOf(strings.Join(inputs, " "), outputs)
	numbers := make(map[string]bool)
	for line := range strings.SplitSeq(text, "; ") {
		n := nodeOf(line)
		n.Inputs = slices.DeleteFunc(n.Inputs, func(word string) bool {
			if v, err := strconv.ParseFloat(word, 32); err == nil && !numbers[word] {
				value := &model.Attribute{Name: "value", Kind: model.AttrTensor, Tensor: initializer(t, "", model.Float32, float32(v))}
				numbers[word], g.Nodes = true, append(g.Nodes, nodeOf(word+" = Constant", value))
			}
			name, digits, isAttribute := strings.Cut(word, ":")
			if v, _ := strconv.ParseInt(digits, 10, 64); name == "axes" {
				n.Attributes = append(n.Attributes, &model.Attribute{Name: name, Kind: model.AttrInts, IntList: []int64{v}})
			} else if isAttribute {
				n.Attributes = append(n.Attributes, intAttr(name, v))
			}
			return isAttribute
		})
		g.Nodes = append(g.Nodes, n)
	}
	return modelOf(g)
}

// watchIdioms returns a list that gets the name of each idiom that runs as our op.
func watchIdioms(p *Program) *[]string {
	var ours []string
	for _, n := range p.main.Nodes {
		if row := n.Row; n.Graphs[spelledOut] != nil {
			n.Row = &ops.Row{Run: func(c *ops.Call) *tensor.Tensor {
				spy := &subgraphSpy{Runner: c.Runner}
				c.Runner = spy
				y := row.Run(c)
				if !spy.ran {
					ours = append(ours, n.Op)
				}
				return y
			}}
		}
	}
	return &ours
}

type subgraphSpy struct {
	ops.Runner
	ran bool
}

func (s *subgraphSpy) RunGraph(g *ops.Graph, inputs ...ops.Value) []ops.Value {
	s.ran = true
	return s.Runner.RunGraph(g, inputs...)
}

const spelledAngle = "q = Div b a; t = Atan q; g = Greater b 0; u = Add t 3.14159265; d = Sub t 3.14159265; w = Where g u d; l = Less a 0; y = Where l w t"

func TestASpelledOutAtan2IsZeroAtTheOrigin(t *testing.T) {
	p := loaded(t, spelled(t, []string{"a", "b"}, "y", spelledAngle))
	got := firstOutput(t.Context(), t, NewSession(enginetest.Open(t, "cpu"), p), tensor.From([]float32{0, 0, -1}), tensor.From([]float32{0, 2, 1}))
	assert.InDeltaSlice(t, []float64{math.Atan2(0, 0), math.Atan2(2, 0), math.Atan2(1, -1)}, got, 1e-6)
}

func TestIdiomsBecomeOurOpsOnlyWhereThoseMeanTheSame(t *testing.T) {
	const (
		layerNorm = "m = ReduceMean x axes:-1; d = Sub x m; s = Pow d 2; v = ReduceMean s axes:2; e = Add v 0.1; r = Sqrt e; y = Div d r"
		rmsNorm   = "s = Mul x x; v = ReduceMean s axes:-1; e = Add 0.1 v; r = Sqrt e; i = Div 1 r; y = Mul i x"
		gelu      = "a = Div x 1.41421356; e = Erf a; s = Add e 1; p = Mul x s; y = Mul p 0.5"
		geluTanh  = "c = Pow x 3; a = Mul c 0.044715; b = Add x a; u = Mul b 0.79788456; g = Tanh u; s = Add g 1; h = Mul x 0.5; y = Mul h s"
		attention = "p = MatMul q k; s = Div p 3; b = Add s bias; w = Softmax b; y = MatMul w v"
	)
	type inputs = map[string]*tensor.Tensor
	rng := rand.New(rand.NewPCG(1, 2))
	noise := func(shape ...int) *tensor.Tensor { return tensor.Normal(rng, shape...) }
	x := inputs{"x": noise(3, 3, 3)}
	heads := func(bias *tensor.Tensor) inputs {
		return inputs{"q": noise(2, 2, 3, 4), "k": noise(2, 2, 4, 3), "v": noise(2, 2, 3, 5), "bias": bias}
	}
	hiding := func(by float64) inputs { // from the second sequence, every key
		return heads(tensor.From([]float32{0, 0, float32(by), float32(by), float32(by), float32(by)}, 2, 1, 1, 3))
	}
	with := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }

	for name, c := range map[string]struct {
		text   string
		inputs inputs
		want   string
	}{
		"layer norm":                 {layerNorm, x, "LayerNorm"},
		"mean along another axis":    {with(layerNorm, "axes:-1", "axes:1"), x, ""},
		"mean that drops its axis":   {with(layerNorm, "axes:-1", "axes:-1 keepdims:0"), x, ""},
		"fourth powers":              {with(layerNorm, "d 2", "d 4"), x, ""},
		"mean that is used again":    {with(layerNorm, "y = Div d r", "n = Div d r; y = Add n m"), x, "RMSNorm"},
		"epsilon that is not known":  {with(layerNorm, "0.1", "z"), inputs{"x": noise(3, 3, 3), "z": tensor.Ones(1)}, ""},
		"RMS norm":                   {rmsNorm, x, "RMSNorm"},
		"RMS norm with a reciprocal": {with(rmsNorm, "Div 1", "Reciprocal"), x, "RMSNorm"},
		"twice an RMS norm":          {with(rmsNorm, "Div 1", "Div 2"), x, ""},
		"GELU":                       {gelu, x, "GELU"},
		"GELU, halved first":         {with(gelu, "Mul x s; y = Mul p 0.5", "Mul 0.5 s; y = Mul x p"), x, "GELU"},
		"nearly GELU":                {with(gelu, "1.41421356", "1.414"), x, ""},
		"GELU with tanh":             {geluTanh, x, "GELUTanh"},
		"atan2":                      {spelledAngle, inputs{"a": noise(40), "b": noise(40)}, "Angle"},
		"a turn by 3":                {with(spelledAngle, "Add t 3.14159265", "Add t 3"), inputs{"a": noise(40), "b": noise(40)}, ""},
		"attention":                  {attention, heads(noise(3, 3)), "Attention"},
		"attention with three axes":  {attention, inputs{"q": noise(2, 3, 4), "k": noise(2, 4, 6), "v": noise(2, 6, 5), "bias": noise(2, 1, 6)}, "Attention"},
		"keys hidden by the least":   {attention, hiding(-math.MaxFloat32), "Attention"},
		"keys hidden by -Inf":        {attention, hiding(math.Inf(-1)), "Attention"},
		"and zeros for NaN":          {with(attention, "y = MatMul w", "n = IsNaN w; g = Where n 0 w; y = MatMul g"), hiding(math.Inf(-1)), "Attention"},
		"softmax over the queries":   {with(attention, "Softmax b", "Softmax b axis:2"), heads(noise(3, 3)), ""},
		"bias that adds an axis":     {attention, heads(noise(2, 1, 1, 1, 3)), ""},
		"keys that are broadcast":    {attention, inputs{"q": noise(2, 3, 4), "k": noise(1, 4, 6), "v": noise(2, 6, 5), "bias": noise(6)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e, names := enginetest.Open(t, "cpu"), slices.Sorted(maps.Keys(c.inputs))
			var args []*tensor.Tensor
			for _, name := range names {
				args = append(args, c.inputs[name])
			}
			valueAndGradient := func(p *Program) []float32 {
				out, err := engine.Compile(e, func(s *tensor.Scope, in []*tensor.Tensor) *tensor.Tensor {
					y := p.Forward(s, ops.Tensors(in...))[0].Tensor
					if strings.Contains(name, "Inf") || strings.Contains(name, "NaN") { // where the nodes' gradient is NaN
						return y
					}
					return tensor.Concat(0, y.Reshape(-1), tensor.Grad(y.Sin().Sum(), in[len(in)-1])[0].Reshape(-1))
				}, engine.TraceOnce()).Call(engine.WithMode(t.Context(), engine.Compiled), args)
				require.NoError(t, err)
				return enginetest.Floats(t, out)
			}
			outputs := "y"
			for line := range strings.SplitSeq(c.text, "; ") { // which leaves no node private
				outputs += " " + strings.Fields(line)[0]
			}
			plain, recognized := loaded(t, spelled(t, names, outputs, c.text)), loaded(t, spelled(t, names, "y", c.text))
			none, ours := watchIdioms(plain), watchIdioms(recognized)
			assert.InDeltaSlice(t, valueAndGradient(plain), valueAndGradient(recognized), 1e-5)
			assert.Empty(t, *none)
			assert.Equal(t, c.want, strings.Join(*ours, " "))
		})
	}
}

func TestAQueryThatSeesNoKeyGetsWhatSoftmaxGives(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		p := loaded(t, spelled(t, []string{"q", "k", "v", "bias"}, "y", "p = MatMul q k; b = Add p bias; w = Softmax b; y = MatMul w v"))
		ours, inf, least := watchIdioms(p), float32(math.Inf(-1)), float32(-math.MaxFloat32)
		got := firstOutput(t.Context(), t, NewSession(open(), p), tensor.Ones(1, 3, 4), tensor.Ones(1, 4, 2),
			tensor.From([]float32{1, 3}, 1, 2, 1), tensor.From([]float32{inf, 0, least, least, inf, inf}, 3, 2))
		assert.InDeltaSlice(t, []float64{3, 2, math.NaN()}, got, 1e-6)
		assert.Contains(t, *ours, "Attention")
	})
}
