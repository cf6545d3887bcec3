package trace

import "github.com/reprise/reprise/graph/ir"

// notesSites reports whether the nodes of a body, which may be nil, get sites.
// Reading the stack costs about as much as recording a small op, so an eager
// call does without, unless it must be able to say where a NaN came from.
func (b *Body) notesSites() bool {
	return b != nil && (b.frame.tracing || b.frame.rt.FindNaN)
}

// noteSite gives the user's line to the nodes that an op has made. The ops of a
// gradient rule are left to [recorder.Site].
func (o Op) noteSite(result *ir.Node) {
	switch {
	case o.start == 0 || result.ID <= o.start || result.Site != nil || o.body.frame.regions.Differentiating():
	case o.body.frame.noLines:
		ir.Stamp(result, o.start, nowhere)
	default:
		ir.Stamp(result, o.start, ir.Called().Within(o.body.frame.name))
	}
}

// nowhere is a site with no line. Its gradient's still tells a fingerprint which nodes are a gradient.
var nowhere = new(ir.Site)

// Named calls fn, and adds a name to the sites and the errors of its ops.
func (s *Scope) Named(name string, fn func()) {
	f, outer := s.body.frame, s.body.frame.name
	f.enter() // an error, or an op on free tensors, has no other way to find the name
	f.name = ir.JoinNames(outer, name)
	defer func() { f.name = outer }()
	fn()
}

// Rename puts the sites of a node that was recorded elsewhere inside the scope's name.
func (s *Scope) Rename(n *ir.Node) {
	name := s.body.frame.name
	if n.Site = n.Site.Within(name); n.CheckSite() != nil {
		n.SetCheckSite(n.CheckSite().Within(name))
	}
}

// checkSite returns the site of an index check that o makes.
func (o Op) checkSite(what string) *ir.Site {
	site := ir.Here(o.name, what)
	if o.body != nil {
		return site.Within(o.body.frame.name)
	}
	if f := enclosing(); f != nil {
		return site.Within(f.name)
	}
	return site
}

// here returns the position of the user's call that is in progress.
func here() string {
	site := ir.Here("", "")
	for f := enclosing(); f != nil; f = f.outer {
		site = site.Within(f.name)
	}
	return site.Position()
}
