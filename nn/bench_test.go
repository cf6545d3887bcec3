package nn_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// BenchmarkLayers times some layers on the CPU, alone and with their gradients.
func BenchmarkLayers(b *testing.B) {
	rng := newRand()
	loss := func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		return nn.CrossEntropy(x, tensor.Arange(x.Dim(0)))
	}
	for _, c := range []struct {
		name  string
		shape []int
		layer nn.Head
	}{
		{"depthwise 7x7", []int{1, 96, 56, 56}, nn.NewConv2D(rng, 96, 96, 7, 7, nn.Padding(3), nn.Groups(96))},
		{"depthwise 3x3 stride 2", []int{1, 96, 112, 112}, nn.NewConv2D(rng, 96, 96, 3, 3, nn.Padding(1), nn.Stride(2), nn.Groups(96))},
		{"transposed", []int{1, 64, 64, 64}, nn.NewConvTranspose2D(rng, 64, 32, 4, 4, nn.Stride(2), nn.Padding(1))},
		{"3x3 stride 2", []int{4, 128, 56, 56}, nn.NewConv2D(rng, 128, 128, 3, 3, nn.Stride(2), nn.Padding(1))},
		{"cross-entropy 50257", []int{64, 50_257}, layerFunc(loss)},
		{"cross-entropy 151936", []int{64, 151_936}, layerFunc(loss)},
	} {
		e, x := enginetest.Open(b, "cpu"), tensor.NewVariable(tensor.Normal(rng, c.shape...))
		for _, pass := range []string{"forward", "gradients"} {
			f := engine.Compile(e, func(s *tensor.Scope, _ struct{}) []*tensor.Tensor {
				y := c.layer.Forward(s, x.Get(s))
				if pass == "forward" {
					return []*tensor.Tensor{y}
				}
				return s.Grad(y.Square().Sum(), append(nn.Params(c.layer), x)...)
			}, engine.TraceOnce(), engine.BorrowResults(), engine.DefaultMode(engine.Captured))
			b.Run(c.name+"/"+pass, func(b *testing.B) {
				_, err := f.Call(b.Context(), struct{}{})
				for err == nil && b.Loop() {
					_, err = f.Call(b.Context(), struct{}{})
				}
				require.NoError(b, err)
			})
		}
	}
}

type layerFunc layer

func (f layerFunc) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return f(s, x) }
