package rdna

import "math"

// A partial is up to 64 bits, of which only some may be known. The others are 0.
type partial struct{ bits, known uint64 }

const (
	all  = math.MaxUint64
	word = math.MaxUint32
)

func exactly(bits uint64) partial { return partial{bits, all} }

func (a partial) not() partial { return partial{^a.bits & a.known, a.known} }

func (a partial) and(b partial) partial {
	return partial{a.bits & b.bits, a.known&b.known | a.not().bits | b.not().bits}
}

func (a partial) or(b partial) partial { return a.not().and(b.not()).not() }

func (a partial) xor(b partial) partial { return a.and(b.not()).or(a.not().and(b)) }

// nonzero returns 1 or 0, if that can be told.
func (a partial) nonzero() partial {
	switch {
	case a.bits != 0:
		return exactly(1)
	case a.known == all:
		return exactly(0)
	}
	return partial{}
}

// lanes is a vector register. It has a bit of known for each lane.
type lanes struct {
	values [64]uint32
	known  uint64
}

func broadcast(p partial) (l lanes) {
	if p.known&word == word {
		l.known = all
		for i := range l.values {
			l.values[i] = uint32(p.bits)
		}
	}
	return l
}

// A wave is the state of the interpreter.
type wave struct {
	Shader
	tally
	next    int
	scalars [scalarCount]partial // a word each
	vectors [vectorCount]lanes

	// The first half of a dual-issued pair leaves its result here until the second has run.
	held   lanes
	heldIn *operand
}

// newWave returns the first wave of a dispatch. With zeros in all scalar registers,
// the workgroup's number is 0 wherever the driver has put it, and so is the
// address of the descriptors.
func newWave(s Shader) *wave {
	w := &wave{Shader: s}
	for i := range w.scalars {
		w.scalars[i] = partial{0, word}
	}
	w.set(namedRegisters["exec"], exactly(all>>(64-min(s.Lanes, s.Size))))
	w.vectors[0].known = all
	for i := range s.Lanes {
		w.vectors[0].values[i] = uint32(i)
	}
	return w
}

// mask returns the operand for exec or vcc, as wide as the wave.
func (w *wave) mask(register int) operand {
	return operand{kind: scalar, first: register, count: w.Lanes / 32}
}

// active returns the lanes that are not known to be off.
func (w *wave) active() uint64 { return ^w.get(w.mask(exec)).not().bits }

// get reads a constant, or one or two scalar registers.
func (w *wave) get(o operand) partial {
	switch {
	case o.kind == constant:
		return exactly(uint64(o.value))
	case o.kind != scalar:
		return partial{}
	}
	low, high := w.scalars[o.first], partial{0, word}
	if o.count > 1 {
		high = w.scalars[o.first+1]
	}
	return partial{low.bits | high.bits<<32, low.known | high.known<<32}
}

// set writes scalar registers, or makes vector registers unknown.
func (w *wave) set(o operand, p partial) {
	for i := o.first; i < o.first+o.count; i++ {
		if o.kind == vector {
			w.vectors[i].known &^= w.active()
			continue
		}
		w.scalars[i] = partial{p.bits & word, p.known & word}
		p = partial{p.bits >> 32, p.known >> 32}
	}
}

func (w *wave) setCondition(p partial) { w.set(namedRegisters["scc"], p) }

func (w *wave) getLanes(o operand) lanes {
	if o.kind == vector && !o.half {
		return w.vectors[o.first]
	}
	return broadcast(w.get(o))
}

// setLanes writes the active lanes of a vector register.
func (w *wave) setLanes(register int, l *lanes) {
	to, active := &w.vectors[register], w.active()
	if to.known = to.known&^active | l.known&active; l.known == 0 {
		return
	}
	for i := range w.Lanes {
		if active>>i&1 != 0 {
			to.values[i] = l.values[i]
		}
	}
}

// result writes the result of a vector instruction.
func (w *wave) result(in *instruction, l *lanes) {
	if in.paired {
		w.held, w.heldIn = *l, &in.operands[0]
		return
	}
	w.setLanes(in.operands[0].first, l)
	w.endPair()
}

func (w *wave) endPair() {
	if w.heldIn != nil {
		w.setLanes(w.heldIn.first, &w.held)
		w.heldIn = nil
	}
}

// stored is every word of every storage buffer: true as four Bools, and large as an Int32.
const stored = 0x01010101

// descriptorBytes is the size of a buffer's descriptor. Each word of the
// descriptors holds its own address here, so the first tells the binding.
const descriptorBytes = 16

// isUniform reports whether a descriptor is the uniform buffer's.
func (w *wave) isUniform(descriptor operand) bool {
	return w.scalars[descriptor.first] == partial{uint64(len(w.Storage) * descriptorBytes), word}
}

// isSmall reports whether a descriptor is known to be of a storage buffer that is not Large.
func (w *wave) isSmall(descriptor operand) bool {
	address := w.scalars[descriptor.first]
	binding := int(address.bits / descriptorBytes)
	return descriptor.kind == scalar && address.known == word && binding < len(w.Storage) && w.Storage[binding] < w.Large
}
