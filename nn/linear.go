package nn

import (
	"math/rand/v2"

	"github.com/reprise/reprise/tensor"
)

// Linear computes x · Weightᵀ + Bias.
type Linear struct {
	Weight *tensor.Variable // [out, in]
	Bias   *tensor.Variable // [out], or nil

	// Quantized, unless it is nil, is used in place of Weight, which must then be nil.
	Quantized *Quantized
}

// LinearOption is a setting of a new [Linear]. The only one is [NoBias].
type LinearOption func(*windowOptions)

// NewLinear returns a layer whose weight and bias are uniform within ±1/√in.
func NewLinear(rng *rand.Rand, in, out int, opts ...LinearOption) *Linear {
	weight, bias := begin("NewLinear").affine(rng, out, in)
	if configured(windowOptions{}, opts).noBias {
		bias = nil
	}
	return &Linear{Weight: weight, Bias: bias}
}

// Forward maps x [..., in] to [..., out].
func (l *Linear) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("Linear", x)
	weight := o.matrix(s, l.Weight, l.Quantized)
	if in := weight.Dim(1); x.Rank() == 0 || x.Dim(-1) != in {
		o.Failf("the layer takes %d features, on the last axis", in)
	}
	y := l.Quantized.project(x, weight)
	return o.addBias(y, value(s, l.Bias), y.Rank()-1)
}

// Embedding is a table with a vector for each id.
type Embedding struct {
	Weight *tensor.Variable // [ids, width]

	// Quantized, unless it is nil, is used in place of Weight, which must then be nil.
	Quantized *Quantized

	// PaddingID, unless it is nil, is an id whose vector gets no gradient.
	PaddingID *int
}

// EmbeddingOption is a setting of a new [Embedding].
type EmbeddingOption func(*embeddingOptions)

type embeddingOptions struct{ padding *int }

// PaddingID gives an [Embedding] an id whose vector starts as zeros, and gets no gradient.
func PaddingID(id int) EmbeddingOption { return func(o *embeddingOptions) { o.padding = &id } }

// NewEmbedding returns a table that is drawn from the standard normal
// distribution. For another scale, make the Weight from [tensor.Normal].
func NewEmbedding(rng *rand.Rand, ids, width int, opts ...EmbeddingOption) *Embedding {
	o, padding := begin("NewEmbedding"), configured(embeddingOptions{}, opts).padding
	o.drawable(rng, ids, width)
	table := tensor.Normal(rng, ids, width)
	if padding != nil {
		table = table.MaskedFill(o.isPadding(tensor.Arange(ids), *padding, ids), 0)
	}
	return &Embedding{Weight: tensor.NewParam(table), PaddingID: padding}
}

// isPadding returns which ids [...] are the padding id of a table of some size, as [..., 1].
func (o op) isPadding(ids *tensor.Tensor, padding, size int) *tensor.Tensor {
	if padding < 0 || padding >= size {
		o.Failf("the padding id is %d; it must be from 0 to %d", padding, size-1)
	}
	return ids.Cast(tensor.Int32).Equal(tensor.Scalar(padding)).Unsqueeze(ids.Rank())
}

// Forward maps integers [...] to their float32 vectors [..., width]. An id that
// is not in the table is an error.
func (e *Embedding) Forward(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
	o := begin("Embedding", ids)
	table := o.matrix(s, e.Weight, e.Quantized)
	y := rows("Embedding", "id", table, ids).Cast(tensor.Float32)
	if e.PaddingID != nil {
		y = tensor.Where(o.isPadding(ids, *e.PaddingID, table.Dim(0)), y.StopGrad(), y)
	}
	return y
}

// rows is Take along a matrix's first axis, with an error that calls the index a what.
func rows(name, what string, table, index *tensor.Tensor) *tensor.Tensor {
	o := begin(name, table, index)
	n, width := index.Len(), table.Dim(1)
	o.Shape([]int{n, width})
	picked := o.Index(o.In[1], what, table.Dim(0)).Reshape(n, 1).Broadcast([]int{n, width})
	return o.end(o.In[0].Gather(0, picked).Reshape(append(index.Shape(), width)...))
}
