package trace

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// memo is what is known of a free tensor's node. Goroutines and traces share
// those nodes, so they never change: a cut copies the nodes after it, and moves
// their tensors to the copies. A copy has its original's ID and memo.
type memo struct {
	value    atomic.Pointer[exec.Blob] // may be dropped at any time
	computed atomic.Bool               // an evaluation has passed through it
	depth    int                       // the ops on the longest path to it
	survey   atomic.Pointer[survey]

	mu      sync.Mutex
	handles []weak.Pointer[Tensor] // that have been operands
}

// survey is what was found when a history was last weighed.
type survey struct {
	at     int64 // the reading of grown
	nodes  int
	weight int // after the last try to cut it
}

// grown counts the bytes that all free tensors' histories have ever taken on. No
// one history can have grown by more than it has.
var grown atomic.Int64

// leastHistory is how many nodes a history must have to be worth a collection.
const leastHistory = 32

func memoOf(n *ir.Node) *memo {
	m, _ := n.Memo.Load().(*memo)
	return m
}

// valueOf returns the elements of a node, if they are known outside any frame.
func valueOf(n *ir.Node) *exec.Blob {
	if n.Op == ir.Data {
		return n.Stored().(*exec.Blob)
	}
	if m := memoOf(n); m != nil {
		return m.value.Load()
	}
	return nil
}

// remember keeps the value of a free node, with a reference that lasts until it is collected.
func remember(n *ir.Node, value *exec.Blob) {
	n.Memo.CompareAndSwap(nil, new(memo))
	memoOf(n).value.Store(value)
	grown.Add(int64(n.Bytes()))
}

// register notes that a gradient may be asked for by t, which is free.
func (t *Tensor) register() {
	if t.registered.Load() || t.registered.Swap(true) {
		return
	}
	n := t.Node()
	if n.Memo.CompareAndSwap(nil, new(memo)) && n.Op == ir.Data {
		grown.Add(int64(n.Bytes()))
	}
	m := memoOf(n)
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.handles) == cap(m.handles) {
		m.handles = slices.DeleteFunc(m.handles, func(h weak.Pointer[Tensor]) bool { return h.Value() == nil })
	}
	m.handles = append(m.handles, weak.Make(t))
}

// handlesOf returns the free tensors of n that have not been collected.
func handlesOf(n *ir.Node) (alive []*Tensor) {
	m := memoOf(n)
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.handles {
		if t := h.Value(); t != nil {
			alive = append(alive, t)
		}
	}
	return alive
}

// extend notes t as a free op's result, and trims its history when that is due.
func (t *Tensor) extend(operands []*ir.Node) {
	n := t.Node()
	if n.In == nil || memoOf(n) != nil {
		return
	}
	m, now := new(memo), grown.Add(nodeBytes)
	last := &survey{at: now}
	for _, in := range operands {
		if before := memoOf(in); before != nil && before.depth >= m.depth && before.survey.Load() != nil {
			m.depth, last = before.depth+1, before.survey.Load()
		}
	}
	m.survey.Store(last)
	n.Memo.CompareAndSwap(nil, m)
	// A trace is compared with later ones, so what it records must not depend on the collector.
	if now-last.at > int64(historySlack+4*nodeBytes*last.nodes) && !enclosing().isTrace() {
		t.trim(*last)
	}
}

// trim weighs t's history, and cuts it if it has doubled.
func (t *Tensor) trim(s survey) {
	weight := func(history []*ir.Node) int {
		bytes := weigh(history)
		for _, n := range history {
			if n.Op != ir.Data && valueOf(n) != nil {
				bytes += n.Bytes()
			}
		}
		return bytes
	}
	history := historyOf([]*ir.Node{t.Node()})
	if len(history) > leastHistory && weight(history) > historySlack+2*s.weight {
		t.register()
		cutFree(history)
		history = historyOf([]*ir.Node{t.Node()})
		s.weight = weight(history)
	}
	s.at, s.nodes = grown.Load(), len(history)
	for _, n := range history {
		if m := memoOf(n); m != nil && n.In != nil {
			m.survey.Store(&s)
		}
	}
}

// cutFree cuts a history, and drops the values that only a gradient could need.
func cutFree(history []*ir.Node) {
	runtime.GC()
	handles := make(map[*ir.Node][]*Tensor)
	inUse := slices.DeleteFunc(slices.Clone(history), func(n *ir.Node) bool {
		handles[n] = handlesOf(n)
		return handles[n] == nil
	})
	cuts := chooseCuts(inUse, history, func(n *ir.Node) bool { return handles[n] != nil }, func(*ir.Node) bool { return true })
	values, _ := evaluateFree(cuts) // on a failure nothing is cut, and whoever reads the tensor is told

	needed := setOf(ir.Reach(inUse, func(n *ir.Node) []*ir.Node {
		if valueOf(n) != nil {
			return nil
		}
		return n.Operands()
	}))
	copies := make(map[*ir.Node]*ir.Node)
	for i, value := range values {
		copies[cuts[i]] = twin(cuts[i], nil)
		cutTo(copies[cuts[i]], value)
	}
	for _, n := range history {
		if m := memoOf(n); m != nil && !needed[n] {
			m.value.Store(nil)
		}
		if copies[n] == nil && slices.ContainsFunc(n.In, func(in *ir.Node) bool { return copies[in] != nil }) {
			copies[n] = twin(n, copies)
		}
		for _, t := range handles[n] {
			if copies[n] != nil {
				t.node.Store(copies[n])
			}
		}
	}
}

// twin copies n, with the copies of those operands that have one.
func twin(n *ir.Node, copies map[*ir.Node]*ir.Node) *ir.Node {
	c := n.With(slices.Clone(n.In))
	for i, in := range c.In {
		if copies[in] != nil {
			c.In[i] = copies[in]
		}
	}
	if c.ID = n.ID; memoOf(n) != nil {
		c.Memo.Store(memoOf(n))
	}
	return c
}

func setOf(nodes []*ir.Node) map[*ir.Node]bool {
	set := make(map[*ir.Node]bool, len(nodes))
	for _, n := range nodes {
		set[n] = true
	}
	return set
}
