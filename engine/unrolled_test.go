package engine_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// unrolledLoops has functions of x [batch, steps, width] that take a step at a time.
func unrolledLoops(width int) map[string]func(s scope, x T) (out T, params []*tensor.Variable) {
	rng := rand.New(rand.NewPCG(1, 0))
	return map[string]func(scope, T) (T, []*tensor.Variable){
		"LSTM": func(s scope, x T) (T, []*tensor.Variable) {
			layer := nn.NewLSTM(rng, width, width)
			all, _ := layer.Forward(s, x, nil, nn.LSTMState{})
			return all, nn.Params(layer)
		},
		"GRU with lengths": func(s scope, x T) (T, []*tensor.Variable) {
			layer := nn.NewGRU(rng, width, width)
			all, _ := layer.Forward(s, x, x.Sum(1, 2).Cast(tensor.Int32).Clamp(1, 2), nil)
			return all, nn.Params(layer)
		},
		"a loop that decays and pads": func(s scope, x T) (T, []*tensor.Variable) {
			layer, state, all := nn.NewLinear(rng, width, width), x.Select(1, 0), tensor.FullLike(x, 0)
			for i := range x.Dim(1) {
				state = layer.Forward(s, state).Add(x.Select(1, i).Scale(1 / float64(i+2))).Tanh()
				all = all.Add(state.Unsqueeze(1).Pad(1, i, x.Dim(1)-1-i))
			}
			return all, nn.Params(layer)
		},
	}
}

func TestAnUnrolledLoopSharesItsShadersAmongSteps(t *testing.T) {
	t.Parallel()
	const width = 64
	onCountedDevices(t, func(t *testing.T, run runner) {
		for name, loop := range unrolledLoops(width) {
			shaders := func(steps int) int {
				keys := map[string]bool{}
				for _, d := range run(callOf(t, tensor.From(make([]float32, 8*steps*width), 8, steps, width), func(s scope, x T) []T {
					out, params := loop(s, x)
					return s.Grad(out.Square().Mean(), params...)
				})) {
					keys[d.Key] = true
				}
				return len(keys)
			}
			few, many := shaders(5), shaders(40)
			assert.LessOrEqual(t, many, few+8, name) // only the kernels that join the steps differ
		}
	})
}
