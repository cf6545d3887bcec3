package oracle

import "github.com/reprise/reprise/graph/ir"

// dequantize interprets the format's plain decoder, which defines it, for each weight.
func dequantize(n *ir.Node, args [][]ir.Scalar, out []ir.Scalar) {
	planes := make([][]byte, len(args))
	for p, in := range n.In {
		planes[p] = ir.NewBytes(in.Bytes())
		for i, x := range args[p] {
			in.DType.Put(planes[p], i, x)
		}
	}
	steps := n.Format().Steps()
	nodes, values := make([]ir.Node, len(steps)), make([]ir.Scalar, len(steps))
	for j, s := range steps {
		nodes[j].Op, nodes[j].DType = ir.OpOf(s.Op), ir.DTypeOf(s.Type)
		for _, arg := range s.Args {
			nodes[j].In = append(nodes[j].In, &nodes[arg])
		}
	}
	for i := range out {
		for j, s := range steps {
			var x [3]ir.Scalar
			for a, arg := range s.Args {
				x[a] = values[arg]
			}
			switch step := &nodes[j]; step.Op {
			case ir.Index:
				values[j] = ir.Scalar(i)
			case ir.Const:
				values[j] = ir.Scalar(s.N)
			case ir.Load:
				values[j] = step.DType.At(planes[s.N], int(x[0]))
			default:
				values[j] = elementwise(step, x[0], x[1], x[2])
			}
		}
		out[i] = values[len(steps)-1]
	}
}
