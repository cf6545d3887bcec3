package exec

import (
	"container/list"
	"context"
	"sync"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// The bounds on the eager plans that a runtime keeps.
const (
	maxRecentPlans = 64
	maxRecentNodes = 1 << 15
)

// recentPlans keeps the plans of the last eager evaluations, since a loop
// records the same ops again and again, and planning costs more than running a
// small one. A plan is taken out while it is in use.
type recentPlans struct {
	mu    sync.Mutex
	byKey map[string]*list.Element
	order list.List // of *recentPlan, the newest first
	nodes int
}

type recentPlan struct {
	key   string
	nodes int
	exe   *Executable
}

// RunOnce runs g eagerly: a kernel for each op, and none compiled for its shape.
// Whatever is stored must be among its parameters. For commit, see plan.Options.
func (r *Runtime) RunOnce(ctx context.Context, name string, g *ir.Graph, commit bool, operands []Operand, before func() error) ([]*Blob, error) {
	key, nodes := g.Key()
	key = append(key, byte(ir.Flag(commit)))
	p := r.recent.take(key)
	if p == nil {
		exe, err := r.Load(ctx, g, plan.Options{Unfused: true, Generic: true, Commit: commit}, name, nil)
		if err != nil {
			return nil, err
		}
		p = &recentPlan{string(key), nodes, exe}
	}
	p.exe.name = name
	defer func() { releasePlans(r.recent.put(p)) }()
	return p.exe.Run(ctx, false, operands, before)
}

func (c *recentPlans) take(key []byte) *recentPlan {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element := c.byKey[string(key)]; element != nil {
		return c.remove(element)
	}
	return nil
}

// put adds a plan, and returns those that no longer fit.
func (c *recentPlans) put(p *recentPlan) []*recentPlan {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey[p.key] != nil {
		return []*recentPlan{p}
	}
	if c.byKey == nil {
		c.byKey = make(map[string]*list.Element)
	}
	c.byKey[p.key] = c.order.PushFront(p)
	c.nodes += p.nodes
	return c.shrink(maxRecentPlans)
}

// clear removes every plan, and returns them.
func (c *recentPlans) clear() []*recentPlan {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shrink(0)
}

func (c *recentPlans) shrink(plans int) (dropped []*recentPlan) {
	for c.order.Len() > plans || c.nodes > maxRecentNodes {
		dropped = append(dropped, c.remove(c.order.Back()))
	}
	return dropped
}

func (c *recentPlans) remove(element *list.Element) *recentPlan {
	p := c.order.Remove(element).(*recentPlan)
	delete(c.byKey, p.key)
	c.nodes -= p.nodes
	return p
}

func releasePlans(plans []*recentPlan) {
	for _, p := range plans {
		p.exe.Release()
	}
}
