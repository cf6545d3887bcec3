package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
)

// gemmSplit is how a matmul's K is split, which decides the order of its additions.
// K is divided into cache blocks, each summed from zero by the method. Consecutive
// blocks form a split, and are added in order. With several splits (split-K),
// different threads compute them, and a second pass adds them in order.
type gemmSplit struct {
	value          int // the kernel's MatMul
	dtype          ir.DType
	method         method
	batch, outputs int // outputs in each batch
	k              int
	block          int // in points
	splitBlocks    int // in each split
	splits         int

	activationWords int // in each batch, for blockDots
}

const (
	fewRows    = 16   // with no more rows or columns, a matmul is a GEMV: bound by memory
	gemmBlockK = 256  // so that a panel of the right operand fits in L1
	gemvBlockK = 4096 // a GEMV packs no panels
	fewOutputs = 8192 // too few to share among threads
	minSplitK  = 1024 // the least K that is worth a task
	maxSplits  = 64

	outputsPerK = 64 // up to this ratio of outputs to K, a GEMM is split in two
)

func splitGEMM(k *kernel.Kernel) gemmSplit {
	m, n := k.Extent(kernel.Row), k.Extent(kernel.Col)
	c := gemmSplit{batch: k.Extent(kernel.Batch), outputs: m * n, k: k.Extent(kernel.K), block: gemmBlockK}
	c.value = slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul })
	c.dtype = k.Values[c.value].DType
	args := k.Values[c.value].Args
	switch few := min(m, n); {
	case c.dtype != ir.Float32:
		c.method = integers
	case k.Integer && simd.FastIntegers() && k.Values[args[0]].Weights.Format == quant.Int8 && simd.Decodes(k.Values[args[1]].Weights.Format):
		c.method, c.block, c.splitBlocks, c.splits = blockDots, c.k, 1, 1
		c.activationWords = simd.ActivationWords(k.Values[args[1]].Weights.Format, m, c.k/simd.BlockSize)
		return c
	case few <= fewRows && c.k >= 16*few:
		c.method, c.block = gemv, gemvBlockK
	case simd.Assembly():
		c.method = packed
	default:
		c.method = viaBLAS
	}
	c.block = evenly(c.k, c.block, simd.BlockSize)
	blocks := ceil(c.k, c.block)
	c.splitBlocks = blocks
	switch {
	case c.batch*c.outputs <= fewOutputs:
		c.splitBlocks = max(ceil(minSplitK, c.block), ceil(blocks, maxSplits))
	case c.method == packed && c.batch == 1 && c.k >= minSplitK && c.outputs/outputsPerK <= c.k:
		// The gradient of a weight sums over a batch. With K in halves, threads
		// read the examples that they computed, which are still in their own caches.
		c.splitBlocks = ceil(blocks, 2)
	}
	c.splits = ceil(blocks, c.splitBlocks)
	return c
}

func (c gemmSplit) scratch() int {
	if c.splits == 1 {
		return c.batch * c.activationWords * 4
	}
	return c.splits * c.batch * c.outputs * c.dtype.Size()
}
