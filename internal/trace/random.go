package trace

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// stream is a sequence of draws. Draw i uses Philox's stream base + i.
type stream struct {
	key, base *ir.Node // Int64 scalars
	draws     int
}

// advance returns the Philox stream of the next draw, and moves past count draws.
func (s *Scope) advance(count int) *ir.Node {
	next := ir.Apply(ir.Add, s.stream.base, s.stream.base.Like(float64(s.stream.draws)))
	s.stream.draws += count
	if numbers := s.body.frame.drawNumbers; numbers != nil {
		numbers[next] = true
	}
	return next
}

// WithKey returns a scope that draws from a key of one or two integers.
func (s *Scope) WithKey(key *ir.Node) *Scope {
	key = key.Cast(ir.Int64).Reshape(key.Len())
	word := func(i int) *ir.Node { return key.Slice(0, i, 1, 1).Reshape() }
	// An engine's own streams are never negative.
	base := ir.NewConst(ir.Int64, nil, -1<<62)
	if key.Len() == 2 {
		base = ir.Apply(ir.Add, base, ir.Apply(ir.Mul, word(1), base.Like(exec.MaxDraws)))
	}
	derived := *s
	derived.stream = &stream{key: word(0), base: base}
	return &derived
}

// Bits draws random Int32 bits.
func (s *Scope) Bits(shape ir.Shape) *ir.Node {
	flat := ir.Shape{shape.Len()}
	key, number := s.stream.key.Broadcast(flat), s.advance(1).Broadcast(flat)
	return ir.Apply(ir.Philox, key, number, ir.Coordinate(flat, 0)).Reshape(shape...)
}
