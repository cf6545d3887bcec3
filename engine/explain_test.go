package engine_test

import (
	"encoding/xml"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

func TestExplainSaysWhatWasFusedAndWhereMemoryGoes(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var hidden, output line
		up, down := nn.NewLinear(rand.New(rand.NewPCG(1, 2)), 8, 32), tensor.NewParam(tensor.Ones(32, 4))
		e := open()
		f := engine.Compile(e, func(s scope, x T) T {
			h := hidden.at(up.Forward(s, x).GELU())
			return output.at(h.MatMul(down.Get(s)))
		}, engine.Name("mlp"), engine.CompileLimit(0))
		x, err := f.Explain(t.Context(), tensor.Zeros(16, 8))
		require.NoError(t, err)

		gelu := engine.Op{Name: "GELU", Position: string(hidden)}
		assert.Equal(t, &engine.Explanation{
			Function: "mlp", Signature: "float32[16 8]",
			Kernels: []engine.KernelInfo{{
				Name: "matmul 16×32×8", Ops: []engine.Op{{Name: "Linear.Forward", Position: string(hidden)}, gelu},
				FLOPs: 2 * 16 * 32 * 8, Bytes: 4 * (16*8 + 8*32 + 32 + 16*32),
			}, {
				Name: "matmul 16×4×32", Ops: []engine.Op{{Name: "MatMul", Position: string(output)}},
				FLOPs: 2 * 16 * 4 * 32, Bytes: 4 * (16*32 + 32*4 + 16*4), Reads: []int{0},
			}},
			Inputs: 4 * 16 * 8, Results: 4 * 16 * 4, Variables: 4 * (8*32 + 32 + 32*4), Arena: 4 * 16 * 32, LargestLive: 4 * 16 * 32,
			AtPeak: []engine.Temporary{{Op: gelu, Bytes: 4 * 16 * 32, First: 0, Last: 1}},
		}, x)
		assert.Zero(t, e.Work().Dispatches)
		assert.Zero(t, f.Stats())
		assert.Empty(t, f.Plans())
	})
}

// kernelsWith counts the kernels that an op is part of.
func kernelsWith(x *engine.Explanation, op engine.Op) (count int) {
	for _, k := range x.Kernels {
		if slices.Contains(k.Ops, op) {
			count++
		}
	}
	return count
}

func TestGradientsAndRecomputedCopiesKeepTheForwardLine(t *testing.T) {
	var l line
	f := engine.Compile(enginetest.Open(t, "cpu"), func(s scope, in pair) T {
		y := checkpoint.Run(s, func(scope) T { return l.at(in.X.MatMul(in.Y).Tanh()) })
		return tensor.Grad(y.MatMul(y).Sum(), in.Y)[0]
	})
	x, err := f.Explain(t.Context(), pair{tensor.Zeros(32, 32), tensor.Zeros(32, 32)})
	require.NoError(t, err)
	assert.Equal(t, 2, kernelsWith(x, engine.Op{Name: "MatMul", Position: string(l)}), "%v", x)
	assert.Equal(t, 1, kernelsWith(x, engine.Op{Name: "MatMul", Position: string(l), Gradient: true}), "%v", x)
	assert.Equal(t, 1, kernelsWith(x, engine.Op{Name: "Tanh", Position: string(l), Gradient: true}), "%v", x)
}

// gptStep returns a training step of a small transformer, and an input for it.
func gptStep(e *engine.Engine, opts ...engine.FuncOption) (*engine.Func[T, T], T) {
	model := gpt.New(rand.New(rand.NewPCG(1, 2)), gpt.Config{Tokens: 256, Length: 64, Width: 128, Layers: 4, Heads: 4})
	opt := optim.NewAdamW(nn.Params(model), 1e-3)
	return engine.Compile(e, func(s scope, text T) T {
		loss := model.Loss(s, text)
		opt.Minimize(s, loss)
		return loss
	}, opts...), tensor.Full(tensor.Int32, 0, 16, 65)
}

func TestEveryKernelOfATrainingStepHasALine(t *testing.T) {
	for name, opts := range map[string][]engine.FuncOption{
		"plain": nil, "within a budget": {engine.MemoryBudget(24 << 20)}, "in mixed precision": {engine.MixedPrecision()},
	} {
		step, text := gptStep(enginetest.Open(t, "cpu"), opts...)
		x, err := step.Explain(t.Context(), text)
		require.NoError(t, err, name)
		for i, k := range x.Kernels {
			require.NotEmpty(t, k.Ops, "%s: kernel %d, %s", name, i, k.Name)
			for _, op := range k.Ops {
				assert.Regexp(t, `^(gpt|explain_test)\.go:\d+: (gradient of )?[A-Z][A-Za-z.]+$`, op.String(), name)
			}
		}
		require.Len(t, x.AtPeak, 10, name)
		for _, temporary := range x.AtPeak {
			assert.NotZero(t, temporary.Op, name)
		}
	}
}

func TestGraphvizShowsAUsersTextAsItIs(t *testing.T) {
	if _, err := exec.LookPath("dot"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "Graphviz is missing")
		t.Skip("install Graphviz")
	}
	const name = `"]; a -> b; \N \l <b>&lt; é\`
	f := engine.Compile(enginetest.Open(t, "cpu"), func(_ scope, in []T) T { return in[0].MatMul(in[1]).MatMul(in[2]) }, engine.Name(name+"\n\x00"))
	x, err := f.Explain(t.Context(), slices.Repeat([]T{tensor.Zeros(4, 4)}, 2000))
	require.NoError(t, err)
	dot := exec.CommandContext(t.Context(), "dot", "-Tsvg")
	dot.Stdin = strings.NewReader(x.DOT())
	svg, err := dot.Output()
	require.NoError(t, err)

	var drawing struct {
		Texts []string `xml:"g>text"`
		Parts []string `xml:"g>g>title"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawing))
	assert.True(t, strings.HasPrefix(drawing.Texts[0], name+"\uFFFD\uFFFD (of length 2000"), drawing.Texts[0])
	assert.ElementsMatch(t, []string{"k0", "k1", "k0->k1"}, drawing.Parts)
}
