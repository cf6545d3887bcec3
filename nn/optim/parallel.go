package optim

import (
	"runtime/debug"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// World is the processes of a job. It is what dist.Join returns.
type World interface {
	Rank() int
	Size() int
}

// DataParallel trains one model on all ranks of a world, each with its own data. In a
// world of one it changes nothing. Every rank must make the optimizer, and take each step.
//
// The model's variables start as rank 0's, and stay equal: in bits, if the ranks' devices are alike.
// A step fails unless all have the same [Optimizer.Rate]. It follows the mean of
// the ranks' gradients, which [Optimizer.MinimizeWeighted] weighs by what each rank counted. A
// variable of the model that is not trained but is Set before the step, as a batch norm's
// statistics are, gets the same mean, or rank 0's value unless it is floats. So keep what
// belongs to one rank outside the model.
//
// Gradients are sent while the backward pass goes on, and under [Accumulate] only in the step
// that updates. [Clip] acts on their mean, whereas Scope.Grad gives this rank's own.
func DataParallel(world World, model any) Option {
	return func(c *config) {
		job := ranks.Current()
		c.require(world != nil && (world.Size() == 1 || job != nil && job.Size == world.Size()), "the world must be the one that dist.Join returns")
		found, err := tree.Variables(model)
		trace.Must(c.name, err)
		c.require(len(found) > 0, "the %T has no variables; give the option the model that is trained", model)
		c.ranks, c.model = world.Size(), nil
		for _, v := range found {
			c.model = append(c.model, v.Variable)
		}
	}
}

// Sharded is [DataParallel], with the model's weights, frozen ones too, their gradients and the
// optimizer's state split among the ranks. Small variables, such as biases, stay whole.
//
// The model's code is the same. Get gathers a variable when it is needed, and again for the
// gradient, so every rank must call each function that uses the model, and each Load of such a variable.
// [Optimizer.Minimize] splits each gradient as it is made, even in a step that only
// accumulates; those of Scope.Grad are whole until [Optimizer.Step].
//
// A [Rule] works on shards as far as its ops are elementwise. What it needs whole, as for a
// norm, is gathered.
func Sharded(world World, model any) Option {
	return func(c *config) {
		DataParallel(world, model)(c)
		c.sharded = true
	}
}

func spreadOf(v *tensor.Variable) exec.Spread { return (*exec.Variable)(v).Spread() }

func isShared(v *tensor.Variable) bool { return spreadOf(v) != exec.Local }

func isSharded(v *tensor.Variable) bool { return spreadOf(v) == exec.Sharded }

// worthSharding reports whether v saves enough memory to pay for its collectives.
func worthSharding(v *tensor.Variable) bool {
	const leastMatrix, leastVector = 1 << 10, 1 << 16
	shape := ir.Shape(v.Shape())
	return shape.Len() >= leastVector || shape.Len() >= leastMatrix && len(shape) > 1
}

// spreadModel makes the model equal on all ranks, shards it if that was asked for, and returns its buffers.
func (c *config) spreadModel(params []*tensor.Variable) (buffers []*tensor.Variable) {
	var all []*exec.Variable
	seen := make(map[*tensor.Variable]bool)
	for _, v := range slices.Concat(params, c.model) {
		if seen[v] {
			continue
		}
		if seen[v], all = true, append(all, (*exec.Variable)(v)); !v.Trainable() {
			buffers = append(buffers, v)
		}
	}
	trace.Must(c.name, trace.OutsideTrace(c.name, "an optimizer that is made before the function"))
	trace.Must(c.name, exec.Replicate(ranks.Current(), all))
	if !c.sharded {
		return buffers
	}
	for _, v := range all {
		if worthSharding((*tensor.Variable)(v)) {
			trace.Must(c.name, v.SpreadAs(exec.Sharded))
		}
	}
	debug.FreeOSMemory() // training makes so little garbage that the whole weights would stay for good
	return buffers
}

// spreadLike spreads v as a parameter of its shape is, and returns it.
func spreadLike(op string, v, param *tensor.Variable) *tensor.Variable {
	trace.Must(op, (*exec.Variable)(v).SpreadAs(spreadOf(param)))
	return v
}

// spreadState makes the state that is whole equal on all ranks, whatever a rule began it with.
func (o *Optimizer) spreadState(op string) {
	var all []*exec.Variable
	for _, v := range slices.Concat(slices.Concat(o.State...), []*tensor.Variable{o.LearningRate, o.Steps}) {
		all = append(all, (*exec.Variable)(v))
	}
	trace.Must(op, exec.Replicate(ranks.Current(), all))
	for i, sum := range o.Sums {
		spread := exec.Summed
		if isSharded(o.Params[i]) {
			spread = exec.Sharded
		}
		trace.Must(op, (*exec.Variable)(sum).SpreadAs(spread))
	}
}

// peek is Get, but gathers a sharded variable only for ops that are not elementwise.
func peek(s *tensor.Scope, v *tensor.Variable) *tensor.Tensor {
	if !isSharded(v) {
		return v.Get(s)
	}
	return (*tensor.Tensor)((*trace.Scope)(s).Peek((*exec.Variable)(v)))
}
