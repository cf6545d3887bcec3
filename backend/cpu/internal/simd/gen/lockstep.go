package main

// lockstep is a machine whose vectors are each several of another's, and which
// emits every instruction for all of them in turn. A long chain of dependent
// instructions then leaves the processor other work to do while it waits.
//
// It has only the instructions that an elementwise function uses.
type lockstep struct {
	machine
	width  int
	values []lockstepValue
}

// A lockstepValue is a register for each chain or else a constant, which takes
// no register until it is used.
type lockstepValue struct {
	chains []vector
	bits   uint32
}

// inLockstep returns a generator whose places are width vectors wide.
func (g *gen) inLockstep(width int) *gen {
	return &gen{machine: &lockstep{machine: g.machine, width: width}}
}

func (l *lockstep) name(v lockstepValue) vector {
	l.values = append(l.values, v)
	return vector(len(l.values) - 1)
}

// each calls emit for every chain, with that chain's registers for args.
func (l *lockstep) each(args []vector, emit func(chain int, args []vector) vector) vector {
	own := make([]vector, len(args))
	var results []vector
	for chain := range l.width {
		for i, arg := range args {
			if v := l.values[arg]; v.chains != nil {
				own[i] = v.chains[chain]
			} else if chain == 0 {
				own[i] = l.machine.bits(v.bits)
			}
		}
		results = append(results, emit(chain, own))
	}
	return l.name(lockstepValue{chains: results})
}

func (l *lockstep) bits(b uint32) vector { return l.name(lockstepValue{bits: b}) }
func (l *lockstep) zero() vector         { return l.bits(0) }

func (l *lockstep) floatArg(name string) vector {
	shared := l.machine.floatArg(name)
	return l.each(nil, func(int, []vector) vector { return shared })
}

func (l *lockstep) next(f format, a address, chain int) address {
	a.offset += chain * l.lanes() * f.size()
	return a
}

func (l *lockstep) load(f format, a address, p *part) vector {
	return l.each(nil, func(chain int, _ []vector) vector { return l.machine.load(f, l.next(f, a, chain), p) })
}

func (l *lockstep) store(f format, a address, v vector, p *part) {
	for chain, own := range l.values[v].chains {
		l.machine.store(f, l.next(f, a, chain), own, p)
	}
}

func (l *lockstep) op(o opcode, args ...vector) vector {
	return l.each(args, func(_ int, v []vector) vector { return l.machine.op(o, v...) })
}

func (l *lockstep) shift(s shift, a vector, n int) vector {
	return l.each([]vector{a}, func(_ int, v []vector) vector { return l.machine.shift(s, v[0], n) })
}

func (l *lockstep) compare(r relation, a, b vector) mask {
	return mask(l.each([]vector{a, b}, func(_ int, v []vector) vector { return vector(l.machine.compare(r, v[0], v[1])) }))
}

func (l *lockstep) where(m mask, a, b vector) vector {
	return l.each([]vector{vector(m), a, b}, func(_ int, v []vector) vector { return l.machine.where(mask(v[0]), v[1], v[2]) })
}

// addProduct gives each chain its own copy of an acc that is a constant.
func (l *lockstep) addProduct(acc, a, b vector) {
	old := l.values[acc]
	sum := l.each([]vector{a, b}, func(chain int, v []vector) vector {
		var own vector
		if old.chains == nil {
			own = l.machine.bits(old.bits)
		} else {
			own = old.chains[chain]
		}
		l.machine.addProduct(own, v[0], v[1])
		return own
	})
	l.values[acc] = l.values[sum]
}
