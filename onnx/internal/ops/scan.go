package ops

import (
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Name: "Scan", Since: 8, Inputs: Many, Outputs: Many, Repeats: true, Multi: scanBatch,
			Attrs: Attrs{"body": Body, "num_scan_inputs": Int, "directions": Ints},
			Check: func(n *Node) {
				if checkScan(n, len(n.Inputs)-1); n.HasInput(0) {
					n.Refuse("sequence_lens is not supported")
				}
			},
		},
		Row{
			Name: "Scan", Since: 9, Inputs: Many, Outputs: Many, Repeats: true,
			Attrs: Attrs{
				"body": Body, "num_scan_inputs": Int,
				"scan_input_axes": Ints, "scan_input_directions": Ints, "scan_output_axes": Ints, "scan_output_directions": Ints,
			},
			Check: func(n *Node) { checkScan(n, len(n.Inputs)) },
			Multi: func(c *Call) []Value { return Tensors(scanAxes(c, c.All(), "scan_input_directions")...) },
		},
	)
}

func checkScan(n *Node, inputs int) {
	scanned := n.Int("num_scan_inputs", 0)
	if scanned < 1 || scanned > inputs {
		n.Refuse("num_scan_inputs must be from 1 to %d", inputs)
		return
	}
	states := inputs - scanned
	if checkBody(n, inputs, max(states, len(n.Outputs))); n.refusals != nil {
		return
	}
	stacked := len(n.Graphs["body"].Outputs) - states
	wantLength := func(length int, names ...string) {
		for _, name := range names {
			if n.Has(name) && len(n.Ints(name)) != length {
				n.Refuse("%s must have %d elements", name, length)
			}
		}
	}
	wantLength(scanned, "directions", "scan_input_axes", "scan_input_directions")
	wantLength(stacked, "scan_output_axes", "scan_output_directions")
}

// scanSetting returns element i of an attribute of Scan, whose default is zeros.
func scanSetting(c *Call, name string, i int) int {
	if !c.Has(name) {
		return 0
	}
	return c.Ints(name)[i]
}

// slicesOf returns a function that gives each position along an axis, without that axis.
func slicesOf(c *Call, x *tensor.Tensor, axis int) func(i int) *tensor.Tensor {
	if c.Scope != nil || x.Len() > MaxRead {
		return func(i int) *tensor.Tensor { return x.Select(axis, i) }
	}
	// With no gradient to keep, one read is quicker than a kernel for each.
	all := c.Read(axisFirst(x, axis))
	width := len(all.Data) / max(all.Shape[0], 1)
	return func(i int) *tensor.Tensor {
		return Literal{all.DType, all.Shape[1:], all.Data[i*width:][:width]}.Tensor()
	}
}

// scanAxes runs Scan on its states and then its scanned inputs. An attribute says which of those go backwards.
func scanAxes(c *Call, inputs []*tensor.Tensor, directions string) []*tensor.Tensor {
	states, count := len(inputs)-c.Int("num_scan_inputs", 0), 0
	var sources []func(int) *tensor.Tensor
	for k, x := range inputs[states:] {
		axis := c.Axis(scanSetting(c, "scan_input_axes", k), x.Rank())
		if k > 0 && x.Dim(axis) != count {
			c.Failf("scanned input %d has the length %d, but the first has %d", k, x.Dim(axis), count)
		}
		count = x.Dim(axis)
		if beginLoop(c, count); scanSetting(c, directions, k) != 0 {
			x = x.Flip(axis)
		}
		sources = append(sources, slicesOf(c, x, axis))
	}
	outputs := make([]*tensor.Tensor, max(states, len(c.Outputs)))
	copy(outputs, inputs[:states])
	stacks := make([][]*tensor.Tensor, len(outputs)-states)
	for i := range count {
		args := Tensors(outputs[:states]...)
		for _, source := range sources {
			args = append(args, Of(source(i)))
		}
		results := c.RunGraph(c.Graphs["body"], args...)
		for k := range outputs {
			if t := tensorFromBody(c, results, k); k < states {
				outputs[k] = t
			} else if c.Wants(k) {
				stacks[k-states] = append(stacks[k-states], t)
			}
		}
	}
	for k, items := range stacks {
		if scanSetting(c, "scan_output_directions", k) != 0 {
			slices.Reverse(items)
		}
		if c.Wants(states + k) {
			outputs[states+k] = stackIterations(c, items, scanSetting(c, "scan_output_axes", k), states+k, states+k)
		}
	}
	return outputs
}

// scanBatch runs the oldest Scan, whose inputs and outputs have a batch axis first.
func scanBatch(c *Call) []Value {
	batch := c.In(1).Dim(0)
	beginLoop(c, batch)
	stacks := make([][]*tensor.Tensor, len(c.Outputs))
	for b := range batch {
		var inputs []*tensor.Tensor
		for k := 1; k < len(c.Args); k++ {
			if c.In(k).Dim(0) != batch {
				c.Failf("input %d has a batch of %d, but input 1 has one of %d", k, c.In(k).Dim(0), batch)
			}
			inputs = append(inputs, c.In(k).Select(0, b))
		}
		for k, t := range scanAxes(c, inputs, "directions")[:len(stacks)] {
			stacks[k] = append(stacks[k], t)
		}
	}
	outputs := make([]Value, len(stacks))
	for k, items := range stacks {
		if c.Wants(k) {
			outputs[k] = Of(joinItems(c, items, 0, true))
		}
	}
	return outputs
}
