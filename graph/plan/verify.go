package plan

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/graph/kernel"
)

// Verify checks that every step is sound, and is within the target's limits.
func (p *Plan) Verify(t Target) error {
	for i, s := range p.Steps {
		if err := p.verifyStep(s, t); err != nil {
			return fmt.Errorf("step %d: %w\n%v", i, err, s.Kernel)
		}
	}
	return p.verifyPauses()
}

// verifyPauses checks that the collectives are sent in order, each before it is
// received, and that the Commit lies between the last of them and the first write.
func (p *Plan) verifyPauses() error {
	sent, committed := 0, false
	for i, pause := range p.Pauses {
		sound := true
		switch pause.Kind {
		case Send:
			sound = pause.Collective == sent
			sent++
		case Receive:
			sound = pause.Collective < sent && (committed || pause.Operands[0].Space != Params)
		case Commit:
			sound, committed = sent == len(p.Collectives) && pause.Before <= p.FirstWrite(), true
		}
		if !sound {
			return fmt.Errorf("pause %d is out of order", i)
		}
	}
	return nil
}

func (p *Plan) verifyStep(s Step, t Target) error {
	k := s.Kernel
	if k.Attention == nil && len(k.Operands) > t.MaxOperands {
		return errors.New("too many operands")
	}
	if k.SeveralPasses() && (!k.Inner || k.Extent(kernel.K) > t.MaxRow) {
		return errors.New("several passes over rows that are strided or too long")
	}
	for i, at := range s.Operands {
		switch {
		case at.Bytes != k.Operands[i].Bytes(),
			at.Space == Arena && (at.Offset%t.Align != 0 || at.Offset+at.Bytes > p.Arena[at.Index]):
			return fmt.Errorf("operand %d does not fit %v", i, at)
		case at.Space == Params && k.Operands[i].Write && !p.Params[at.Index].Written:
			return fmt.Errorf("operand %d writes a parameter that is only read", i)
		case at.overlaps(s.Scratch):
			return fmt.Errorf("operand %d overlaps the scratch memory", i)
		}
		for j, other := range s.Operands[:i] {
			if at.overlaps(other) {
				return fmt.Errorf("operands %d and %d overlap", j, i)
			}
		}
	}
	return k.Verify()
}

func (p Place) overlaps(q Place) bool {
	return p.Space == q.Space && p.Index == q.Index && p.Offset < q.Offset+q.Bytes && q.Offset < p.Offset+p.Bytes
}
