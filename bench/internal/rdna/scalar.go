package rdna

import "strings"

// words reads up to two operands, and reports whether all of them are known.
func (w *wave) words(operands []operand) (values [2]uint32, known bool) {
	known = true
	for i, o := range operands[:min(len(operands), 2)] {
		p := w.get(o)
		values[i], known = uint32(p.bits), known && p.known&word == word
	}
	return values, known
}

// scalarLogic returns a function of masks. With a suffix, it is of an operand and
// exec, which takes the result.
func scalarLogic(f func(a, b partial) partial, setsCondition bool, suffix string) meaning {
	return func(w *wave, in *instruction) {
		to, a, b := in.operands[0], w.get(in.operands[1]), w.get(in.operands[len(in.operands)-1])
		if suffix != "" {
			b = w.get(w.mask(exec))
			if w.set(to, b); suffix == "_wrexec" {
				w.set(to, f(a, b))
			}
			to = w.mask(exec)
		}
		result := f(a, b)
		if w.set(to, result); strings.HasSuffix(in.name, "32") {
			result = result.and(exactly(word))
		}
		if setsCondition {
			w.setCondition(result.nonzero())
		}
	}
}

// scalarArithmetic returns an instruction whose result is unknown if f is nil.
func scalarArithmetic(name string, f func(a, b, old uint32) uint32) meaning {
	keeps := keepsCondition.MatchString(name)
	testsResult := strings.HasPrefix(name, "s_bfe") || strings.HasSuffix(name, "_b32")
	readsOld := strings.HasPrefix(name, "s_addk") || strings.HasPrefix(name, "s_mulk") || strings.HasPrefix(name, "s_bitset")
	return func(w *wave, in *instruction) {
		var result, condition partial
		v, known := w.words(in.operands[1:])
		if old, oldKnown := w.words(in.operands[:1]); f != nil && known && (oldKnown || !readsOld) {
			result = exactly(uint64(f(v[0], v[1], old[0])))
			switch {
			case testsResult:
				condition = result.nonzero()
			case name == "s_add_u32":
				condition = truth(v[0]+v[1] < v[0])
			case name == "s_sub_u32":
				condition = truth(v[0] < v[1])
			}
		}
		if w.set(in.operands[0], result); !keeps {
			w.setCondition(condition)
		}
	}
}

func scalarComparison(in *instruction) meaning {
	holds := relationOf(in)
	if strings.HasPrefix(in.name, "s_bitcmp") && strings.HasSuffix(in.name, "32") {
		wanted := uint32(in.name[len("s_bitcmp")] - '0')
		holds = func(a, b uint32) bool { return a>>(b&31)&1 == wanted }
	}
	return func(w *wave, in *instruction) {
		var condition partial
		if v, known := w.words(in.operands); known && holds != nil {
			condition = truth(holds(v[0], v[1]))
		}
		w.setCondition(condition)
	}
}

func (w *wave) scalarSelect(in *instruction) {
	var result partial
	switch w.get(namedRegisters["scc"]) {
	case exactly(1):
		result = w.get(in.operands[1])
	case exactly(0):
		result = w.get(in.operands[2])
	}
	w.set(in.operands[0], result)
}

// scalarLoad returns a load of descriptors, or through one.
func scalarLoad(in *instruction) meaning {
	extra, _ := in.modifier("offset:")
	ofDescriptors := strings.HasPrefix(in.name, "s_load_")
	return func(w *wave, in *instruction) {
		to, uniform := in.operands[0], w.isUniform(in.operands[1])
		v, known := w.words(in.operands[1:])
		for i := range to.count {
			var value partial
			switch offset := int(v[1]) + extra + 4*i; {
			case ofDescriptors:
				value = exactly(uint64(offset))
			case !uniform:
				value = exactly(stored)
			case known && offset/4 < len(w.Uniform):
				value = exactly(uint64(w.Uniform[offset/4]))
			}
			w.set(operand{kind: scalar, first: to.first + i, count: 1}, value)
		}
	}
}
