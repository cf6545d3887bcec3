package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// sitesOf returns the user's ops that the kernel for a node computes, back to
// the stored nodes, in program order. Views and constants are no work, so they
// count only if there is nothing else.
func (p *planner) sitesOf(root *ir.Node) []*ir.Site {
	if p.opts.Unfused {
		return nil // an eager plan serves the same ops on any line
	}
	var sites []*ir.Site
	inlined := func(n *ir.Node) bool { return n == root || !p.stored[n.ID] }
	for _, n := range ir.Reach([]*ir.Node{root}, func(n *ir.Node) []*ir.Node {
		if inlined(n) {
			return n.In
		}
		return nil
	}) {
		works := len(n.In) > 0 && !n.IsView() || n == root && sites == nil
		if inlined(n) && works && n.Site != nil {
			sites = withSite(sites, n.Site)
		}
	}
	return sites
}

// joinedSites returns the ops of two tasks that become one.
func joinedSites(first, second *task) []*ir.Site {
	sites := slices.Clip(first.sites)
	for _, site := range second.sites {
		sites = withSite(sites, site)
	}
	return sites
}

// notedAtPeak is how many temporaries a plan describes.
const notedAtPeak = 10

// atPeak returns the most bytes that are in use at one step, and the largest
// temporaries at the first such step. Scratch memory has no site.
func atPeak(blocks []*block, sites map[*block]*ir.Site, steps int) (int, []plan.Temporary) {
	live := make([]int, steps+1)
	for _, b := range blocks {
		live[b.first] += b.Bytes
		live[b.last+1] -= b.Bytes
	}
	for i := range steps {
		live[i+1] += live[i]
	}
	peak := slices.Index(live, slices.Max(live))
	var noted []plan.Temporary
	for _, b := range blocks {
		if b.first <= peak && peak <= b.last {
			noted = append(noted, plan.Temporary{Bytes: b.Bytes, First: b.first, Last: b.last, Site: sites[b]})
		}
	}
	slices.SortStableFunc(noted, func(a, b plan.Temporary) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return live[peak], slices.Clone(noted[:min(len(noted), notedAtPeak)])
}

// withSite adds a site to a list, unless that has an equal one.
func withSite(sites []*ir.Site, site *ir.Site) []*ir.Site {
	if slices.ContainsFunc(sites, func(s *ir.Site) bool { return s == site || *s == *site }) {
		return sites
	}
	return append(sites, site)
}
