package jinja

// A frame records, while a block is parsed, how it first mentions each name.
type frame struct {
	block  *block
	parent *frame
	first  map[string]mention
}

type mention int

const (
	read     mention = iota + 1
	bound            // as a parameter, or the target of a loop
	assigned         // by a statement that is not under an if
)

// block runs parse in a new frame.
func (p *parser) block(parse func() []statement) *block {
	outer, f := p.place, &frame{new(block), p.frame, map[string]mention{}}
	p.frame, p.conditional, p.frames = f, false, append(p.frames, f)
	f.block.body = parse()
	p.place = outer
	return f.block
}

func (p *parser) mention(name string, how mention) {
	if how == read {
		p.reads[name]++
	} else if how == assigned && p.conditional {
		how = read
	}
	if p.frame.first[name] == 0 {
		p.frame.first[name] = how
	}
}

// declare mentions each name of a target.
func (p *parser) declare(target expr, how mention) {
	switch target := target.(type) {
	case *nameExpr:
		p.mention(target.name, how)
	case *sequenceExpr:
		for _, item := range target.items {
			p.declare(item, how)
		}
	}
}

// hide fills in the block's hidden names, once all frames are complete.
func (f *frame) hide() {
	for name, how := range f.first {
		outer := f.parent
		for outer != nil && outer.first[name] == 0 {
			outer = outer.parent
		}
		if how == assigned && outer == nil {
			f.block.hidden = append(f.block.hidden, name)
		}
	}
}

// A scope holds the variables of one run of a block.
type scope struct {
	parent *scope
	values map[string]Value
	ended  bool
}

// newScope returns a scope for b within the present one.
func (r *renderer) newScope(b *block) *scope { return r.scopeWithin(r.scope, b) }

func (r *renderer) scopeWithin(parent *scope, b *block) *scope {
	s := &scope{parent: parent, values: map[string]Value{}}
	for _, name := range b.hidden {
		r.bind(s, name, undefined{name: name})
	}
	return s
}

func (r *renderer) bind(s *scope, name string, v Value) {
	r.read(name)
	s.values[name] = v
}

func (r *renderer) lookup(name string) Value {
	for s := r.scope; s != nil; s = s.parent {
		r.read(name)
		if v, ok := s.values[name]; ok {
			return v
		}
	}
	if v, ok := r.variables[name]; ok {
		return v
	}
	if f, ok := globals[name]; ok {
		return f
	}
	return undefined{name: name}
}

// assign gives a target its value in s.
func (r *renderer) assign(s *scope, target expr, v Value) {
	switch target := target.(type) {
	case *nameExpr:
		r.bind(s, target.name, v)
	case *attributeExpr:
		ns, ok := r.eval(target.x).(namespace)
		if !ok {
			panic(fail("only a namespace's attributes can be assigned"))
		}
		r.set(ns.dict, plain(target.name), v)
	case *sequenceExpr:
		items := r.collect(v)
		if len(items) != len(target.items) {
			panic(fail("%d values cannot be assigned to %d names", len(items), len(target.items)))
		}
		for i, item := range items {
			r.assign(s, target.items[i], item)
		}
	}
}
