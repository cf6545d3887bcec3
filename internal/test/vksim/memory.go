package vksim

import "slices"

// memory is what a dispatch's variables hold.
type memory struct {
	bindings []binding
	uniform  []uint32
	shared   map[uint32][]cell // by variable
	epoch    int               // changes at each barrier

	rehearsed bool // the storers of a binding that is also read are those of a whole run
}

type binding struct {
	words       []uint32
	read, write bool
	storers     []int // of each word, if it is writable: an invocation's number from 1, several, or 0
}

// cell is a word of shared memory, and who has used it since the last barrier.
type cell struct {
	value          word
	epoch          int
	loader, storer int // from 1, or several, or 0
}

const several = -1

// join adds a user to those that a number stands for.
func join(users, user int) int {
	if users == 0 || users == user {
		return user
	}
	return several
}

// bind finds the bindings. If some are both read and written, it returns what undoes a run.
func (w *workgroup) bind(regions []buffer) (restore func()) {
	all, updates, before := w.dispatch.Bindings, false, map[int][]uint32{}
	for i, b := range all {
		for _, other := range all[:i] {
			if (b.Write || other.Write) && b.Operand == other.Operand && b.Offset < other.Offset+other.Bytes && other.Offset < b.Offset+b.Bytes {
				failf("two bindings overlap, and one is written")
			}
		}
		next := binding{words: regions[b.Operand][b.Offset:][:b.Bytes].words(), read: b.Read, write: b.Write}
		if b.Write {
			next.storers = make([]int, len(next.words))
		}
		if b.Write && b.Read {
			updates, before[i] = true, slices.Clone(next.words)
		}
		w.bindings = append(w.bindings, next)
	}
	w.uniform, w.shared = w.dispatch.Params, map[uint32][]cell{}
	for _, v := range w.variables {
		if w.ids[v].class == classWorkgroup {
			w.shared[v] = make([]cell, w.ids[v].typ.elem.words)
		}
	}
	if !updates {
		return nil
	}
	return func() {
		for i, b := range w.bindings {
			if b.read {
				copy(b.words, before[i])
			} else {
				clear(b.storers)
			}
		}
		w.rehearsed = true
	}
}

func (w *workgroup) resetShared() {
	for _, cells := range w.shared {
		fill(cells, cell{value: undefined})
	}
}

// accessChain gives a pointer as a number of words into its variable.
func (w *workgroup) accessChain(in instruction) {
	out, t := w.register(in.result), w.ids[in.args[0]].typ.elem
	w.move(out, w.register(in.args[0]))
	for _, arg := range in.args[1:] {
		indices := w.register(arg)
		for _, l := range w.active {
			i := int((indices[l] &^ raced).defined("an address"))
			if t.length > 0 && i >= t.length {
				failf("index %d is outside an array of %d", int32(i), t.length)
			}
			out[l] += word(i * t.elem.words)
		}
		t = t.elem
	}
}

// use returns a word of shared memory, for a load or a store.
func (w *workgroup) use(cells []cell, at, user int, stores bool) *word {
	if at >= len(cells) {
		failf("word %d is outside an array of %d", at, len(cells))
	}
	c := &cells[at]
	if c.epoch != w.epoch {
		c.epoch, c.loader, c.storer = w.epoch, 0, 0
	}
	if join(c.storer, user) == several || stores && join(c.loader, user) == several {
		failf("there is a race on word %d of an array of %d in shared memory", at, len(cells))
	}
	if stores {
		c.storer = user
	} else {
		c.loader = join(c.loader, user)
	}
	return &c.value
}

// bindingAt returns a variable's binding, which must have a word.
func (w *workgroup) bindingAt(v *id, at int) *binding {
	b := &w.bindings[v.constant]
	if at >= len(b.words) {
		failf("word %d is outside binding %d, which has %d", at, v.constant, len(b.words))
	}
	return b
}

func (w *workgroup) invocation(lane int) int { return 1 + w.number*w.size + lane }

func (w *workgroup) load(in instruction) {
	variable := w.ids[in.args[0]].variable
	out, pointers, v, cells := w.register(in.result), w.register(in.args[0]), &w.ids[variable], w.shared[variable]
	for i := range len(out) / w.size {
		out := out[i*w.size:]
		for _, l := range w.active {
			switch at := int(pointers[l]) + i; v.class {
			case classInput:
				out[l] = word(w.builtIn(v.constant, at, l))
			case classUniform:
				out[l] = word(w.uniform[at])
			case classWorkgroup:
				out[l] = *w.use(cells, at, 1+l, false)
			default:
				b := w.bindingAt(v, at)
				if !b.read {
					failf("binding %d is only for stores", v.constant)
				}
				out[l] = word(b.words[at]) | raced*ofBool(b.write && join(b.storers[at], w.invocation(l)) == several)
			}
		}
	}
}

func (w *workgroup) store(in instruction) {
	variable := w.ids[in.args[0]].variable
	values, pointers, v, cells := w.register(in.args[1]), w.register(in.args[0]), &w.ids[variable], w.shared[variable]
	for i := range len(values) / w.size {
		for _, l := range w.active {
			at, value := int(pointers[l])+i, values[i*w.size+l]
			if v.class == classWorkgroup {
				*w.use(cells, at, 1+l, true) = value
				continue
			}
			b, bits := w.bindingAt(v, at), value.defined("a store to a buffer")
			if !b.write {
				failf("binding %d is only for loads", v.constant)
			}
			storers := join(b.storers[at], w.invocation(l))
			if storers == several && b.words[at] != bits && (!w.rehearsed || !b.read) {
				failf("two invocations store different values to word %d of binding %d", at, v.constant)
			}
			b.words[at], b.storers[at] = bits, storers
		}
	}
}

// atomic changes part of a word. It is no store, since others may load the rest meanwhile.
func (w *workgroup) atomic(in instruction) {
	pointers, values, v := w.register(in.args[0]), w.register(in.args[3]), &w.ids[w.ids[in.args[0]].variable]
	for _, l := range w.active {
		at := int(pointers[l])
		if b, bits := w.bindingAt(v, at), values[l].defined("a store to a buffer"); in.op == opAtomicAnd {
			b.words[at] &= bits
		} else {
			b.words[at] |= bits
		}
	}
}

// builtIn returns a component of one, for a lane.
func (w *workgroup) builtIn(which uint32, component, lane int) int {
	switch which {
	case builtInNumWorkgroups:
		return w.dispatch.Groups[component]
	case builtInWorkgroupID:
		return w.id[component]
	case builtInLocalIndex:
		// Vulkan promises no relation to the subgroups. Only with full ones can a shader number its
		// invocations itself, so any other gets the order that drivers are known to have.
		if w.dispatch.Subgroup == 0 {
			return lane
		}
		return (5*lane + 3) % w.size // every size is a power of two
	case builtInNumSubgroups:
		return (w.size + w.subgroup - 1) / w.subgroup
	case builtInSubgroupID:
		return lane / w.subgroup
	}
	return lane % w.subgroup
}
