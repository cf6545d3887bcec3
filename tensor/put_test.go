package tensor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func TestPutPassesGradientsToWhatItKeeps(t *testing.T) {
	x, u := tensor.Zeros(2, 3), tensor.Zeros(2, 2)
	grads := tensor.Grad(x.Put(1, tensor.From([]int32{2, 0}), u).Mul(tensor.From([]float32{1, 2, 3, 4, 5, 6}, 2, 3)).Sum(), x, u)
	assert.Equal(t, []float32{0, 2, 0, 0, 5, 0}, enginetest.Floats(t, grads[0]))
	assert.Equal(t, []float32{3, 1, 6, 4}, enginetest.Floats(t, grads[1]))
}

func TestPutWritesAVariableInPlaceUnlessAnIndexIsBad(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		const size = 4096
		v := tensor.NewVariable(tensor.Full(tensor.Float16, 1, size))
		put := engine.Compile(open(), func(s *tensor.Scope, at *tensor.Tensor) struct{} {
			v.Set(s, v.Get(s).Put(0, at, tensor.From([]float32{7, 8, 9}).Cast(tensor.Float16)))
			return struct{}{}
		})
		for _, c := range []struct {
			at   []int32
			want string
		}{{[]int32{3, 0, 2}, ""}, {[]int32{1, 4, 1}, "count of repeated indices 1"}, {[]int32{1, size, 4}, "index 4096"}} {
			if _, err := put.Call(t.Context(), tensor.From(c.at)); c.want == "" {
				require.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
			got, err := v.Load()
			require.NoError(t, err)
			assert.Equal(t, []float32{8, 1, 9, 7, 1}, enginetest.Floats(t, got)[:5])
		}
		assert.Less(t, put.Plans()[0].Arena, int64(size))
	})
}
