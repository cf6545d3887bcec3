package grammar

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// A Matcher follows one text through a [Grammar], a token at a time. It is for one goroutine at a time.
type Matcher struct {
	grammar    *Grammar
	vocabulary *Vocabulary
	stop       []int32

	automaton automaton
	state     *state
	keys      keyTracker
	stopped   bool

	path []*state  // for walking a trie: the state before each byte
	kept []float32 // for Mask: the logits of the stop tokens
}

// NewMatcher returns a Matcher at the start of a text. The stop tokens are allowed
// where the text may end, and never as part of it. It is an error if the vocabulary
// lacks a token for a byte that the text may need.
func (g *Grammar) NewMatcher(v *Vocabulary, stop []int32) (*Matcher, error) {
	needs := func(b byte) bool { return g.spells[b] || ' ' < b && b <= '~' }
	for b, ok := range v.single {
		if !ok && needs(byte(b)) {
			return nil, fmt.Errorf("the output cannot be constrained: the tokenizer has no token for the byte %q", []byte{byte(b)})
		}
	}
	m := &Matcher{grammar: g, vocabulary: v, stop: slices.Clone(stop), path: make([]*state, v.longest+1)}
	for _, id := range stop {
		if text := m.text(id); len(text) == 1 && (needs(text[0]) || text[0]&0xC0 == 0x80) {
			return nil, fmt.Errorf("the output cannot be constrained: it may need %q, which is the stop token %d", text, id)
		}
	}
	m.automaton.states = map[string]*state{}
	frames := make([]frame, len(g.roots))
	for i, root := range g.roots {
		frames[i].node = root
	}
	m.state = m.automaton.intern(nil, frames, 0)
	return m, nil
}

func (m *Matcher) text(id int32) []byte {
	if id < 0 || int(id) >= len(m.vocabulary.tokens) {
		return nil
	}
	return m.vocabulary.tokens[id]
}

// CanEnd reports whether the text so far is complete.
func (m *Matcher) CanEnd() bool { return m.automaton.canEnd(m.state) }

// Done reports whether the text is complete, and no more of it may come.
func (m *Matcher) Done() bool {
	if m.stopped || !m.CanEnd() {
		return m.stopped
	}
	for b := range 256 {
		if m.automaton.step(m.state, byte(b)) != dead {
			return false
		}
	}
	return true
}

// Allows reports whether a token may come next.
func (m *Matcher) Allows(id int32) bool {
	m.automaton.trim(m.state)
	if slices.Contains(m.stop, id) {
		return m.CanEnd()
	}
	return m.after(id) != dead && !m.repeatsKey(id)
}

func (m *Matcher) after(id int32) *state {
	s, text := m.state, m.text(id)
	if len(text) == 0 || m.stopped {
		return dead
	}
	for _, b := range text {
		if s = m.automaton.step(s, b); s == dead {
			break
		}
	}
	return s
}

// repeatsKey is for a token that the automaton allows.
func (m *Matcher) repeatsKey(id int32) bool {
	ahead := m.keys
	return m.grammar.anyKeys && !m.trackKeys(&ahead, id)
}

// trackKeys gives a tracker the JSON in a token, and reports whether that repeats no key.
func (m *Matcher) trackKeys(keys *keyTracker, id int32) bool {
	s := m.state
	for _, b := range m.text(id) {
		if s = m.automaton.step(s, b); !s.inProse() && !keys.scan(b) {
			return false
		}
	}
	return true
}

// Advance adds a token to the text. If that may not come next, it fails and changes nothing.
func (m *Matcher) Advance(id int32) error {
	switch {
	case !m.Allows(id):
		return fmt.Errorf("the grammar does not allow the token %d, %q, here", id, m.text(id))
	case slices.Contains(m.stop, id):
		m.stopped = true
		return nil
	case m.grammar.anyKeys:
		m.trackKeys(&m.keys, id)
		m.keys.commit()
	}
	m.state = m.after(id)
	return nil
}

// Mask sets the logits of the tokens that may not come next to −∞, and leaves the
// others. The row may be longer than the vocabulary.
func (m *Matcher) Mask(logits []float32) {
	never := float32(math.Inf(-1))
	inRow := func(id int32) bool { return id >= 0 && int(id) < len(logits) }
	m.kept = m.kept[:0]
	for _, id := range m.stop {
		if inRow(id) {
			m.kept = append(m.kept, logits[id])
		}
	}

	var allowed bitset
	if !m.stopped {
		allowed = m.allowed()
	}
	for start := 0; start < len(logits); start += 64 {
		row, word := logits[start:min(start+64, len(logits))], uint64(0)
		if start/64 < len(allowed) {
			word = allowed[start/64]
		}
		if word == 0 {
			copy(row, masked[:])
			continue
		}
		for refused := ^word & (1<<len(row) - 1); refused != 0; refused &= refused - 1 {
			row[bits.TrailingZeros64(refused)] = never
		}
	}
	if m.grammar.anyKeys && !m.stopped {
		for _, id := range m.vocabulary.quoting {
			if inRow(id) && allowed.has(id) && m.repeatsKey(id) {
				logits[id] = never
			}
		}
	}

	kept, canEnd := m.kept, m.CanEnd()
	for _, id := range m.stop {
		if inRow(id) {
			if logits[id], kept = kept[0], kept[1:]; !canEnd {
				logits[id] = never
			}
		}
	}
}

var masked = [64]float32(slices.Repeat([]float32{float32(math.Inf(-1))}, 64))

// allowed returns the tokens whose bytes the automaton takes.
func (m *Matcher) allowed() bitset {
	m.automaton.trim(m.state)
	if s, v := m.state, m.vocabulary; s.mask == nil {
		room, exact := s.room()
		mask := v.plainWithin(room)
		if m.walk(v.others, mask); !exact && int(room) < v.longest {
			m.walk(v.plain, mask)
		}
		s.mask, m.automaton.size = mask, m.automaton.size+8*len(mask)
	}
	return m.state.mask
}

// walk adds to a set the tokens of a trie that may come next. It skips all that begin with bytes that may not.
func (m *Matcher) walk(t trie, set bitset) {
	path := m.path
	path[0] = m.state
	for i := 0; i < len(t); {
		n := &t[i]
		var next *state
		if s := path[n.depth]; s.next != nil && s.next[n.b] != nil {
			next = s.next[n.b]
		} else {
			m.automaton.trim(m.state, path[:n.depth+1]...)
			next = m.automaton.step(s, n.b)
		}
		if next == dead {
			i = int(n.end)
			continue
		}
		if path[n.depth+1], i = next, i+1; n.token >= 0 {
			set.add(n.token)
		}
	}
	clear(path)
}
