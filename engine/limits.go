package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/tree"
)

// maxWarming is how many signatures may be in their warm-up at once. Past it,
// they all start again.
const maxWarming = 4096

// limits is the state of a function that Reset clears.
type limits struct {
	compiled int             // plans that count against the compile limit
	families map[string]int  // the signatures admitted, but for their dynamic axes: how often
	warming  map[string]int  // eager calls so far, by key
	earlier  [][]tree.Field  // the signatures admitted lately, the newest last
	paid     map[string]bool // the keys of plans that went for lack of memory, and come back free
	warned   bool
}

// verdict is what becomes of a signature that has no plan.
type verdict struct {
	compile bool
	counted bool // against the limits
	family  string
	fields  []tree.Field
	cause   string
	warning []any // attributes to log, if this is the first fallback
}

// admit decides whether to compile for a request. The function is locked.
func (f *function) admit(r request) (verdict, error) {
	v := verdict{fields: describeInput(r)}
	family, err := f.family(v.fields)
	if err != nil {
		return v, err
	}
	v.family = summary(family)
	known := f.families[v.family] > 0
	if f.options.strict && !r.prepare && !known && len(f.families) > 0 {
		return v, f.errorf("it is strict, and %s; Reset it, or Prepare that signature too", differences(nearest(f.earlierFamilies(), family), family))
	}
	paid := f.paid[string(r.key)]
	if !r.prepare && !paid && f.warmingUp(string(r.key)) {
		return v, nil
	}

	if v.counted = !paid && !f.collective && (!known || len(f.options.dynamic) == 0); v.counted {
		if limit, spent := f.spend(); spent != "" {
			return f.fallBack(r, v.fields, limit, spent)
		}
	}
	v.cause = f.cause(v.fields)
	if f.families == nil {
		f.families = make(map[string]int)
	}
	f.families[v.family]++
	v.compile = true
	f.remember(v.fields)
	return v, nil
}

func (f *function) warmingUp(key string) bool {
	if f.warming[key] >= f.options.warmUp {
		delete(f.warming, key)
		return false
	}
	if f.warming == nil || len(f.warming) >= maxWarming {
		f.warming = make(map[string]int)
	}
	f.warming[key]++
	return true
}

// spend takes one compile from the limits, or returns the limit that has none left.
func (f *function) spend() (limit int, option string) {
	if f.compiled >= f.options.compileLimit {
		return f.options.compileLimit, "CompileLimit"
	}
	if total := f.engine.options.compileLimit; f.engine.compiled.Add(1) > int64(total) {
		f.engine.compiled.Add(-1)
		return total, "TotalCompileLimit"
	}
	f.compiled++
	return 0, ""
}

// credit lets a signature be compiled again, whatever is left of the limits. With
// a dynamic axis that is so already, and there may be no end of signatures.
func (f *function) credit(key string) {
	if len(f.options.dynamic) > 0 {
		return
	}
	if f.paid == nil {
		f.paid = make(map[string]bool)
	}
	f.paid[key] = true
}

// refund undoes the admission of a signature that failed to compile.
func (f *function) refund(v verdict) {
	if f.families[v.family] == 0 {
		return // there has been a Reset
	}
	f.forget(v.fields)
	if f.families[v.family]--; f.families[v.family] == 0 {
		delete(f.families, v.family)
	}
	if v.counted && f.compiled > 0 {
		f.compiled--
		f.engine.compiled.Add(-1)
	}
}

func (f *function) fallBack(r request, fields []tree.Field, limit int, option string) (verdict, error) {
	if r.prepare {
		return verdict{}, f.errorf("it cannot be prepared, since its %s of %d is spent", option, limit)
	}
	f.counters.Add(exec.EagerFallbacks)
	observer := f.engine.rt.Observer
	if f.warned && observer == nil {
		return verdict{}, nil
	}
	changed := f.cause(fields)
	observer.Mark(event.Fallback, f.options.name, fmt.Sprintf("%s of %d is spent, and %s", option, limit, changed))
	if f.warned {
		return verdict{}, nil
	}
	f.warned = true
	return verdict{warning: []any{
		"function", f.options.name, "limit", limit, "changed", changed,
		"fix", fmt.Sprintf("for a length that varies, use DynamicAxis or PadToBucket; pass a number that varies as a tensor; or raise %s", option),
	}}, nil
}

func (f *function) warn(ctx context.Context, attributes []any) {
	if attributes != nil {
		logger := cmp.Or(f.engine.options.logger, slog.Default())
		logger.WarnContext(ctx, "reprise: the compile limit is spent, so new signatures run eagerly", attributes...)
	}
}
