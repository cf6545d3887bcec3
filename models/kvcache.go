package models

import (
	"math"

	"github.com/reprise/reprise/models/internal/paging"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// A kvCache keeps keys and values from one pass to the next. Architectures reach
// it only through a [Pass], so none of them depends on how it is laid out.
type kvCache interface {
	// positions returns those of a pass's tokens, as [Pass.Positions] does.
	positions(length int) *tensor.Tensor

	// keyPositions returns those of a row of attention's keys, in use or not.
	keyPositions() *tensor.Tensor

	// update stores a layer's new keys and values. It returns all that the layer has,
	// and the options that tell nn.Attention where each row's queries and keys are.
	update(s *tensor.Scope, layer int, k, v *tensor.Tensor) (keys, values *tensor.Tensor, placement []nn.AttentionOption)
}

// noCache keeps nothing. It is for a pass over whole texts, as in training.
type noCache struct{ length int }

func (noCache) positions(length int) *tensor.Tensor { return tensor.Arange(length).Unsqueeze(0) }

func (c noCache) keyPositions() *tensor.Tensor { return tensor.Arange(c.length) }

func (noCache) update(_ *tensor.Scope, _ int, k, v *tensor.Tensor) (_, _ *tensor.Tensor, _ []nn.AttentionOption) {
	return k, v, nil
}

// pagedCache is the KV cache of all of a generator's conversations, as one step sees it.
type pagedCache struct {
	Layers   []layerCache
	Capacity int // the most tokens of a text

	Positions *tensor.Tensor // [rows, length]; padding has that of the token before it
	Slots     *tensor.Tensor // [rows · length]: where in a layer each token's key and value go
	Table     *tensor.Tensor // [rows, pages]: the pages of each row's text
}

// layerCache is one layer's keys and values, each [key heads, slots, width]. A page is a run of slots.
type layerCache struct{ Keys, Values *tensor.Variable }

// scratchPages come first in a layer, and have a slot for each token of a step that is padding.
const scratchPages = prefillChunk / 4 / paging.Size

// newLayerCaches returns an empty KV cache. It takes no memory until it is used.
func newLayerCaches(sizes DecoderSizes, pages int, dt tensor.DType) []layerCache {
	empty := tensor.Full(dt, 0, sizes.KeyHeads, (scratchPages+pages)*paging.Size, sizes.HeadWidth)
	layers := make([]layerCache, sizes.Layers)
	for i := range layers {
		layers[i] = layerCache{Keys: tensor.NewVariable(empty), Values: tensor.NewVariable(empty)}
	}
	return layers
}

func (c pagedCache) positions(int) *tensor.Tensor { return c.Positions }

// The last page may have more slots than the model has positions.
func (c pagedCache) keyPositions() *tensor.Tensor {
	return tensor.Arange(c.Table.Dim(1) * paging.Size).Minimum(tensor.Scalar(int32(c.Capacity - 1)))
}

func (c pagedCache) update(s *tensor.Scope, layer int, k, v *tensor.Tensor) (_, _ *tensor.Tensor, _ []nn.AttentionOption) {
	heads, length, width := k.Dim(1), k.Dim(2), k.Dim(3)
	write := func(stored *tensor.Variable, x *tensor.Tensor) *tensor.Tensor {
		x = stored.Get(s).Put(1, c.Slots, storable(x, stored.DType()).Transpose(0, 1).Reshape(heads, -1, width))
		stored.Set(s, x)
		return x.Reshape(heads, -1, paging.Size, width).Transpose(0, 1)
	}
	return write(c.Layers[layer].Keys, k), write(c.Layers[layer].Values, v), []nn.AttentionOption{
		nn.PageTable(c.Table), nn.QueryOffset(c.Positions.Select(1, 0)), nn.KeyLength(c.Positions.Select(1, length-1).AddScalar(1)),
	}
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
