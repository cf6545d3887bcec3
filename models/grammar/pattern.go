package grammar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const maxPatternBytes = 2 << 10

// pattern returns the automaton of the texts in which an ECMA-262 regular expression finds a match.
func (r *reader) pattern(at *value, source string) *dfa {
	if d := r.patterns[source]; d != nil {
		return d
	}
	if len(source) > maxPatternBytes {
		panic(fail(at, "the pattern is over the limit of %d bytes", maxPatternBytes))
	}
	// One \p{…} is hundreds of ranges.
	r.spend(at, 16*len(source)+(8<<10)*strings.Count(strings.ToLower(source), `\p`))
	translated, err := translate(source)
	var parsed *syntax.Regexp
	if err == nil {
		parsed, err = syntax.Parse(translated, syntax.Perl)
	}
	if err != nil {
		panic(unsupported(at, `this "pattern" is not supported, nor is any with lookaround, backreferences or flags: %.160s`, err.Error()))
	}
	r.spend(at, 16*instructions(parsed))
	anything := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	whole := &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{anything, parsed, anything}}
	program, _ := syntax.Compile(whole.Simplify()) // it has no errors
	r.patterns[source] = (&subsets{budget: &r.budget, at: at, program: program}).build()
	return r.patterns[source]
}

// What ECMA-262 means by \s, \S and a dot, which is not what Go does.
const (
	spaces    = `\t-\r \x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`
	nonSpaces = `\x00-\x08\x0E-\x1F!-\x{9F}\x{A1}-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
	dot = `[^\n\r\x{2028}\x{2029}]`
)

// translate rewrites a pattern in Go's syntax, and refuses what only Go would give a meaning.
func translate(source string) (string, error) {
	var out strings.Builder
	for inClass := false; source != ""; {
		part, size := source[:1], 1
		starts := func(prefixes ...string) bool {
			return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(source, p) })
		}
		switch {
		case part == `\` && len(source) > 1:
			var err error
			if part, size, err = translateEscape(source, inClass); err != nil {
				return "", err
			}
		case inClass && part == "[":
			part = `\[`
		case inClass:
			inClass = part != "]"
		case starts("[]", "[^]"):
			return "", errors.New("it has an empty class")
		case starts("(?") && !starts("(?:", "(?<", "(?P<"):
			return "", fmt.Errorf("it has %.3s", source)
		case part == "[":
			inClass = true
		case part == ".":
			part = dot
		}
		out.WriteString(part)
		source = source[size:]
	}
	return out.String(), nil
}

func translateEscape(source string, inClass bool) (part string, size int, err error) {
	switch c := source[1]; {
	case c == 's' || c == 'S':
		if part = spaces; c == 'S' {
			part = nonSpaces
		}
		if !inClass {
			return "[" + part + "]", 2, nil
		}
		if strings.HasPrefix(source[2:], "-") { // the dash must not make a range with the last of them
			return part + `\-`, 3, nil
		}
		return part, 2, nil
	case c == 'u' && strings.HasPrefix(source[2:], "{"):
		return `\x`, 2, nil
	case c == 'u' && len(source) >= 6:
		if hex := strings.ToUpper(source[2:6]); hex < "D800" || hex > "DFFF" {
			return `\x{` + hex + "}", 6, nil
		}
		return "", 0, errors.New(`it has a surrogate; write the character as \u{…}`)
	case strings.IndexByte("dDwWfnrtvxpP", c) < 0 && (isDigit(c) || unicode.IsLetter(rune(c))):
		return "", 0, fmt.Errorf("it has %.2s", source)
	}
	return source[:2], 2, nil
}

// instructions returns about how many a pattern compiles to. The parser keeps
// the product of nested counts within 1,000.
func instructions(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n += len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	return n * max(re.Min, re.Max, 1)
}

// subsets is the subset construction: a state of the dfa is a set of a program's instructions.
type subsets struct {
	*budget
	at      *value
	program *syntax.Prog

	dfa   dfa
	sets  [][]uint32
	index map[string]int32
}

func (s *subsets) build() *dfa {
	s.index = map[string]int32{}
	for state := s.stateOf([]uint32{uint32(s.program.Start)}, syntax.EmptyBeginText); int(state) < len(s.sets); state++ {
		cuts := s.cuts(s.sets[state])
		for i, lo := range cuts[:len(cuts)-1] {
			var next []uint32
			s.spend(s.at, 2*len(s.sets[state]))
			for _, pc := range s.sets[state] {
				if inst := &s.program.Inst[pc]; inst.MatchRune(lo) {
					next = append(next, inst.Out)
				}
			}
			if next != nil {
				to := s.stateOf(next, 0)
				s.dfa.link(state, edge{lo, cuts[i+1] - 1, to})
			}
		}
	}
	d := s.dfa
	return d.measure()
}

// cuts divides the characters into ranges that each instruction takes whole or not at all.
func (s *subsets) cuts(set []uint32) []rune {
	cuts := []rune{0, unicode.MaxRune + 1}
	for _, pc := range set {
		inst := &s.program.Inst[pc]
		s.spend(s.at, 4*len(inst.Rune))
		if len(inst.Rune) != 1 {
			for i, c := range inst.Rune {
				cuts = append(cuts, c+rune(i%2))
			}
			continue
		}
		// The parser makes a class such as [Aa] one character, in either case.
		for c := unicode.SimpleFold(inst.Rune[0]); ; c = unicode.SimpleFold(c) {
			if cuts = append(cuts, c, c+1); c == inst.Rune[0] {
				break
			}
		}
	}
	slices.Sort(cuts)
	return slices.Compact(cuts)
}

// stateOf returns the state that is about to run some instructions.
func (s *subsets) stateOf(pcs []uint32, place syntax.EmptyOp) int32 {
	key := []byte{byte(place)}
	for _, pc := range pcs {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	state, ok := s.index[string(key)]
	if ok {
		return state
	}
	if len(s.sets) == maxStates {
		panic(fail(s.at, "the pattern needs more states than the limit of %d", maxStates))
	}
	set, _ := s.closure(pcs, place)
	_, accepts := s.closure(pcs, place|syntax.EmptyEndText)
	state = s.dfa.addState(accepts)
	s.index[string(key)], s.sets = state, append(s.sets, set)
	return state
}

// closure returns the instructions that take the next character, and whether there is a match without one.
func (s *subsets) closure(pcs []uint32, place syntax.EmptyOp) (set []uint32, matches bool) {
	seen := map[uint32]bool{}
	for queue := slices.Clone(pcs); len(queue) > 0; queue = queue[1:] {
		pc := queue[0]
		if s.spend(s.at, 8); seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &s.program.Inst[pc]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			queue = append(queue, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			queue = append(queue, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^place == 0 {
				queue = append(queue, inst.Out)
			}
		case syntax.InstMatch:
			matches = true
		case syntax.InstFail:
		default:
			set = append(set, pc)
		}
	}
	slices.Sort(set)
	return set, matches
}
