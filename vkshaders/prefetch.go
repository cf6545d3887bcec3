package vkshaders

// A prefetch reads memory long before the values are needed. A GPU waits for a load
// where it first uses the result, so even a cast or a bounds check has to be put off.
//
// So the code that loads an operand is emitted twice. The first time its reads are kept,
// and the second time they return what was kept. The driver drops what is unused: the
// arithmetic of the first, and the addresses of the second.
type prefetch struct {
	kept      []value // the reads, in order
	finishing bool
}

// startPrefetch makes the reads of load where cond is true, and elsewhere takes them for
// zeros. The branch also keeps them here: Mesa otherwise moves a load down to its first use.
// load may not read within a branch or a loop of its own.
func (e *emitter) startPrefetch(cond value, load func()) *prefetch {
	p := new(prefetch)
	p.kept = e.OrZeros(cond, func() []value {
		e.during(p, load)
		return p.kept
	})
	return p
}

// finishPrefetch runs load, which must make the same reads as the one that started p.
func (e *emitter) finishPrefetch(p *prefetch, load func()) {
	p.finishing = true
	e.during(p, load)
}

func (e *emitter) during(p *prefetch, load func()) {
	e.prefetch = p
	load()
	e.prefetch = nil
}

// prefetched returns the result of compute, which a prefetch calls only as it starts.
func (e *emitter) prefetched(compute func() value) (v value) {
	switch p := e.prefetch; {
	case p == nil:
		v = compute()
	case p.finishing:
		v, p.kept = p.kept[0], p.kept[1:]
	default:
		v = compute()
		p.kept = append(p.kept, v)
	}
	return v
}
