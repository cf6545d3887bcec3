package sampling

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sync"
)

// histogram finds a token by the weight of all that are likelier, without sorting the row.
//
// A token's depth is how far its scaled logit is below the greatest, in fixed point. Its
// high bits are a bin, and its low bits a step within that, so its weight is a product from
// two tables. One pass sums each bin. A search walks those sums to one bin, counts that
// bin's tokens by step, and sorts only those of one step.
type histogram struct {
	logits     []float32
	top, scale float32
	sums       [bins + 1]uint64 // of stepWeights; the last has the tokens that are left out
	tags       []byte           // the low byte of each token's bin, which can be searched for with SIMD
	members    []int32
}

const (
	// A token deeper than this has under 2⁻⁴⁶ of the greatest weight, and is left out.
	maxDepth = 32

	// Depths have the 23 bits of a float32's fraction, so a weight is off by about 2⁻¹⁹ of itself at most.
	bins, steps = 1 << 12, 1 << 11

	weightUnit = 1 << 31
)

// stepWeights has the weight of each step of the first bin, in weightUnits.
var stepWeights = sync.OnceValue(func() *[steps]uint32 {
	var weights [steps]uint32
	for step := range weights {
		weights[step] = uint32(math.Round(weightUnit * math.Exp(-float64(step)*maxDepth/(bins*steps))))
	}
	return &weights
})

// depthOf adds maxDepth to the distance, so that the sum's fraction bits are the depth.
func depthOf(logit, top, scale float32) uint32 {
	beyond := int32(math.Float32bits(float32((top-logit)*scale)+maxDepth) - math.Float32bits(2*maxDepth))
	return uint32(bins*steps + beyond&(beyond>>31)) // min would compile to a branch, which is hard to predict
}

// refill returns the histogram of some logits, the greatest of which is top. It reuses h, which may be nil.
func (h *histogram) refill(logits []float32, top, scale float32) *histogram {
	if h == nil {
		h = new(histogram)
	}
	tags, weights := slices.Grow(h.tags[:0], len(logits))[:len(logits)], stepWeights()
	h.logits, h.top, h.scale, h.tags = logits, top, scale, tags
	clear(h.sums[:])
	for id, logit := range logits {
		depth := depthOf(logit, top, scale)
		tags[id] = byte(depth / steps)
		h.sums[depth/steps] += uint64(weights[depth%steps])
	}
	return h
}

// total returns the weight of all the tokens.
func (h *histogram) total() float64 {
	_, total, _ := h.locate(math.Inf(1))
	return total
}

// locate is as the function of that name, for all the tokens in order of likelihood.
func (h *histogram) locate(point float64) (id int32, start float64, found bool) {
	unit, decay := 1.0/weightUnit, math.Exp(-float64(maxDepth)/bins)
	for bin, sum := range h.sums[:bins] {
		if point < start+float64(sum)*unit {
			return h.locateIn(uint32(bin), unit, start, point)
		}
		start, unit = start+float64(sum)*unit, unit*decay
	}
	return 0, start, false
}

// locateIn searches a bin whose weights begin at start, and are stepWeights times unit.
func (h *histogram) locateIn(bin uint32, unit, start, point float64) (int32, float64, bool) {
	logits, top, scale, tags := h.logits, h.top, h.scale, h.tags
	members := h.members[:0]
	var counts [steps]int32
	for id := 0; id < len(tags); id++ {
		if tags[id] != byte(bin) {
			gap := bytes.IndexByte(tags[id:], byte(bin))
			if gap < 0 {
				break
			}
			id += gap
		}
		if depth := depthOf(logits[id], top, scale); depth/steps == bin {
			members = append(members, int32(id))
			counts[depth%steps]++
		}
	}
	h.members = members

	for step, weight := range stepWeights() {
		each := float64(weight) * unit
		if end := start + float64(counts[step])*each; point >= end {
			start = end
			continue
		}
		members = slices.DeleteFunc(members, func(id int32) bool { return depthOf(logits[id], top, scale)%steps != uint32(step) })
		slices.SortFunc(members, func(a, b int32) int { return cmp.Or(cmp.Compare(logits[b], logits[a]), int(a-b)) })
		nth := min(int((point-start)/each), len(members)-1)
		return members[nth], start + float64(nth)*each, true
	}
	return 0, start, false
}
