package nn_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

type routedInput struct{ X, Scores *tensor.Tensor }

func routed(e *engine.Engine, layer *nn.Linear, k int) *engine.Func[routedInput, *tensor.Tensor] {
	return engine.Compile(e, func(s *tensor.Scope, in routedInput) *tensor.Tensor {
		r, weights := nn.Route(in.Scores, k)
		return r.Combine(r.Linear(s, layer, r.Dispatch(in.X)), weights)
	})
}

func TestRoutingGivesEachTokenItsBestExperts(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) { checkRouting(t, open()) })
	t.Run("rdna2", func(t *testing.T) { // a GPU's GEMV and integer matmuls
		vktest.As(t, "rdna2")
		checkRouting(t, enginetest.Open(t, vktest.Spec(t)))
	})
}

func checkRouting(t *testing.T, e *engine.Engine) {
	const experts, k, in, out = 6, 2, 256, 24
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		tokens, bits int
		rounded      bool
	}{{1, 4, false}, {200, 8, true}, {3, 4, true}, {200, 4, false}, {1, 0, false}, {13, 0, false}, {0, 0, false}} {
		if e.Device().Spec != "cpu" && c.bits == 0 && c.tokens != 1 {
			continue // package models has these on Vulkan
		}
		// Whole numbers, with the greatest field in each block, lose nothing in 4 bits or in 8.
		whole := func(n int, peak float32) []float32 {
			values := make([]float32, n)
			for i := range values {
				if values[i] = float32(rng.IntN(15) - 7); i%32 == 0 {
					values[i] = peak
				}
			}
			return values
		}
		x, w, bias := whole(c.tokens*in, 127), whole(experts*out*in, map[int]float32{4: -8, 8: -127}[c.bits]), whole(experts*out, 1)
		layer := &nn.Linear{Weight: tensor.NewVariable(tensor.From(w, experts*out, in)), Bias: tensor.NewVariable(tensor.From(bias))}
		if c.bits != 0 {
			q, err := nn.Quantize(layer.Weight, c.bits)
			require.NoError(t, err)
			q.RoundActivations, q.Float32Activations = c.rounded, !c.rounded
			layer.Weight, layer.Quantized = nil, q
		}
		f := routed(e, layer, k)

		for _, even := range []bool{true, false} { // or else every token has the same experts
			var scores, want []float32
			for token := range c.tokens {
				order := []int{2, 0, 5, 1, 3, 4}
				if even {
					order = rng.Perm(experts)
				}
				sums := make([]float32, out)
				for expert, score := range order {
					scores = append(scores, float32(score))
					for j := 0; j < out && score >= experts-k; j++ {
						y := bias[expert*out+j]
						for i := range in {
							y += x[token*in+i] * w[(expert*out+j)*in+i]
						}
						sums[j] += float32(score) * y
					}
				}
				want = append(want, sums...)
			}
			got, err := f.Call(t.Context(), routedInput{tensor.From(x, c.tokens, in), tensor.From(scores, c.tokens, experts)})
			require.NoError(t, err)
			assert.InDeltaSlice(t, want, enginetest.Floats(t, got), 0, "%+v, even %t", c, even)
		}
	}
}

// The sizes are those of a layer of Qwen3-30B-A3B. Nothing is allocated or run.
func TestOnlyTheChosenExpertsAreComputedAndNoneIsCopied(t *testing.T) {
	const experts, k, in, out = 128, 8, 2048, 768
	variable := func(dt tensor.DType, columns int) *tensor.Variable {
		return tensor.NewVariable(tensor.Full(dt, 0, experts*out, columns))
	}
	for name, c := range map[string]struct {
		layer *nn.Linear
		bytes float64 // of a weight
	}{
		"bfloat16": {&nn.Linear{Weight: variable(tensor.BFloat16, in)}, 2},
		"int4":     {&nn.Linear{Quantized: &nn.Quantized{Words: variable(tensor.Int32, in/8), Scales: variable(tensor.BFloat16, in/32)}}, 4.5 / 8},
	} {
		f := routed(enginetest.Open(t, "cpu"), c.layer, k)
		for tokens, padding := range map[int]float64{1: 1, 8: 1, 64: 1.5, 512: 1.5} {
			t.Run(fmt.Sprint(name, "/", tokens), func(t *testing.T) {
				plan, err := f.Explain(t.Context(), routedInput{tensor.Zeros(tokens, in), tensor.Zeros(tokens, experts)})
				require.NoError(t, err)
				matmul := slices.MaxFunc(plan.Kernels, func(a, b engine.KernelInfo) int { return cmp.Compare(a.FLOPs, b.FLOPs) })
				require.True(t, strings.HasPrefix(matmul.Name, "matmul"), matmul.Name)
				rows := padding * float64(tokens*k)
				activations := 4 * rows * (in + out)
				assert.LessOrEqual(t, float64(matmul.FLOPs), 2*rows*in*out)
				assert.LessOrEqual(t, float64(matmul.Bytes), float64(min(tokens*k, experts))*in*out*c.bytes+1.01*activations)
				assert.Less(t, float64(plan.Arena), 1.5*activations)
				t.Logf("%s: %d FLOPs, %d bytes; %d kernels, an arena of %d", matmul.Name, matmul.FLOPs, matmul.Bytes, len(plan.Kernels), plan.Arena)
			})
		}
	}
}
