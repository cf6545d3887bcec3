package exec

import (
	"cmp"
	"context"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// NaNError is from a run that would have let a NaN out, and says where that came from.
type NaNError struct {
	Site *ir.Site // of the op that made it or, if none did, that first used it

	// If no op made it, one of these says what it came in with.
	Input    int // counted from 1
	Variable *Variable
	Constant bool
}

func (*NaNError) Error() string { return "the call made a NaN" }

// LoadWatched is Load, for a plan whose runs fail if they would let a NaN out.
func (r *Runtime) LoadWatched(ctx context.Context, g *ir.Graph, opts plan.Options, name string, counters *Counters) (*Executable, error) {
	var job *ranks.Job
	if opts.Commit {
		job = ranks.Current()
	}
	e, err := r.Load(ctx, WatchForNaN(g, job), opts, name, counters)
	if err == nil {
		e.watched = g
	}
	return e, err
}

// watchSite explains the kernels that watching adds.
var watchSite = &ir.Site{Op: "FindNaN"}

// WatchForNaN returns g with one more result, a Bool that says whether it lets
// a NaN out. If it does, it writes nothing. If job is not nil, that holds of all its ranks together.
func WatchForNaN(g *ir.Graph, job *ranks.Job) *ir.Graph {
	since := ir.NextID()
	found := ir.NewConst(ir.Int32, nil, 0)
	for _, o := range outlets(g) {
		found = ir.Apply(ir.Max, found, o.highest(isNaN(o.value).Cast(ir.Int32)))
	}
	if job != nil {
		found = found.Collective(ir.Exchange{Kind: ir.AllReduce, Ranks: job.Size}, nil)
	}
	found = found.Cast(ir.Bool)
	watched := &ir.Graph{Params: g.Params, Results: append(slices.Clip(g.Results), found)}
	for _, w := range g.Writes {
		w.Value = ir.Apply(ir.Where, found.Broadcast(w.Value.Shape), g.Params[w.Param], w.Value)
		watched.Writes = append(watched.Writes, w)
	}
	for _, n := range watched.Roots() {
		ir.Stamp(n, since, watchSite)
	}
	return watched
}

// outlet is a value through which a NaN can leave a call.
type outlet struct {
	value *ir.Node
	old   *ir.Node // what it replaces, or nil; a NaN that was already there is no news
}

// outlets returns g's results, and what it writes. Of a variable that is updated
// in part, as a KV cache is, the parts that were written count, even where the
// old elements were NaN too.
func outlets(g *ir.Graph) []outlet {
	var all []outlet
	for _, n := range g.Results {
		all = append(all, outlet{value: n})
	}
	for _, w := range g.Writes {
		n, old := w.Value, g.Params[w.Param]
		var updates []*ir.Node
		for ; n.Op == ir.UpdateSlice || n.Op == ir.Stop; n = n.In[0] {
			if n.Op == ir.UpdateSlice {
				updates = append(updates, n)
			}
		}
		if n == old && len(updates) <= 1 { // nothing is overwritten, so the rest need not be read
			for _, u := range updates {
				all = append(all, outlet{value: u.In[2]})
			}
			continue
		}
		for _, u := range updates {
			old = old.UpdateSlice(u.Axis(), u.In[1], u.In[2].Like(0))
		}
		all = append(all, outlet{w.Value, old})
	}
	return slices.DeleteFunc(all, func(o outlet) bool { return !mayBeNaN(o.value) })
}

// highest returns the largest of some Int32 marks on the outlet's elements.
func (o outlet) highest(marks *ir.Node) *ir.Node {
	if o.old != nil {
		marks = ir.Apply(ir.Where, isNaN(o.old), marks.Like(0), marks)
	}
	return highest(marks)
}

func highest(n *ir.Node) *ir.Node { return n.Reshape(n.Len()).Reduce(ir.ReduceMax, 0).Reshape() }

func mayBeNaN(n *ir.Node) bool { return n.DType.IsFloat() && n.Len() > 0 }

func isNaN(n *ir.Node) *ir.Node { return ir.Apply(ir.Not, ir.Apply(ir.Equal, n, n)) }

// Vet takes the results of WatchForNaN(g), and returns g's own or the error for
// its NaN.
func (r *Runtime) Vet(ctx context.Context, results []*Blob, g *ir.Graph, operands []Operand) ([]*Blob, error) {
	own, flag := results[:len(results)-1], results[len(results)-1]
	found, err := scalarOf(flag, ir.Bool)
	if err == nil && found == 0 {
		return own, nil
	}
	releaseAll(own)
	if err != nil {
		return nil, err
	}
	return nil, r.findNaN(ctx, g, operands)
}

// scalarOf reads a blob of one element, and releases it.
func scalarOf(b *Blob, dt ir.DType) (int, error) {
	defer b.Release()
	data, err := b.Bytes()
	if err != nil {
		return 0, err
	}
	return int(dt.At(data, 0)), nil
}

// findNaN computes g again, following its NaNs, and returns a *NaNError unless that
// fails. It finds no origin if another call has changed the variables meanwhile.
func (r *Runtime) findNaN(ctx context.Context, g *ir.Graph, operands []Operand) error {
	t := newTaint(g)
	exe, err := r.Load(ctx, t.graph, plan.Options{Unfused: true, Generic: true}, "search for a NaN", nil)
	if err != nil {
		return err
	}
	defer exe.Release()
	results, err := exe.Run(ctx, false, operands, nil)
	if err != nil {
		return err
	}
	mark, err := scalarOf(results[0], ir.Int32)
	if err != nil || mark == 0 {
		return cmp.Or[error](err, new(NaNError))
	}
	n := t.marked(mark)
	origin := &NaNError{Site: t.siteOf(n), Constant: n.Op == ir.Data}
	if i := slices.Index(t.graph.Params, n); i >= 0 {
		if origin.Variable = operands[i].Var; origin.Variable == nil {
			origin.Input = i + 1 // the inputs are first, and no other blob is of floats
		}
	}
	return origin
}
