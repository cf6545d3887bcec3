package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// MaxIterations is the most times that one run of a loop goes round.
const MaxIterations = 1 << 20

// shortLoop is the most iterations that are unrolled into the compiled function around them.
const shortLoop = 32

// The count and the condition are not Host inputs, or each count would have a plan.
func init() {
	register(
		Row{Name: "Loop", Since: 1, Inputs: Many, Outputs: Many, Attrs: Attrs{"body": Body}, Repeats: true, Check: checkLoop, Multi: runLoop},
		Row{
			Name: "SequenceMap", Since: 17, Inputs: Many, Outputs: Many, Attrs: Attrs{"body": Body}, Repeats: true,
			Check: func(n *Node) { checkBody(n, len(n.Inputs), len(n.Outputs)) }, Multi: sequenceMap,
		},
	)
}

// checkBody refuses n unless its body has so many inputs, and at least so many outputs.
func checkBody(n *Node, inputs, outputs int) {
	n.Require("body")
	if body := n.Graphs["body"]; body != nil && (len(body.Inputs) != inputs || len(body.Outputs) < outputs) {
		n.Refuse("the body must have %d inputs and %d outputs", inputs, outputs)
	}
}

// beginLoop is called when a loop is sure to go round so many times.
func beginLoop(c *Call, count int) {
	if count > MaxIterations {
		c.Failf("the loop would go round more than %d times", MaxIterations)
	}
	if count > shortLoop {
		c.Alone()
	}
}

// tensorFromBody returns output i of an iteration, which must be a tensor.
func tensorFromBody(c *Call, results []Value, i int) *tensor.Tensor {
	if results[i].Kind != Single {
		c.Failf("output %d of the body is not a tensor", i)
	}
	return results[i].Tensor
}

// stackIterations stacks what the iterations gave for an output of the node, which is another of the body.
// If there were none, only the file can say of what type and shape the result is.
func stackIterations(c *Call, items []*tensor.Tensor, axis, output, ofBody int) *tensor.Tensor {
	if len(items) > 0 {
		return joinItems(c, items, axis, true)
	}
	declared := c.Graphs["body"].OutputTypes[ofBody]
	if declared.Elem == model.Undefined {
		declared.Elem = c.Facts.Types[c.Outputs[output]].Elem
	}
	if declared.Elem == model.Undefined {
		c.Failf("the loop did not go round, and the file does not give the type of output %d of its body", ofBody)
	}
	shape := convertEach(declared.Shape, func(d model.Dim) int { return clampInt(max(d.Size, 0)) })
	return tensor.Full(must(c.Facts.DType(declared.Elem)), 0, slices.Insert(shape, c.Axis(axis, len(shape)+1), 0)...)
}

func checkLoop(n *Node) {
	checkBody(n, max(len(n.Inputs), 2), 1+max(len(n.Inputs)-2, len(n.Outputs)))
}

// loopScalar returns a number for an input of a body, which may declare that it is a vector of one.
func loopScalar[T tensor.Element](c *Call, input int, v T) Value {
	if len(c.Facts.Types[c.Graphs["body"].Inputs[input]].Shape) == 1 {
		return Of(tensor.From([]T{v}))
	}
	return Of(tensor.Scalar(v))
}

// runLoop runs Loop. As in onnxruntime, the body can end it even if the node has no condition.
func runLoop(c *Call) []Value {
	body, count := c.Graphs["body"], math.MaxInt
	going := !c.HasInput(1) || c.HostInt(1) != 0
	if c.HasInput(0) {
		count = c.HostInt(0)
	}
	if going && count <= MaxIterations { // a loop with only a condition often has a huge count
		beginLoop(c, count)
	}
	steady := body.Outputs[0] == body.Inputs[1] || c.Facts.Initializers[body.Outputs[0]] != nil // the condition cannot change twice
	carried, yes := c.Args[min(len(c.Args), 2):], loopScalar(c, 1, true)
	stacks := make([][]*tensor.Tensor, len(c.Outputs))
	for i := 0; going && i < count; i++ {
		if beginLoop(c, i+1); steady && i == 1 {
			beginLoop(c, count)
		}
		results := c.RunGraph(body, append([]Value{loopScalar(c, 0, int64(i)), yes}, carried...)...)
		carried = results[1 : 1+len(carried)]
		for k := len(carried); k < len(stacks); k++ {
			if c.Wants(k) {
				stacks[k] = append(stacks[k], tensorFromBody(c, results, 1+k))
			}
		}
		if i+1 < count && (!steady || i == 0) {
			condition := tensorFromBody(c, results, 0)
			if condition.Len() != 1 {
				c.Failf("the body's condition has the shape %v; it must have one element", condition.Shape())
			}
			going = c.Read(condition).Int64s()[0] != 0
		}
	}
	outputs := slices.Clone(carried)
	for k := len(carried); k < len(stacks); k++ {
		if outputs = append(outputs, Value{}); c.Wants(k) {
			outputs[k] = Of(stackIterations(c, stacks[k], 0, k, 1+k))
		}
	}
	return outputs
}

func sequenceMap(c *Call) []Value {
	count := len(c.Items(0))
	beginLoop(c, count)
	for k, arg := range c.Args {
		if arg.Kind == Sequence && len(arg.Items) != count {
			c.Failf("input %d has %d tensors, but the first has %d", k, len(arg.Items), count)
		}
	}
	lists := make([][]*tensor.Tensor, len(c.Outputs))
	for i := range count {
		results := c.RunGraph(c.Graphs["body"], convertEach(c.Args, func(arg Value) Value {
			if arg.Kind == Sequence {
				return Of(arg.Items[i])
			}
			return arg
		})...)
		for k := range lists {
			lists[k] = append(lists[k], tensorFromBody(c, results, k))
		}
	}
	return convertEach(lists, func(items []*tensor.Tensor) Value { return SequenceOf(items...) })
}
