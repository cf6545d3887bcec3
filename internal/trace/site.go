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
	if o.start != 0 && result.ID > o.start && result.Site == nil && !o.body.frame.regions.Differentiating() {
		ir.Stamp(result, o.start, ir.Called())
	}
}
