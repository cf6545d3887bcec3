package ops

import (
	"maps"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// A recurrent layer is unrolled for at most shortLoop steps. A longer sequence goes through in chunks
// of that many, each a run of a subgraph that Check adds, so one small plan serves every length.
// The directions advance together, as a batch of matmuls; a reverse one is given its sequence flipped.

// The positions of the inputs.
const (
	rnnInput = iota
	rnnWeight
	rnnRecurrence
	rnnBias
	rnnLengths
	rnnHidden
	rnnCell
	rnnPeepholes
)

// cellKind is what tells RNN, GRU and LSTM apart.
type cellKind struct {
	gates, states int
	activations   []string // the defaults, for one direction

	// step returns the next state, given what the input adds to the gates. Each is [directions, batch, size].
	step func(l *recurrentLayer, given *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor
}

func init() {
	register(
		cellKind{1, 1, []string{"Tanh"}, (*recurrentLayer).plainStep}.row("RNN", rnnHidden+1, nil),
		cellKind{3, 1, []string{"Sigmoid", "Tanh"}, (*recurrentLayer).gruStep}.row("GRU", rnnHidden+1, Attrs{"linear_before_reset": Int}),
		cellKind{4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, (*recurrentLayer).lstmStep}.row("LSTM", rnnPeepholes+1, Attrs{"input_forget": Int}),
	)
}

func (k cellKind) row(name string, inputs int, more Attrs) Row {
	attrs := Attrs{
		"activations": Texts, "activation_alpha": Floats, "activation_beta": Floats,
		"clip": Float, "direction": Text, "hidden_size": Int, "layout": Int,
	}
	maps.Copy(attrs, more)
	return Row{Name: name, Since: 7, Inputs: inputs, Outputs: 1 + k.states, Attrs: attrs, Repeats: true, Check: k.check, Multi: k.run}
}

// reversals says of each of a layer's directions whether it goes backwards.
func reversals(n *Node) []bool {
	if direction := n.Text("direction", "forward"); direction != "bidirectional" {
		return []bool{direction == "reverse"}
	}
	return []bool{false, true}
}

func (k cellKind) check(n *Node) {
	n.OneOf("direction", "forward", "reverse", "bidirectional")
	if !(n.Float("clip", 1) > 0) {
		n.Refuse("clip %v is not supported; it must be positive", n.Float("clip", 1))
	}
	defaults := slices.Repeat(k.activations, len(reversals(n)))
	names := n.Texts("activations", defaults...)
	if len(names) != len(defaults) && (k.gates != 1 || len(names) != 2) { // RNN's default has two, whatever its direction
		n.Refuse("it has %d activations; it must have %d", len(names), len(defaults))
	}
	n.State = readActivations(n, names, n.Floats("activation_alpha"), n.Floats("activation_beta"))
	if n.refusals == nil && used(n.Outputs) > 0 {
		n.Graphs = map[string]*Graph{"chunk": k.chunkGraph(n)}
	}
}

// chunkGraph returns a graph that is unroll: from the input, the active steps and the state to
// the results and the next state. It captures the weights, so those stay variables.
func (k cellKind) chunkGraph(n *Node) *Graph {
	name := func(what string) string { return n.Outputs[used(n.Outputs)-1] + "#chunk/" + what }
	g := &Graph{
		Inputs:  []string{name("input"), name("active"), name("hidden"), name("cell")}[:2+k.states],
		Outputs: []string{name("results"), name("next hidden"), name("next cell")}[:1+k.states],
	}
	inner := *n
	inner.Inputs, inner.Outputs = make([]string, rnnPeepholes+1), slices.Clone(g.Outputs)
	copy(inner.Inputs, n.Inputs)
	inner.Inputs[rnnInput] = g.Inputs[0]
	copy(inner.Inputs[rnnLengths:], g.Inputs[1:])
	inner.Name, inner.Row = "chunk", &Row{Name: n.Op, Multi: func(c *Call) []Value {
		state := []*tensor.Tensor{c.In(rnnHidden), c.Optional(rnnCell)}[:k.states]
		return Tensors(k.unroll(c, c.In(rnnInput), c.In(rnnLengths), state)...)
	}}
	for _, input := range inner.Inputs {
		if input != "" && n.Facts.Initializers[input] == nil && !slices.Contains(slices.Concat(g.Inputs, g.Captures), input) {
			g.Captures = append(g.Captures, input)
		}
	}
	g.Nodes = []*Node{&inner}
	return g
}

func (k cellKind) run(c *Call) []Value {
	// swap goes between the op's layout and the one that has the batch second.
	swap := func(t *tensor.Tensor) *tensor.Tensor {
		if c.Flag("layout", false) {
			return t.Transpose(0, 1)
		}
		return t
	}
	x := swap(c.In(rnnInput))
	state := k.firstState(c, x, swap)
	steps, dt := x.Dim(0), x.DType()
	beginLoop(c, steps)

	var active *tensor.Tensor // [steps, batch, 1]
	if lengths := c.Optional(rnnLengths); lengths != nil {
		active = tensor.Arange(steps).Cast(tensor.Int64).Reshape(steps, 1, 1).Less(checkedBelow(c, lengths, "sequence length", steps+1).Reshape(x.Dim(1), 1))
	}
	var results []*tensor.Tensor
	switch {
	case steps == 0:
		results = append([]*tensor.Tensor{state[0].Unsqueeze(0).Slice(0, 0, 0)}, state...)
	case steps <= shortLoop:
		results = k.unroll(c, forEachDirection(c, x), forEachDirection(c, active), state)
	default:
		results = inChunks(c, forEachDirection(c, x), forEachDirection(c, active), state)
	}

	directions := results[0].Unbind(1)
	for d, reversed := range reversals(c.Node) {
		if reversed {
			directions[d] = directions[d].Flip(0)
		}
	}
	if results[0] = tensor.Stack(1, directions...).Cast(dt); c.Flag("layout", false) {
		results[0] = results[0].Permute(2, 0, 1, 3)
	}
	for i, last := range results[1:] {
		if active != nil && steps > 0 { // as in onnxruntime, an empty sequence ends in zeros
			last = last.MaskedFill(active.Select(0, 0).Not(), 0)
		}
		results[1+i] = swap(last).Cast(dt)
	}
	return Tensors(results...)
}

// firstState checks the inputs' shapes, and returns the state in float32, each part [directions, batch, size].
func (k cellKind) firstState(c *Call, x *tensor.Tensor, swap func(*tensor.Tensor) *tensor.Tensor) []*tensor.Tensor {
	if x.Rank() != 3 {
		c.Failf("the input is %v; it must have steps, a batch and features", c.In(rnnInput).Shape())
	}
	expect := func(what string, t *tensor.Tensor, shape ...int) {
		if t != nil && !slices.Equal(t.Shape(), shape) {
			c.Failf("%s is %v; it must be %v", what, t.Shape(), shape)
		}
	}
	directions, size := len(reversals(c.Node)), c.Int("hidden_size", c.In(rnnRecurrence).Dim(-1))
	expect("W", c.In(rnnWeight), directions, k.gates*size, x.Dim(2))
	expect("R", c.In(rnnRecurrence), directions, k.gates*size, size)
	expect("B", c.Optional(rnnBias), directions, 2*k.gates*size)
	expect("P", c.Optional(rnnPeepholes), directions, 3*size)
	expect("sequence_lens", c.Optional(rnnLengths), x.Dim(1))
	state := make([]*tensor.Tensor, k.states)
	for i := range state {
		state[i] = tensor.Zeros(directions, x.Dim(1), size)
		if given := c.Optional(rnnHidden + i); given != nil {
			expect("the initial state", given, swap(state[i]).Shape()...)
			state[i] = swap(given).Cast(tensor.Float32)
		}
	}
	return state
}

// forEachDirection turns [steps, ...] into [steps, directions, ...], in the order in which each takes them. Nil stays nil.
func forEachDirection(c *Call, t *tensor.Tensor) *tensor.Tensor {
	if t == nil {
		return nil
	}
	return tensor.Stack(1, convertEach(reversals(c.Node), func(reversed bool) *tensor.Tensor {
		if reversed {
			return t.Flip(0)
		}
		return t
	})...)
}

// inChunks is unroll for many steps. The last chunk is filled with steps that are not active.
func inChunks(c *Call, x, active *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	steps := x.Dim(0)
	if active == nil {
		active = tensor.Full(tensor.Bool, 1, steps, x.Dim(1), x.Dim(2), 1)
	}
	results := make([]*tensor.Tensor, (steps+shortLoop-1)/shortLoop)
	chunksOf := func(t *tensor.Tensor) func(int) *tensor.Tensor {
		shape := append([]int{len(results), shortLoop}, t.Shape()[1:]...)
		return slicesOf(c, t.Pad(0, 0, len(results)*shortLoop-steps).Reshape(shape...), 0)
	}
	inputs, actives := chunksOf(x), chunksOf(active)
	for i := range results {
		out := c.RunGraph(c.Graphs["chunk"], append(Tensors(inputs(i), actives(i)), Tensors(state...)...)...)
		results[i], state = out[0].Tensor, convertEach(out[1:], func(v Value) *tensor.Tensor { return v.Tensor })
	}
	return append([]*tensor.Tensor{joinItems(c, results, 0, false).Slice(0, 0, steps)}, state...)
}

// unroll maps x [steps, directions, batch, features] to the hidden state after each step, and then the last
// state. A step where active [steps, directions, batch, 1] is false gives zeros and keeps the state. Nil means all.
func (k cellKind) unroll(c *Call, x, active *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	l, bias := k.layer(c)
	steps, directions, batch := x.Dim(0), x.Dim(1), x.Dim(2)
	if x = x.Cast(tensor.Float32); active != nil {
		x = x.MaskedFill(active.Not(), 0) // a NaN there would reach the weights' gradients
	}
	given := x.Transpose(0, 1).Reshape(directions, steps*batch, x.Dim(3)).MatMul(c.In(rnnWeight).Cast(tensor.Float32).Transpose(1, 2))
	results := plusOptional(given, bias).Reshape(directions, steps, batch, k.gates*l.size).Unbind(1)
	for i, given := range results {
		next := k.step(l, given, state)
		for j := 0; active != nil && j < len(next); j++ {
			next[j] = tensor.Where(active.Select(0, i), next[j], state[j])
		}
		state, results[i] = next, next[0]
	}
	all := tensor.Stack(0, results...)
	if active != nil {
		all = all.MaskedFill(active.Not(), 0)
	}
	return append([]*tensor.Tensor{all}, state...)
}
