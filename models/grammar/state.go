package grammar

import (
	"encoding/binary"
	"slices"
)

// A state is a place in a text: the innermost value that is open, and the state of its
// container. All alternatives agree on where JSON's values begin and end, so one stack
// serves them, with a frame on each level for each node that still fits. However
// ambiguous a schema is, a level never has more frames than there are nodes.
type state struct {
	id     uint64
	parent *state
	frames []frame
	space  uint8 // 0, oneSpace, or newLine and the bytes of indentation

	next *[256]*state // nil where it is not yet known
	mask bitset       // the tokens that may follow, once that is known
}

// Between JSON's tokens there may be one space, or a new line and its indentation.
const (
	oneSpace       = 1
	newLine        = 2
	maxIndentation = 64
)

// dead follows a byte that may not come.
var dead = new(state)

func (s *state) inScalar() bool { return s.frames[0].node.kind < arrayKind }
func (s *state) inProse() bool  { return s.frames[0].node.kind == proseKind }

// An automaton makes each state once, and remembers what follows it.
type automaton struct {
	states map[string]*state
	made   uint64
	size   int // about how many bytes the states take
	key    []byte
}

// maxCacheBytes is how much an automaton remembers before it starts afresh.
const maxCacheBytes = 8 << 20

// trim forgets all that is remembered, if that is too much. The states
// in use stay valid: the current one, its parents, and any others that are given.
func (a *automaton) trim(current *state, others ...*state) {
	if a.size <= maxCacheBytes {
		return
	}
	for s := current; s != nil; s = s.parent {
		s.next, s.mask = nil, nil
	}
	for _, s := range others {
		s.next = nil
	}
	a.states, a.size = map[string]*state{}, 0
}

func (a *automaton) intern(parent *state, frames []frame, space uint8) *state {
	if len(frames) == 0 {
		return dead
	}
	a.key = append(a.key[:0], space)
	if parent != nil {
		a.key = binary.AppendUvarint(a.key, parent.id)
	}
	for i := range frames {
		a.key = frames[i].appendKey(a.key)
	}
	s := a.states[string(a.key)]
	if s == nil {
		a.made, a.size = a.made+1, a.size+128+48*len(frames)+len(a.key)
		s = &state{id: a.made, parent: parent, frames: frames, space: space}
		a.states[string(a.key)] = s
	}
	return s
}

// step returns the state after a byte.
func (a *automaton) step(s *state, b byte) *state {
	if s.next == nil {
		s.next, a.size = new([256]*state), a.size+8*256
	}
	if s.next[b] == nil {
		if s.inScalar() {
			s.next[b] = a.stepScalar(s, b)
		} else {
			s.next[b] = a.stepContainer(s, b)
		}
	}
	return s.next[b]
}

// stepScalar ends a scalar at the first byte that cannot be part of it.
func (a *automaton) stepScalar(s *state, b byte) *state {
	if frames := scanned(s.frames, b); frames != nil {
		return a.intern(s.parent, frames, 0)
	}
	if parent := a.pop(s, (*frame).complete); parent != dead {
		return a.step(parent, b)
	}
	return dead
}

func scanned(frames []frame, b byte) (after []frame) {
	for _, f := range frames {
		if f.scan(b) {
			after = append(after, f)
		}
	}
	return after
}

func (a *automaton) stepContainer(s *state, b byte) *state {
	var frames []frame
	switch b {
	case ' ', '\t', '\n':
		return a.stepSpace(s, b)
	case ']', '}':
		return a.pop(s, func(f *frame) bool { return f.closedBy(b) })
	case ',', ':':
		for _, f := range s.frames {
			if f.punctuate(b) {
				frames = append(frames, f)
			}
		}
		return a.intern(s.parent, frames, 0)
	}
	// Alternative containers may together bring more rules than one value can have. Each frame
	// can be finished by itself, so leaving out the last ones leads to nothing invalid.
	started, rules := map[*node]bool{}, 0
	for i := range s.frames {
		for n := range s.frames[i].children {
			f := frame{node: n}
			if n.hasRule() && rules == maxRules || !f.scan(b) || started[n] {
				continue
			}
			if frames, started[n] = append(frames, f), true; n.hasRule() {
				rules++
			}
		}
	}
	if frames == nil {
		return dead
	}
	return a.intern(a.intern(s.parent, s.frames, 0), frames, 0)
}

func (a *automaton) stepSpace(s *state, b byte) *state {
	f := s.frames[0]
	switch {
	case f.node.kind == sequenceKind && !f.node.continues(f.at):
		return dead
	case s.space == 0 && b == ' ':
		return a.intern(s.parent, s.frames, oneSpace)
	case s.space == 0 && b == '\n':
		return a.intern(s.parent, s.frames, newLine)
	case s.space >= newLine && s.space < newLine+maxIndentation && b != '\n':
		return a.intern(s.parent, s.frames, s.space+1)
	}
	return dead
}

// pop ends a value, for the frames that may end, and returns the state of its container.
func (a *automaton) pop(s *state, ends func(*frame) bool) *state {
	var ended map[*node]bool
	for i := range s.frames {
		if f := &s.frames[i]; ends(f) {
			if ended == nil {
				ended = map[*node]bool{}
			}
			ended[f.node] = true
		}
	}
	if ended == nil {
		return dead
	}
	var frames []frame
	for i := range s.parent.frames {
		for n, next := range s.parent.frames[i].children {
			if ended[n] {
				frames = append(frames, next)
				break
			}
		}
	}
	return a.intern(s.parent.parent, frames, 0)
}

// canEnd reports whether the whole text may end in a state.
func (a *automaton) canEnd(s *state) bool {
	if s.inProse() {
		return !s.frames[0].complete()
	}
	if s.inScalar() && s.parent.parent == nil {
		s = a.pop(s, (*frame).complete)
	}
	return s != dead && s.parent == nil && s.space == 0 && s.frames[0].complete()
}

// room returns how many characters of any kind may follow in a string, and whether
// that is all there is to say of text without quotes and backslashes.
func (s *state) room() (characters int32, exact bool) {
	isFree := func(f frame) bool {
		return f.node.kind == stringKind && f.phase == betweenCharacters && f.node.text.dfa.open
	}
	for _, f := range s.frames {
		if isFree(f) {
			characters = max(characters, f.node.text.maxLength-f.count)
		}
	}
	return characters, !slices.ContainsFunc(s.frames, func(f frame) bool { return !isFree(f) })
}
