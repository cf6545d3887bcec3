package exec

import (
	"maps"
	"slices"

	"github.com/reprise/reprise/backend"
)

// maxCaptures is how many sets of variables one plan keeps a recording for.
const maxCaptures = 1024

// captures is one plan's recordings, by the variables that each is bound to.
// It does not keep those alive.
type captures struct {
	byKey   map[string]*capture
	clock   int64
	pruneAt int // the number of recordings at which to look for useless ones
}

type capture struct {
	recording backend.Recording
	homes     []*memory
	used      int64
}

func (c *captures) find(key []byte) backend.Recording {
	found := c.byKey[string(key)]
	if found == nil {
		return nil
	}
	c.clock++
	found.used = c.clock
	return found.recording
}

func (c *captures) add(r *Runtime, key string, recording backend.Recording, homes []*memory) {
	if c.byKey == nil {
		c.byKey = make(map[string]*capture)
	}
	if len(c.byKey) >= c.pruneAt {
		c.prune(r)
	}
	c.clock++
	c.byKey[key] = &capture{recording, homes, c.clock}
}

// prune drops the recordings of variables that are gone, and if there are
// still too many, those that were not used lately.
func (c *captures) prune(r *Runtime) {
	full := len(c.byKey) >= maxCaptures
	c.drop(func(old *capture) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return full && c.clock-old.used >= maxCaptures/2 || slices.ContainsFunc(old.homes, func(m *memory) bool {
			_, held := r.blobs[m]
			return !held
		})
	})
	c.pruneAt = min(2*len(c.byKey)+16, maxCaptures)
}

func (c *captures) clear() { c.drop(func(*capture) bool { return true }) }

func (c *captures) drop(useless func(*capture) bool) {
	maps.DeleteFunc(c.byKey, func(_ string, old *capture) bool {
		if !useless(old) {
			return false
		}
		old.recording.Release()
		return true
	})
}
