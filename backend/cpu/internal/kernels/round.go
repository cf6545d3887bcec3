package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
)

// rounding is the kernel of [ir.Node.RoundToBlocks], as one vector routine. As a tile
// program, with its rows of eight words, it takes as long as the matmul that follows.
type rounding struct {
	blocks            int
	x, fields, scales *kernel.Access
}

// blockWords is the 32-bit words in a block of bytes: the kernel's K.
const blockWords = simd.BlockSize / 4

// newRounding returns nil unless k rounds contiguous blocks, and does nothing else.
func newRounding(k *kernel.Kernel) *rounding {
	if len(k.Stores) != 2 || k.Extent(kernel.K) != blockWords || len(k.Dims) > 2 {
		return nil
	}
	r := &rounding{blocks: k.Extent(kernel.Row)}
	planes := ir.NewParam(ir.Float32, ir.Shape{2, simd.BlockSize}).RoundToBlocks().In
	for i := range k.Stores {
		switch s := &k.Stores[i]; {
		case r.computes(k, s.Value, planes[0]) && steps(k, &s.Access, blockWords, 1):
			r.fields = &s.Access
		case r.computes(k, s.Value, planes[1]) && steps(k, &s.Access, 1, 0):
			r.scales = &s.Access
		}
	}
	if r.fields == nil || r.scales == nil {
		return nil
	}
	return r
}

// steps reports whether a plain access has these strides between blocks, and between words.
func steps(k *kernel.Kernel, a *kernel.Access, block, word int) bool {
	return a.Bounds == nil && a.Dynamic.Limit == 0 && slices.Equal(a.Index.Strides, []int{block, word}[2-len(k.Dims):])
}

// computes reports whether a value of k is a node of RoundToBlocks' definition, whose
// slices are its loads. The first load that it meets, of each word's first byte, becomes r.x.
func (r *rounding) computes(k *kernel.Kernel, value int, n *ir.Node) bool {
	v := &k.Values[value]
	switch {
	case v.DType != n.DType:
		return false
	case n.Op == ir.Slice:
		if v.Op != ir.Load || !steps(k, &v.Access, simd.BlockSize, 4) {
			return false
		}
		if r.x == nil && n.Start() == 0 {
			r.x = &v.Access
		}
		return r.x != nil && v.Operand == r.x.Operand && v.Index.Offset == r.x.Index.Offset+n.Start()
	case n.IsView():
		return r.computes(k, value, n.In[0])
	}
	return v.Op == n.Op && v.Const == n.Value &&
		slices.EqualFunc(v.Args, n.In, func(arg int, in *ir.Node) bool { return r.computes(k, arg, in) })
}

func (r *rounding) run(t *Team) { t.share(r, r.blocks, 4*simd.BlockSize) }

func (r *rounding) do(t *Team, _ *worker, first, end int) {
	all := simd.Quantized{
		Format: quant.Int8,
		Fields: accessed[byte](t, r.fields, 4, end*simd.BlockSize),
		Scales: accessed[byte](t, r.scales, 2, 2*end),
	}
	simd.RoundBlocks(all.From(first), accessed[float32](t, r.x, 1, end*simd.BlockSize)[first*simd.BlockSize:])
}

// accessed returns n values from where an access starts. An element of its operand is so many of them.
func accessed[T any](t *Team, a *kernel.Access, perElement, n int) []T {
	start := a.Index.Offset * perElement
	return tile.Slice[T](t.operands[a.Operand], start+n)[start:]
}
