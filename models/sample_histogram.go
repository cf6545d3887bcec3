package models

import (
	"math"
	"math/rand/v2"
	"slices"
)

// histogram finds a token by the weight of all that are likelier, in time that is linear
// in the vocabulary. One pass sums the weights in bins, by how far each logit is below the
// greatest. A search walks those sums to one bin, and runs quickselect on its tokens.
//
// A bin is so narrow that three terms of the series give the weights in it, relative to its
// edge, as exactly as float32 would. So no token needs an exponential of its own.
type histogram struct {
	logits     []float32
	top, scale float64
	binOf      []uint16
	sums       [bins + 1]uint64 // of relativeWeight; the last has the tokens that are left out
	members    []candidate
}

const (
	binBits = 7 // a bin is 2⁻⁷ wide, after scaling

	// The bins end at 32. A token beyond has under 2⁻⁴⁶ of the greatest weight, and is left out.
	bins = 32 << binBits

	// A depth is a distance below the greatest logit in fixed point, with so many bits within a bin.
	depthBits = 20
	depthUnit = 1 << (binBits + depthBits)

	weightUnit = 1 << 32
)

// edgeWeight returns the weight that a relativeWeight of 1 stands for in a bin.
func edgeWeight(bin int) float64 { return math.Exp(-float64(bin)/(1<<binBits)) / weightUnit }

// relativeWeight returns 1 − d + d²/2 in weightUnits, where d is the depth within its bin.
func relativeWeight(depth uint64) uint64 {
	d := depth % (1 << depthBits)
	return weightUnit - d*(weightUnit/depthUnit) + d*d/(2*depthUnit*depthUnit/weightUnit)
}

// depthOf clamps by comparing bits, which needs no branch. They are in order, as the distance is not negative.
func depthOf(logit float32, top, scale float64) uint64 {
	bits := min(math.Float64bits((top-float64(logit))*scale), math.Float64bits(bins<<depthBits))
	return uint64(int64(math.Float64frombits(bits)))
}

// refill returns the histogram of some logits, the greatest of which is top. It reuses h, which may be nil.
func (h *histogram) refill(logits []float32, top, scale float32) *histogram {
	if h == nil {
		h = new(histogram)
	}
	if top == 0 {
		top = 0 // not −0, whose distance from 0 would have a sign
	}
	greatest, perDepth := float64(top), float64(scale)*depthUnit
	binOf := slices.Grow(h.binOf[:0], len(logits))[:len(logits)]
	h.logits, h.top, h.scale, h.binOf = logits, greatest, perDepth, binOf
	clear(h.sums[:])
	for id, logit := range logits {
		depth := depthOf(logit, greatest, perDepth)
		binOf[id] = uint16(depth >> depthBits)
		h.sums[depth>>depthBits] += relativeWeight(depth)
	}
	return h
}

// locate is as the function of that name, for all the tokens in order of likelihood.
func (h *histogram) locate(point float64) (id int32, start float64, found bool) {
	unit, decay := edgeWeight(0), edgeWeight(1)/edgeWeight(0)
	for bin, sum := range h.sums[:bins] {
		if point < start+float64(sum)*unit {
			return quickselect(h.tokensIn(uint16(bin), unit), start, point)
		}
		start, unit = start+float64(sum)*unit, unit*decay
	}
	return 0, start, false
}

// tokensIn returns the tokens of a bin, in the order of their ids.
func (h *histogram) tokensIn(bin uint16, unit float64) []candidate {
	members, logits, top, scale := h.members[:0], h.logits, h.top, h.scale
	for id, b := range h.binOf {
		if b == bin {
			members = append(members, candidate{int32(id), logits[id], unit * float64(int64(relativeWeight(depthOf(logits[id], top, scale))))})
		}
	}
	h.members = members
	return members
}

// quickselect is as locate, for candidates that are in the order of their ids, and whose
// weights begin at start. It overwrites them.
func quickselect(candidates []candidate, start, point float64) (int32, float64, bool) {
	pivots := rand.NewPCG(0, 0)
	for len(candidates) > 0 {
		pivot := candidates[pivots.Uint64()%uint64(len(candidates))].logit
		var above, equal, each float64
		for _, c := range candidates {
			if c.logit > pivot {
				above += c.weight
			} else if c.logit == pivot {
				equal, each = equal+1, c.weight
			}
		}
		if point < start+above {
			candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.logit <= pivot })
			continue
		}
		start += above
		if nth := math.Floor((point - start) / each); nth < equal {
			ties := slices.DeleteFunc(candidates, func(c candidate) bool { return c.logit != pivot })
			return ties[max(int(nth), 0)].id, start + nth*each, true
		}
		start += equal * each
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.logit >= pivot })
	}
	return 0, start, false
}
