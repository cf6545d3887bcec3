package tile

import "github.com/reprise/reprise/graph/kernel"

// allocate is a linear-scan register allocator, whose registers are blocks of the
// machine's memory. It also hoists the values that are the same in all tiles.
func (p *Program) allocate(spec *Spec) {
	last := p.lastUses()
	p.chooseSinks(last, spec.Holder)

	free := map[int][]int{} // registers, by their size
	bytes := func(in *instr) int {
		h, w := in.shape.size(spec.Height, spec.Width)
		// The extra line keeps equal registers from sharing their cache sets.
		return (h*w*in.size+cacheLine-1)/cacheLine*cacheLine + cacheLine
	}
	dying := make([][]int, len(p.code)+1)
	for i := range p.code {
		in := &p.code[i]
		if in.shape == uniform && !spec.Folded {
			p.hoisted = append(p.hoisted, i)
			in.register = p.bytes
			p.bytes += cacheLine
			continue
		}
		p.body = append(p.body, i)

		// An elementwise function may overwrite an argument that is like its result.
		release := func(early bool) {
			for _, v := range dying[i] {
				old := &p.code[v]
				if early == (in.action == compute && old.shape == in.shape && old.size == in.size) {
					free[bytes(old)] = append(free[bytes(old)], old.register)
				}
			}
		}
		release(true)
		if size := bytes(in); in.action != input && in.action != choose {
			if n := len(free[size]); n > 0 {
				in.register, free[size] = free[size][n-1], free[size][:n-1]
			} else {
				in.register = p.bytes
				p.bytes += size
			}
			dying[last[i]] = append(dying[last[i]], i)
		}
		release(false)
	}
}

// lastUses returns, for each value, the last instruction that reads its memory.
// The stores count as one instruction after all the others.
func (p *Program) lastUses() []int {
	last := make([]int, len(p.code))
	for _, s := range p.stores {
		last[s.value] = len(p.code)
		if s.access != nil && s.access.dynamic.Limit > 0 {
			last[s.access.dynamic.Value] = len(p.code)
		}
	}
	for i := len(p.code) - 1; i >= 0; i-- {
		in := &p.code[i]
		last[i] = max(last[i], i)
		until := i
		if in.action == choose {
			until = last[i]
		}
		for _, arg := range in.args {
			last[arg] = max(last[arg], until)
		}
	}
	return last
}

// chooseSinks lets a stored value be computed straight into its operand, if by
// then nothing needs the elements that it replaces.
func (p *Program) chooseSinks(last []int, holder *kernel.Store) {
	needed := map[int]int{} // for each stored operand, the last instruction that reads it
	for _, s := range p.stores {
		if s.access != nil {
			needed[s.access.operand] = 0
		}
	}
	if holder != nil {
		needed[holder.Operand] = last[0]
	}
	for i := range p.code {
		in := &p.code[i]
		if in.action != load {
			continue
		}
		if until, stored := needed[in.access.operand]; stored {
			in.copied = in.shape == uniform || last[i] == len(p.code)
			if in.copied {
				needed[in.access.operand] = max(until, i)
			} else {
				needed[in.access.operand] = max(until, last[i])
			}
		}
	}
	for _, s := range p.stores {
		in := &p.code[s.value]
		if in.sink != nil || in.shape == uniform || in.copied || in.action == input || in.action == choose {
			continue
		}
		if a := s.access; a != nil {
			addressLate := a.dynamic.Limit > 0 && p.code[a.dynamic.Value].shape != uniform
			if a.adds || addressLate || in.action == fold || needed[a.operand] > s.value {
				continue
			}
		}
		in.sink = s
	}
}
