package models

import (
	"math"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// relativeBuckets sorts the distances from a query to a key into the rows of a table of biases,
// as T5 does. Near ones have a bucket each, and further ones share buckets that widen geometrically.
type relativeBuckets struct {
	count       int
	maxDistance int  // from here on, all share the last bucket
	causal      bool // all the buckets are for earlier keys; otherwise half are for later ones
}

// of returns the bucket of a key's position less a query's.
func (b relativeBuckets) of(distance int) int {
	side := b.count / 2
	if b.causal {
		side = b.count
	}
	exact := side / 2
	switch {
	case distance > 0 && b.causal:
		return 0
	case distance > 0:
		return side + b.of(-distance)
	case -distance < exact:
		return -distance
	}
	// Each step rounds to float32, as in transformers, since that decides a distance at the edge of a bucket.
	log := float32(math.Log(float64(float32(-distance) / float32(exact))))
	share := log / float32(math.Log(float64(b.maxDistance)/float64(exact)))
	return min(exact+int(share*float32(side-exact)), side-1)
}

// bias maps distances [rows, queries, keys] to a bias [rows, heads, queries, keys].
func (b relativeBuckets) bias(s *tensor.Scope, table *nn.Embedding, distances *tensor.Tensor) *tensor.Tensor {
	buckets, limit := make([]int32, 2*b.maxDistance+1), float64(b.maxDistance)
	for i := range buckets {
		buckets[i] = int32(b.of(i - b.maxDistance))
	}
	byDistance := table.Forward(s, tensor.From(buckets)).Transpose(0, 1)
	return byDistance.Take(1, distances.Clamp(-limit, limit).AddScalar(limit)).Transpose(0, 1)
}
