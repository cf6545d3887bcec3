// Package paging keeps the books of a paged KV cache: which pages hold each text,
// and which can be shared, reused or handed out. It holds no keys or values.
//
// A full page is listed under its tokens and the page before it, so a text finds the
// pages of any prefix that has been computed. A listed page is never written. One that
// no text holds stays listed until its room is needed, the least recently used first.
package paging

import (
	"container/list"
	"slices"
)

// Size is the tokens in a page.
const Size = 32

// For returns the pages that so many tokens take.
func For(tokens int) int { return (tokens + Size - 1) / Size }

// A Text is the pages of one sequence of tokens. The zero value has none.
type Text struct {
	Pages  []int32
	Filled int // how many of its tokens they have the keys and values of
}

// A Pool is a set of pages, numbered from 0. The zero value has none. It is for one
// goroutine at a time.
type Pool struct {
	pages  []page
	free   []int32
	cached list.List // of the listed pages that no text holds, the oldest first
	listed map[key]int32
	serial uint64
}

type page struct {
	holders int
	key     key
	serial  uint64        // names its contents for as long as it is listed; otherwise 0
	shared  bool          // since it was listed, a second text has held it
	cached  *list.Element // its place in Pool.cached
}

type key struct {
	before uint64 // the serial of the page before, or 0 at the start of a text
	ids    [Size]int32
}

// Len returns the number of pages.
func (p *Pool) Len() int { return len(p.pages) }

// Cached returns how many pages are kept only for their reuse.
func (p *Pool) Cached() int { return p.cached.Len() }

// Available returns how many pages no text holds.
func (p *Pool) Available() int { return len(p.free) + p.Cached() }

// Held returns how many pages texts hold.
func (p *Pool) Held() int { return p.Len() - p.Available() }

// Grow adds pages until there are n.
func (p *Pool) Grow(n int) {
	for i := n - 1; i >= len(p.pages); i-- { // so that they are handed out in order
		p.free = append(p.free, int32(i))
	}
	p.pages = append(p.pages, make([]page, n-len(p.pages))...)
}

// Shrink leaves n pages, which must be no fewer than are held, and renumbers those of the texts,
// which must be all that hold any. It returns the number that each page had before.
func (p *Pool) Shrink(n int, texts []*Text) (from []int32) {
	for p.Held()+p.Cached() > n {
		p.evict()
	}
	from = make([]int32, n)
	for i := range from {
		from[i] = int32(i)
	}
	p.free = slices.DeleteFunc(p.free, func(at int32) bool { return int(at) >= n })
	moved := make(map[int32]int32)
	for at, page := range p.pages {
		if at < n || page.holders == 0 && page.serial == 0 {
			continue
		}
		to := p.takeFree()
		p.pages[to], from[to], moved[int32(at)] = page, int32(at), to
		if page.serial != 0 {
			p.listed[page.key] = to
		}
		if page.holders == 0 {
			page.cached.Value = to
		}
	}
	p.pages = slices.Clone(p.pages[:n])
	for _, t := range texts {
		for i, at := range t.Pages {
			if to, ok := moved[at]; ok {
				t.Pages[i] = to
			}
		}
	}
	return from
}

// Reserve gives a text pages until it has n. They must be available.
func (p *Pool) Reserve(t *Text, n int) {
	for len(t.Pages) < n {
		if len(p.free) == 0 {
			p.evict()
		}
		at := p.takeFree()
		p.pages[at], t.Pages = page{holders: 1}, append(t.Pages, at)
	}
}

// Adopt fills as much more of a text as there are listed pages for. The ids are its tokens.
func (p *Pool) Adopt(t *Text, ids []int32) {
	for i := t.Filled / Size; i < len(ids)/Size; i++ {
		k, ok := p.keyOf(t, i, ids)
		if !ok || !p.takeListed(t, i, k) {
			return
		}
		t.Filled = (i + 1) * Size
	}
}

// Fill notes that a text's pages now have all of ids. If share is set, it lists those that have become full.
func (p *Pool) Fill(t *Text, ids []int32, share bool) {
	for i := t.Filled / Size; share && i < len(ids)/Size; i++ {
		if k, ok := p.keyOf(t, i, ids); ok && !p.takeListed(t, i, k) {
			if p.listed == nil {
				p.listed = make(map[key]int32)
			}
			p.serial++
			own := &p.pages[t.Pages[i]]
			own.key, own.serial, p.listed[k] = k, p.serial, t.Pages[i]
		}
	}
	t.Filled = len(ids)
}

// Truncate forgets all but a text's first n tokens, and frees the pages that no other has used.
// If the cut is within a page that another has, the text gives up all of that page.
func (p *Pool) Truncate(t *Text, n int) {
	t.Filled = min(t.Filled, n)
	for i := len(t.Pages) - 1; i >= t.Filled/Size; i-- {
		at := t.Pages[i]
		if p.pages[at].shared {
			t.Filled = min(t.Filled, i*Size)
		} else {
			p.unlist(at)
		}
		if t.Filled <= i*Size {
			p.release(at)
			t.Pages = t.Pages[:i]
		}
	}
}

// Release takes all of a text's pages, and keeps the listed ones for reuse.
func (p *Pool) Release(t *Text) {
	for i := len(t.Pages) - 1; i >= 0; i-- { // a page is of no use without those before it, so they are kept longer
		p.release(t.Pages[i])
	}
	*t = Text{}
}

// keyOf returns the key of a text's ith page. It has none if the page before is not listed.
func (p *Pool) keyOf(t *Text, i int, ids []int32) (k key, ok bool) {
	k.ids = [Size]int32(ids[i*Size:])
	if i > 0 {
		k.before = p.pages[t.Pages[i-1]].serial
	}
	return k, i == 0 || k.before != 0
}

// takeListed makes the page with a key a text's ith, if there is one.
func (p *Pool) takeListed(t *Text, i int, k key) bool {
	at, ok := p.listed[k]
	if !ok {
		return false
	}
	found := &p.pages[at]
	if found.holders == 0 {
		p.cached.Remove(found.cached)
	}
	found.holders++
	found.shared = true
	if i == len(t.Pages) {
		t.Pages = append(t.Pages, at)
	} else {
		p.release(t.Pages[i])
		t.Pages[i] = at
	}
	return true
}

func (p *Pool) release(at int32) {
	page := &p.pages[at]
	switch page.holders--; {
	case page.holders > 0:
	case page.serial != 0:
		page.cached = p.cached.PushBack(at)
	default:
		p.free = append(p.free, at)
	}
}

func (p *Pool) takeFree() int32 {
	at := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return at
}

// evict frees the cached page that was used least recently.
func (p *Pool) evict() {
	oldest := p.cached.Remove(p.cached.Front()).(int32)
	p.unlist(oldest)
	p.free = append(p.free, oldest)
}

func (p *Pool) unlist(at int32) {
	if page := &p.pages[at]; page.serial != 0 {
		delete(p.listed, page.key)
		page.serial = 0
	}
}
