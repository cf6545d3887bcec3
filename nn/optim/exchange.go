package optim

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// bucketElements is how many floats are worth a collective of their own: 4 MiB.
const bucketElements = 1 << 20

// exchange is what the ranks send each other in one step.
type exchange struct {
	*Optimizer
	scope *tensor.Scope

	share *tensor.Tensor // this rank's part in the mean
	total *tensor.Tensor // the sum of the ranks' weights; nil if they have none
	idle  *tensor.Tensor // a bool: this rank's weight is 0; likewise

	// sums has, for each parameter that is whole, the ranks' mean gradient. Under Accumulate it has
	// the sum of those since the last update, or zeros unless this step completes it.
	sums []*tensor.Tensor

	sent []int // the parameters, in the order that they went in
}

func (o *Optimizer) newExchange(s *tensor.Scope, weight *tensor.Tensor) *exchange {
	for i, sum := range o.Sums {
		require(isSharded(sum) == isSharded(o.Params[i]), "Step", "a later optimizer has sharded the parameters; give this one the option Sharded too")
	}
	x := &exchange{Optimizer: o, scope: s, share: tensor.Full(tensor.Float32, 1/float64(o.settings.ranks))}
	if weight != nil {
		weight = weight.StopGrad()
		x.total, x.idle = x.collective(ir.AllReduce, weight, nil), isZero(weight)
		x.share = tensor.Where(isZero(x.total), x.share, weight.Div(x.total))
	}
	return x
}

func (x *exchange) collective(kind ir.CollectiveKind, t, when *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)((*trace.Scope)(x.scope).Collective("Step", kind, 0, (*trace.Tensor)(t), (*trace.Tensor)(when)))
}

// minimize takes a step, and sends each gradient as it is made.
func (x *exchange) minimize(op string, loss *tensor.Tensor) {
	if loss.DType().IsFloat() {
		loss = loss.Cast(tensor.Float32).Mul(x.share)
	}
	made := func(raw []*trace.Tensor) {
		grads := make([]*tensor.Tensor, len(raw))
		for i, g := range raw {
			if grads[i] = (*tensor.Tensor)(g); g != nil && !isSharded(x.Params[i]) {
				grads[i] = x.unlessIdle(grads[i])
				raw[i] = (*trace.Tensor)(grads[i])
			}
		}
		x.send(grads)
	}
	var grads []*tensor.Tensor
	(*trace.Scope)(x.scope).Body().Reducing(trace.Reduction{Idle: (*trace.Tensor)(x.idle), Made: made}, func() {
		grads = x.gradients(op, x.scope, loss)
	})
	x.finish(grads)
}

// step takes a step by this rank's own whole gradients, in float32.
func (x *exchange) step(grads []*tensor.Tensor) {
	for _, i := range x.order() {
		if grads[i] == nil {
			continue
		}
		require(!madeOf(grads[i], (*trace.Scope)(x.scope).Body().IsOwnClipping), "Step",
			"ClipNorm saw only this rank's gradients; use the option Clip, or AllReduce the gradients before clipping them")
		if grads[i] = x.unlessIdle(grads[i].Mul(x.share)); isSharded(x.Params[i]) {
			flat, ranks := (*trace.Tensor)(grads[i].Reshape(-1)), x.settings.ranks
			o := trace.Begin("Step", flat)
			padded := o.End(o.In[0].Pad(0, 0, (ranks-grads[i].Len()%ranks)%ranks))
			grads[i] = x.collective(ir.ReduceScatter, (*tensor.Tensor)(padded), nil)
		}
	}
	x.send(grads)
	x.finish(grads)
}

func (x *exchange) unlessIdle(t *tensor.Tensor) *tensor.Tensor {
	if x.idle == nil {
		return t
	}
	return t.MaskedFill(x.idle, 0)
}

// order returns the parameters' indices, from the last that the function began to use to the
// first. Their gradients are complete in that order, whatever size a rank's batch has.
func (x *exchange) order() []int {
	order, firstUse := make([]int, len(x.Params)), make([]int, len(x.Params))
	for i, p := range x.Params {
		order[i] = i
		if values := (*trace.Scope)(x.scope).ValuesOf((*exec.Variable)(p)); values != nil {
			firstUse[i] = values[0].ID
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(firstUse[j], firstUse[i]) })
	return order
}

// send sums the gradients of the parameters that are whole.
func (x *exchange) send(grads []*tensor.Tensor) {
	var terms []*tensor.Tensor
	var whole []int
	for _, i := range x.order() {
		g := grads[i]
		if g != nil {
			x.sent = append(x.sent, i)
		}
		switch {
		case isSharded(x.Params[i]) || g == nil && x.Sums == nil:
			continue
		case g == nil:
			g = x.Sums[i].Get(x.scope)
		case x.Sums == nil:
			g = g.Cast(tensor.Float32)
		default:
			g = x.Sums[i].Get(x.scope).Add(g.Cast(tensor.Float32).Mul(cmp.Or(x.total, tensor.Ones())))
		}
		terms, whole = append(terms, g), append(whole, i)
	}
	var completes *tensor.Tensor // it ignores an overflow, which is not known in time
	if x.Sums != nil {
		calls := x.Calls.Get(x.scope)
		completes = calls.GreaterEqual(tensor.FullLike(calls, float64(x.settings.accumulate-1)))
	}
	x.sums = make([]*tensor.Tensor, len(grads))
	for j, sum := range x.inBuckets(terms, completes) {
		x.sums[whole[j]] = sum
	}
}

// inBuckets returns the sum over the ranks of each term. Small ones travel together.
func (x *exchange) inBuckets(terms []*tensor.Tensor, when *tensor.Tensor) (sums []*tensor.Tensor) {
	for len(terms) > 0 {
		var flat []*tensor.Tensor
		for size := 0; len(flat) < len(terms) && size < bucketElements; {
			next := terms[len(flat)]
			if flat != nil && next.Len() >= bucketElements { // alone, it needs no copy
				break
			}
			flat, size = append(flat, next.Reshape(next.Len())), size+next.Len()
		}
		bucket, start := x.collective(ir.AllReduce, tensor.Concat(0, flat...), when), 0
		for _, t := range terms[:len(flat)] {
			sums, start = append(sums, bucket.Slice(0, start, start+t.Len()).Reshape(t.Shape()...)), start+t.Len()
		}
		terms = terms[len(flat):]
	}
	return sums
}

// finish updates by gradients that have been sent. Those of sharded parameters are shards.
func (x *exchange) finish(grads []*tensor.Tensor) {
	x.averageBuffers()
	x.Steps.Set(x.scope, x.Steps.Get(x.scope).Add(x.disagreements()))
	for i, g := range grads {
		switch p := x.Params[i]; {
		case g == nil:
		case isSharded(p):
			grads[i] = (*tensor.Tensor)((*trace.Scope)(x.scope).Whole((*trace.Tensor)(g.Cast(tensor.Float32)), p.Shape()))
		case x.Sums == nil:
			grads[i] = x.sums[i]
		default:
			grads[i] = g.Cast(tensor.Float32)
		}
	}
	u := update{Optimizer: x.Optimizer, scope: x.scope, grads: grads, exchange: x}
	u.run(x.total)
}

// disagreements returns 0, and fails the call if the ranks have sent gradients of different
// parameters, in buckets that may still have had the same sizes, or have different rates.
func (x *exchange) disagreements() *tensor.Tensor {
	h := fnv.New32a()
	fmt.Fprint(h, x.sent)
	own := tensor.Concat(0, tensor.From([]int32{int32(h.Sum32() >> 1)}), x.LearningRate.Get(x.scope).Bitcast(tensor.Int32).Reshape(1)).Reshape(1, 2)
	others := x.collective(ir.AllGather, own, nil).NotEqual(own).Cast(tensor.Int32).Sum(0)
	none := func(i int, what string) *tensor.Tensor {
		o := trace.Begin("Step", (*trace.Tensor)(others.Select(0, i)))
		return (*tensor.Tensor)(o.End(o.Index(o.In[0], what, 1)))
	}
	return none(0, "count of ranks that used other parameters, or in another order,").Add(none(1, "count of ranks that have another learning rate"))
}

// averageBuffers makes equal again the model's other variables that the function has Set.
func (x *exchange) averageBuffers() {
	var averaged []*tensor.Variable
	var terms []*tensor.Tensor
	for _, v := range x.Buffers {
		switch {
		case len((*trace.Scope)(x.scope).ValuesOf((*exec.Variable)(v))) < 2:
		case v.DType().IsFloat():
			value := v.Get(x.scope).Cast(tensor.Float32)
			averaged, terms = append(averaged, v), append(terms, value.Mul(x.share).MaskedFill(isZero(x.share), 0))
		default:
			v.Set(x.scope, x.collective(ir.BroadcastFrom, v.Get(x.scope), nil))
		}
	}
	for i, mean := range x.inBuckets(terms, nil) {
		averaged[i].Set(x.scope, mean.Cast(averaged[i].DType()))
	}
}

// squares returns the sum of the squares of gradients that all ranks agree on, and gathers none.
func (x *exchange) squares(grads []*tensor.Tensor) *tensor.Tensor {
	var whole, shards []*tensor.Tensor
	for i, g := range grads {
		if g != nil && isSharded(x.Params[i]) {
			shards = append(shards, (*tensor.Tensor)((*trace.Scope)(x.scope).Shard((*trace.Tensor)(g))))
		} else {
			whole = append(whole, g)
		}
	}
	if shards == nil {
		return sumOfSquares(whole)
	}
	return x.collective(ir.AllReduce, sumOfSquares(shards), nil).Add(sumOfSquares(whole))
}
