package models

import (
	"context"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/paging"
	"github.com/reprise/reprise/tensor"
)

const (
	// A pool starts with the most tokens, of these two and the powers of two between them, that fit in
	// firstBytes. Each size of pool needs plans of its own, so growing is not worth a smaller saving.
	fewestFirstTokens, mostFirstTokens = 512, 4096
	firstBytes                         = 64 << 20

	// shrinkAfter is how long a pool that has grown is kept while at most a quarter of it is held.
	shrinkAfter = time.Minute
)

// firstTokens returns the room that a pool starts with, unless the capacity is less.
func firstTokens(sizes DecoderSizes, dt tensor.DType) int {
	each, tokens := 2*int64(sizes.Layers)*int64(sizes.KeyHeads)*int64(sizes.HeadWidth)*int64(dt.Size()), mostFirstTokens
	for tokens > fewestFirstTokens && int64(tokens)*each > firstBytes {
		tokens /= 2
	}
	return tokens
}

// sizeFor returns the smallest size of pool that has so many pages, or else the limit.
func (p *kvPool) sizeFor(pages int) int {
	size := p.least
	for size < pages {
		size *= 2
	}
	return min(size, p.limit)
}

// grow doubles the pool until it has so many pages, or its limit. If it fails, the pool is as it was.
func (p *kvPool) grow(pages int) error {
	if p.layers == nil {
		p.sizes, p.dtype = p.model.Decoder.Sizes(), p.model.cacheType()
		if p.overflowed {
			p.dtype = tensor.Float32
		}
		p.least = paging.For(min(p.capacity, firstTokens(p.sizes, p.dtype)))
	}
	size := p.sizeFor(pages)
	err := p.move(size, func(x *tensor.Tensor) *tensor.Tensor { return x.Pad(1, 0, (size-p.pages.Len())*paging.Size) })
	if err == nil {
		p.pages.Grow(size)
	}
	return err
}

func (p *kvPool) spare() bool { return p.pages.Len() > p.least && 4*p.pages.Held() <= p.pages.Len() }

// becameSpare reports whether the pool is now mostly unused, and was not at the last call.
func (p *kvPool) becameSpare(now time.Time) bool {
	switch {
	case !p.spare():
		p.spareSince = time.Time{}
	case p.spareSince.IsZero():
		p.spareSince = now
		return true
	}
	return false
}

// shrink packs the pages into a pool that they half fill, if it has been mostly unused for
// long enough. It does not look at the model, which its owner may be changing.
func (p *kvPool) shrink(now time.Time) {
	if !p.spare() || p.spareSince.IsZero() || now.Sub(p.spareSince) < shrinkAfter {
		return
	}
	size := p.sizeFor(2 * p.pages.Held())
	var texts []*paging.Text
	for seq := range p.holders {
		texts = append(texts, &seq.Text)
	}
	from := make([]int32, scratchPages)
	for _, page := range p.pages.Shrink(size, texts) {
		from = append(from, scratchPages+page)
	}
	p.spareSince, p.refusal = time.Time{}, nil
	if p.move(size, func(x *tensor.Tensor) *tensor.Tensor {
		return x.Reshape(x.Dim(0), -1, paging.Size*x.Dim(2)).Take(1, tensor.From(from)).Reshape(x.Dim(0), -1, x.Dim(2))
	}) != nil {
		p.free()
	}
}

// move replaces the layers by ones of so many pages, which are made from them. If it fails, they stay.
func (p *kvPool) move(pages int, remake func(*tensor.Tensor) *tensor.Tensor) error {
	layers, err := tensor.Try(func() []layerCache { return newLayerCaches(p.sizes, pages, p.dtype) })
	type pair struct{ To, From layerCache }
	move := engine.Compile(p.engine, func(s *tensor.Scope, p pair) struct{} {
		p.To.Keys.Set(s, remake(p.From.Keys.Get(s)))
		p.To.Values.Set(s, remake(p.From.Values.Get(s)))
		return struct{}{}
	}, engine.Name("models.Generator's KV cache"), engine.TraceOnce())
	defer move.Reset()
	for i := 0; i < len(p.layers) && err == nil; i++ {
		_, err = move.Call(context.Background(), pair{layers[i], p.layers[i]})
	}
	if err == nil {
		layers, p.layers = p.layers, layers
	}
	releaseLayers(layers)
	return err
}

func releaseLayers(layers []layerCache) {
	for _, layer := range layers {
		layer.Keys.Release()
		layer.Values.Release()
	}
}
