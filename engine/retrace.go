package engine

import (
	"cmp"
	"context"

	"github.com/reprise/reprise/internal/event"
)

// retracing says at which calls a signature is traced again, to find out whether
// the function depends on Go values that have changed.
type retracing uint8

const (
	sometimes retracing = iota // at each power of two up to retracePeriod, and then at its multiples
	never
	always
)

const retracePeriod = 256

// count notes a request that p serves, and returns which call of its signature
// that is. It is 0 for a Prepare.
func (p *cachedPlan) count(r request) int64 {
	if r.prepare {
		return 0
	}
	return p.calls.Add(1)
}

// due reports whether a request that p would serve is to be traced again. Once
// a trace has differed every call is, so that none gets the stale value.
func (f *function) due(r request, p *cachedPlan) bool {
	if f.options.retrace != sometimes {
		return f.options.retrace == always
	}
	n := p.count(r)
	return p.varies.Load() || n > 1 && (n&(n-1) == 0 || n%retracePeriod == 0)
}

// retraced returns p, unless a new trace shows that it is out of date.
func (f *function) retraced(ctx context.Context, r request, p *cachedPlan) (good *cachedPlan, err error) {
	if !f.due(r, p) {
		return p, nil
	}
	defer func() {
		if good == nil {
			p.varies.Store(true)
			p.trace.Release()
		}
	}()
	observer := f.engine.rt.Observer
	defer observer.Since(observer.Now(), event.Retrace, f.options.name, "")
	if err := f.changed(ctx, r, p, false); err != nil {
		// Finding each op's line is half of a trace's cost, so it waits until there is one to name.
		return nil, cmp.Or(f.changed(ctx, r, p, true), err)
	}
	return p, nil
}

// changed traces a request again, and says how that differs from p, if it does.
func (f *function) changed(ctx context.Context, r request, p *cachedPlan, lines bool) error {
	again, err := f.record(ctx, r, lines)
	if err != nil {
		return err
	}
	if err := p.trace.Differs(again.trace); err != nil {
		return err
	}
	if change := differences(describe(p.template), describe(again.template)); change != "" {
		return f.errorf("it no longer returns what was compiled: %s", change)
	}
	return nil
}
