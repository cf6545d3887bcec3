package grammar

import (
	"maps"
	"slices"
	"sort"
	"unicode"
)

// A dfa is a deterministic automaton over a string's characters. It starts in state 0.
type dfa struct {
	edges    [][]edge // of each state, in order; none has a surrogate
	accepts  []bool
	distance []int32 // the fewest characters from each state to one that accepts, or unlimited+1
	size     int     // states and edges
	open     bool    // every text begins one that it accepts
}

// An edge takes the characters from lo through hi.
type edge struct {
	lo, hi rune
	to     int32
}

// UTF-16 spells a character past U+FFFF as a high surrogate and a low one.
const (
	firstHigh = 0xD800
	firstLow  = 0xDC00
	lastLow   = 0xDFFF
)

const maxStates = 1 << 12 // of a pattern's automaton

var anyText = new(budget).allBut(nil, nil)

// link adds an edge after a state's others.
func (d *dfa) link(from int32, e edge) {
	for _, part := range []edge{{e.lo, min(e.hi, firstHigh-1), e.to}, {max(e.lo, lastLow+1), e.hi, e.to}} {
		edges := d.edges[from]
		switch last := len(edges) - 1; {
		case part.lo > part.hi:
		case last >= 0 && edges[last].to == part.to && edges[last].hi+1 == part.lo:
			edges[last].hi = part.hi
		default:
			d.edges[from] = append(edges, part)
		}
	}
}

func (d *dfa) addState(accepts bool) int32 {
	d.edges, d.accepts = append(d.edges, nil), append(d.accepts, accepts)
	return int32(len(d.edges) - 1)
}

// from returns a state's edges, from the first that has a character of at least c.
func (d *dfa) from(state int32, c rune) []edge {
	edges := d.edges[state]
	return edges[sort.Search(len(edges), func(i int) bool { return edges[i].hi >= c }):]
}

// measure sets size and distance, by a breadth-first search back from the states that accept.
func (d *dfa) measure() *dfa {
	var queue []int32
	sources := make([][]int32, len(d.edges))
	d.distance = slices.Repeat([]int32{unlimited + 1}, len(d.edges))
	for s, edges := range d.edges {
		d.size += 1 + len(edges)
		for _, e := range edges {
			sources[e.to] = append(sources[e.to], int32(s))
		}
		if d.accepts[s] {
			d.distance[s], queue = 0, append(queue, int32(s))
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, s := range sources[queue[0]] {
			if d.distance[s] > unlimited {
				d.distance[s], queue = d.distance[queue[0]]+1, append(queue, s)
			}
		}
	}
	return d
}

// allBut returns the automaton of every text but some: their trie, and a state for having left it.
func (b *budget) allBut(at *value, texts []string) *dfa {
	d := &dfa{open: true}
	d.addState(true)
	trie := map[int32]map[rune]int32{}
	for _, text := range texts {
		state := int32(0)
		for _, c := range text {
			if trie[state] == nil {
				trie[state] = map[rune]int32{}
			}
			if trie[state][c] == 0 {
				b.spend(at, 48)
				trie[state][c] = d.addState(true)
			}
			state = trie[state][c]
		}
		d.accepts[state] = false
	}
	outside := int32(0)
	if len(texts) > 0 {
		outside = d.addState(true)
	}
	for state := range int32(len(d.edges)) {
		next := rune(0)
		for _, c := range slices.Sorted(maps.Keys(trie[state])) {
			d.link(state, edge{next, c - 1, outside})
			d.link(state, edge{c, c, trie[state][c]})
			next = c + 1
		}
		d.link(state, edge{next, unicode.MaxRune, outside})
	}
	return d.measure()
}

// intersect returns the automaton of the texts that both accept.
func (b *budget) intersect(at *value, x, y *dfa) *dfa {
	if x == anyText || x == y {
		return y
	}
	var (
		d     = new(dfa)
		pairs [][2]int32
		index = map[[2]int32]int32{}
	)
	stateOf := func(pair [2]int32) int32 {
		state, ok := index[pair]
		if !ok {
			state = d.addState(x.accepts[pair[0]] && y.accepts[pair[1]])
			index[pair], pairs = state, append(pairs, pair)
		}
		return state
	}
	for state := stateOf([2]int32{}); int(state) < len(pairs); state++ {
		b.spend(at, 32)
		for _, e := range x.edges[pairs[state][0]] {
			b.spend(at, 1)
			for _, f := range y.from(pairs[state][1], e.lo) {
				if f.lo > e.hi {
					break
				}
				b.spend(at, 8)
				d.link(state, edge{max(e.lo, f.lo), min(e.hi, f.hi), stateOf([2]int32{e.to, f.to})})
			}
		}
	}
	return d.measure()
}
