package models

import (
	"math"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// A kvCache keeps keys and values from one pass to the next. Architectures reach
// it only through a [Pass], so none of them depends on how it is laid out.
type kvCache interface {
	// positions returns those of a pass's tokens, as [Pass.Positions] does.
	positions(length int) *tensor.Tensor

	// capacity returns how many keys a row of attention has, in use or not.
	capacity() int

	// update stores a layer's new keys and values. It returns all that the layer has,
	// and the options that tell nn.Attention where each row's queries and keys are.
	update(s *tensor.Scope, layer int, k, v *tensor.Tensor) (keys, values *tensor.Tensor, placement []nn.AttentionOption)
}

// noCache keeps nothing. It is for a pass over whole texts, as in training.
type noCache struct{ length int }

func (noCache) positions(length int) *tensor.Tensor { return tensor.Arange(length).Unsqueeze(0) }

func (c noCache) capacity() int { return c.length }

func (noCache) update(_ *tensor.Scope, _ int, k, v *tensor.Tensor) (_, _ *tensor.Tensor, _ []nn.AttentionOption) {
	return k, v, nil
}

// contiguousCache is the KV cache of one conversation, with room for its longest text.
type contiguousCache struct {
	Layers []layerCache
	Offset *tensor.Tensor // how many tokens come before those of the pass
}

// layerCache is one layer's keys and values, each [1, key heads, capacity, width].
type layerCache struct{ Keys, Values *tensor.Variable }

// newLayerCaches returns an empty KV cache. It takes no memory until it is used.
func newLayerCaches(sizes DecoderSizes, capacity int, dt tensor.DType) []layerCache {
	empty := tensor.Full(dt, 0, 1, sizes.KeyHeads, capacity, sizes.HeadWidth)
	layers := make([]layerCache, sizes.Layers)
	for i := range layers {
		layers[i] = layerCache{Keys: tensor.NewVariable(empty), Values: tensor.NewVariable(empty)}
	}
	return layers
}

func (c contiguousCache) positions(length int) *tensor.Tensor {
	return tensor.Arange(length).Add(c.Offset).Unsqueeze(0)
}

func (c contiguousCache) capacity() int { return c.Layers[0].Keys.Shape()[2] }

func (c contiguousCache) update(s *tensor.Scope, layer int, k, v *tensor.Tensor) (_, _ *tensor.Tensor, _ []nn.AttentionOption) {
	length := c.Offset.AddScalar(float64(k.Dim(2)))
	write := func(stored *tensor.Variable, x *tensor.Tensor) *tensor.Tensor {
		x = stored.Get(s).UpdateSlice(2, c.Offset, storable(x, stored.DType()))
		stored.Set(s, x)
		return x
	}
	return write(c.Layers[layer].Keys, k), write(c.Layers[layer].Values, v), []nn.AttentionOption{nn.QueryOffset(c.Offset), nn.KeyLength(length)}
}

// storable casts keys or values to a cache's type. What is too large for float16
// becomes NaN, which is sure to reach the logits; a key of −Inf would only be ignored.
func storable(x *tensor.Tensor, dt tensor.DType) *tensor.Tensor {
	if dt == tensor.Float16 {
		const greatest = 65504
		x = x.Cast(tensor.Float32)
		x = tensor.Where(x.Abs().Greater(tensor.Scalar(float32(greatest))), tensor.Scalar(float32(math.NaN())), x)
	}
	return x.Cast(dt)
}
