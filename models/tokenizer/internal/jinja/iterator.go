package jinja

import "unicode/utf8"

// An iterator gives each of its items once. As a value it is a Python generator,
// such as map and select return: it is true even if empty, and has no length.
type iterator struct {
	next    func() (Value, bool)
	running bool
}

func (r *renderer) next(it *iterator) (Value, bool) {
	if it.running {
		panic(fail("a generator reads from itself"))
	}
	r.spend(1)
	r.enter()
	it.running = true
	item, ok := it.next()
	it.running = false
	r.leave()
	return item, ok
}

func over(items []Value) *iterator {
	return &iterator{next: func() (item Value, ok bool) {
		if ok = len(items) > 0; ok {
			item, items = items[0], items[1:]
		}
		return item, ok
	}}
}

// iterate is Python's iter.
func (r *renderer) iterate(v Value) *iterator {
	if t, ok := toText(v); ok {
		at := 0
		return &iterator{next: func() (Value, bool) {
			_, n := utf8.DecodeRuneInString(t.s[at:])
			at += n
			return r.cut(t, at-n, at), n > 0
		}}
	}
	switch v := v.(type) {
	case undefined:
		return over(nil)
	case *sequence:
		return over(v.items)
	case *dict:
		return over(v.keys)
	case *iterator:
		return v
	}
	panic(wrongType(v, "something to loop over"))
}

// collect returns the items of v in a new slice.
func (r *renderer) collect(v Value) (items []Value) {
	for it := r.iterate(v); ; {
		item, ok := r.next(it)
		if !ok {
			return items
		}
		items = append(items, item)
	}
}

// transform gives what f makes of each item, where it returns true.
func (r *renderer) transform(items *iterator, f func(Value) (Value, bool)) *iterator {
	return &iterator{next: func() (Value, bool) {
		for {
			item, ok := r.next(items)
			if !ok {
				return nil, false
			}
			if item, ok = f(item); ok {
				return item, true
			}
		}
	}}
}

// lazily puts off start until an item is needed, as a generator's body is put off.
func lazily(start func() *iterator) *iterator {
	var items *iterator
	return &iterator{next: func() (Value, bool) {
		if items == nil {
			items = start()
		}
		return items.next()
	}}
}
