// Package quantize rounds weights to [quant.Int8] or [quant.Int4], and repacks those of GGUF.
package quantize

import (
	"math"

	"github.com/reprise/reprise/graph/quant"
)

// block is the weights that share a scale.
type block [quant.MinBlock]float32

const (
	// Weights are less than tooLarge, so that no product with a scale overflows.
	tooLarge = 0x1p120

	// A block below negligible becomes zeros. Its scale could be subnormal,
	// which some devices read as zero.
	negligible = 0x1p-118
)

// pack writes b as fields of some bits, and returns its scale as a BFloat16.
// It fails if a weight is NaN or too large.
func (b *block) pack(fields []byte, bits int) (scale uint16, ok bool) {
	var top uint32 // the greatest magnitude, above its sign
	for _, x := range b {
		u := math.Float32bits(x)
		top = max(top, u<<1|u>>31)
	}
	peak := math.Float32frombits(top>>1 | top<<31)
	switch magnitude := math.Float32frombits(top >> 1); {
	case !(magnitude < tooLarge):
		return 0, false
	case magnitude < negligible:
		clear(fields[:len(b)*bits/8])
		return 0, true
	case bits == 8:
		return b.pack8((*[len(b)]byte)(fields), magnitude), true
	}
	return b.pack4((*[len(b) / 2]byte)(fields), peak), true
}

// pack8 rounds the scale up, so that no weight is clipped.
func (b *block) pack8(fields *[len(block{})]byte, magnitude float32) uint16 {
	scale := uint16((math.Float32bits(magnitude/127) + 0xffff) >> 16)
	inverse := 1 / widen(scale)
	for i, x := range b {
		fields[i] = byte(nearest(x * inverse))
	}
	return scale
}

func (b *block) pack4(fields *[len(block{}) / 2]byte, peak float32) uint16 {
	scale := uint16((math.Float32bits(b.bestScale(peak)) + 0x8000) >> 16)
	inverse := 1 / widen(scale)
	for i := range fields {
		fields[i] = byte(nibble(b[2*i]*inverse)&15 | nibble(b[2*i+1]*inverse)<<4)
	}
	return scale
}

// peakLevels are where bestScale tries putting the weight of greatest magnitude.
// They are negative because the fields reach −8, and only +7.
var peakLevels = [...]float32{-8, -7, -7.4, -7.7, -8.3, -8.6, -9}

// bestScale rounds b in several ways, fits a scale to each by least squares, and
// returns the one that leaves the least error. Errors in large weights count for
// more, which gives a lower perplexity than counting all alike.
func (b *block) bestScale(peak float32) float32 {
	var relative, counts block // relative to the peak, so that no square overflows
	for i, x := range b {
		relative[i] = x / peak
		counts[i] = 0.15 + float32(relative[i]*relative[i])
	}
	var best, explained float32
	for _, level := range peakLevels {
		var xq, qq float32
		for i, x := range &relative {
			q := nibbles[byte(nearest(x*level))]
			xq, qq = xq+float32(counts[i]*q*x), qq+float32(counts[i]*q*q)
		}
		if scale := xq / qq; scale*xq > explained {
			best, explained = scale, scale*xq
		}
	}
	return best * peak
}

func widen(scale uint16) float32 { return math.Float32frombits(uint32(scale) << 16) }

func nibble(x float32) int32 { return min(max(nearest(x), -8), 7) }

// nibbles has the nibble for each int8 as a float, which is quicker to look up than to compute.
var nibbles = func() (table [256]float32) {
	for i := range table {
		table[i] = float32(nibble(float32(int8(i))))
	}
	return table
}()

// nearest rounds a small x, by adding a number whose last place is worth 1. The
// conversion keeps x from being fused with the sum, so every processor agrees.
func nearest(x float32) int32 {
	const shift = 3 << 22
	return int32(math.Float32bits(float32(x)+shift) - math.Float32bits(shift))
}
