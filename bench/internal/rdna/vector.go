package rdna

import (
	"math/bits"
	"strings"
)

func vectorArithmetic(f func(a, b, c uint32) uint32) meaning {
	return func(w *wave, in *instruction) {
		var from [3]lanes
		result := lanes{known: all}
		for i, o := range in.operands[1:] {
			from[i] = w.getLanes(o)
			result.known &= from[i].known
		}
		for i := 0; i < w.Lanes && result.known != 0; i++ {
			result.values[i] = f(from[0].values[i], from[1].values[i], from[2].values[i])
		}
		w.result(in, &result)
	}
}

// vectorComparison returns one that writes a mask, which for v_cmpx is exec.
func vectorComparison(in *instruction) meaning {
	holds, toExec := relationOf(in), strings.HasPrefix(in.name, "v_cmpx")
	return func(w *wave, in *instruction) {
		var result partial
		if n := len(in.operands); holds != nil {
			a, b := w.getLanes(in.operands[n-2]), w.getLanes(in.operands[n-1])
			result.known = a.known & b.known
			for i := range w.Lanes {
				result.bits |= truth(holds(a.values[i], b.values[i])).bits << i & result.known
			}
		}
		to := in.operands[0]
		if toExec {
			to = w.mask(exec)
		}
		w.set(to, result.and(w.get(w.mask(exec))))
	}
}

func (w *wave) vectorSelect(in *instruction) {
	mask := w.get(w.mask(vcc))
	if len(in.operands) > 3 {
		mask = w.get(in.operands[3])
	}
	result, chosen := w.getLanes(in.operands[1]), w.getLanes(in.operands[2])
	result.known = result.known&mask.not().bits | chosen.known&mask.bits
	for i := range w.Lanes {
		if mask.bits>>i&1 != 0 {
			result.values[i] = chosen.values[i]
		}
	}
	w.result(in, &result)
}

// readLane copies the lane that is named, or else the first that is active, to a scalar register.
func (w *wave) readLane(in *instruction) {
	from, lane := w.getLanes(in.operands[1]), exactly(uint64(bits.TrailingZeros64(w.active())))
	if len(in.operands) > 2 {
		lane = w.get(in.operands[2])
	}
	var result partial
	if i := lane.bits % uint64(w.Lanes); lane.known == all && from.known>>i&1 != 0 {
		result = exactly(uint64(from.values[i]))
	}
	w.set(in.operands[0], result)
}

// countLanesBelow is v_mbcnt, from which a lane learns its own number.
func (w *wave) countLanesBelow(in *instruction) {
	mask, result := w.get(in.operands[1]), w.getLanes(in.operands[2])
	if mask.known != all {
		result.known = 0
	}
	if mask.bits &= word; strings.Contains(in.name, "_hi_") {
		mask.bits <<= 32
	}
	for i := range w.Lanes {
		result.values[i] += uint32(bits.OnesCount64(mask.bits & (1<<i - 1)))
	}
	w.result(in, &result)
}

func (w *wave) vectorLoad(in *instruction) {
	var value lanes
	if !w.isUniform(in.operands[2]) {
		value = broadcast(exactly(stored))
	}
	for i := range in.operands[0].count {
		w.setLanes(in.operands[0].first+i, &value)
	}
}
