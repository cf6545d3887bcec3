package ops

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Domain: Microsoft, Name: "MatMulNBits", Since: 1, Inputs: 6, Check: checkMatMulNBits, Run: matMulNBits,
			Attrs: Attrs{"K": Int, "N": Int, "bits": Int, "block_size": Int, "accuracy_level": Int},
		},
		Row{
			Domain: Microsoft, Name: "GatherBlockQuantized", Since: 1, Inputs: 4, Run: gatherBlockQuantized,
			Attrs: Attrs{"bits": Int, "block_size": Int, "gather_axis": Int, "quantize_axis": Int},
			Check: func(n *Node) { checkBlocks(n); n.State = takeSubByte(n, 0, 3) },
		},
	)
}

// checkBlocks checks the attributes that both ops have.
func checkBlocks(n *Node) {
	if width := n.Int("bits", 4); width != 2 && width != 4 && width != 8 {
		n.Refuse("%d bits are not supported; there may be 2, 4 or 8", width)
	}
	if block := n.Int("block_size", 128); block < 16 || block > 1<<24 || bits.OnesCount(uint(block)) != 1 {
		n.Refuse("block_size %d is not supported; it must be a power of 2, from 16 to 2²⁴", block)
	}
}

// blockMatrix is the weights and the scales of a MatMulNBits, both of which are in the file.
type blockMatrix struct {
	format *quant.Format // nil if none holds them exactly
	words  *tensor.Variable
	scales []*tensor.Variable // terms that add up to them
}

func checkMatMulNBits(n *Node) {
	n.Require("K", "N", "block_size")
	if checkBlocks(n); n.HasInput(4) {
		n.Refuse("input g_idx is not supported")
	}
	rows, k, block, width := n.Int("N", 1), n.Int("K", 1), n.Int("block_size", 1), n.Int("bits", 4)
	if rows < 1 || k < 1 || block < 1 || !(ir.Shape{rows, runsOf(k, block), block}).Possible() {
		n.Refuse("a matrix of %d by %d is not supported", k, rows)
	}
	b, scales := n.Initializer(1), n.Initializer(2)
	if n.refusals != nil || b == nil || scales == nil || n.Facts.Usable(b) != nil || n.Facts.Usable(scales) != nil {
		return
	}
	blocks, dt := runsOf(k, block), ir.DType(must(n.Facts.DType(scales.Elem)))
	if b.Elem != model.Uint8 || b.Len() != int64(rows*blocks*(block*width/8)) || !dt.IsFloat() || scales.Elem == model.Float64 || scales.Len() != int64(rows*blocks) {
		n.Refuse("the weights or their scales do not have the types and sizes that K, N, bits and block_size call for")
		return
	}
	n.Take(1)
	n.Take(2)
	n.State = sync.OnceValues(func() (*blockMatrix, error) { return newBlockMatrix(b, scales, dt, rows, blocks, block, width) })
}

// scaleTerm returns one of the terms of a narrow type that add up to a scale, and what is left after it.
func scaleTerm(scale float64, narrow ir.DType, term int) (value ir.Scalar, rest float64) {
	for range term + 1 {
		value = narrow.Scalar(scale)
		scale -= narrow.Float64(value)
	}
	return value, scale
}

// newBlockMatrix reads the scales, to find a format with fast matmuls that has exactly these weights. The formats' scales
// have 16 bits, as a model's do if its weights had before they were quantised. A float32 takes three bfloat16s, and a matmul for each.
func newBlockMatrix(b, scales *model.Tensor, dt ir.DType, rows, blocks, block, width int) (*blockMatrix, error) {
	scaleAt := func(raw []byte, i int) float64 {
		var aligned [8]byte
		copy(aligned[:], raw[i*dt.Size():][:dt.Size()])
		return dt.Float64(dt.At(aligned[:], 0))
	}
	m, terms := new(blockMatrix), 1
	err := scales.View(func(raw []byte) error {
		for ; terms <= 3; terms++ {
			for _, f := range []*quant.Format{quant.Q40, quant.Q80, quant.Int4, quant.Int8} {
				fits := f.Layout.Bits == width && block%f.Block == 0
				for i := 0; fits && i < rows*blocks; i++ {
					_, rest := scaleTerm(scaleAt(raw, i), ir.DTypeOf(f.Layout.Scale), terms-1)
					fits = rest == 0
				}
				if fits {
					m.format = f
					return nil
				}
			}
		}
		return nil
	})
	var signs uint32 // flipping its top bit takes half of the range off a field
	if f := m.format; f == nil {
		m.scales = append(m.scales, repackedVariable(scales, dt, ir.Shape{rows, blocks}, func(to, raw []byte) { copy(to, raw) }))
	} else {
		narrow, copies := ir.DTypeOf(f.Layout.Scale), block/f.Block
		for term := range terms {
			m.scales = append(m.scales, repackedVariable(scales, narrow, ir.Shape{rows, blocks * copies}, func(to, raw []byte) {
				for i := range rows * blocks * copies {
					value, _ := scaleTerm(scaleAt(raw, i/copies), narrow, term)
					narrow.Put(to, i, value)
				}
			}))
		}
		for bit := width - 1; f.Layout.Signed && bit < 32; bit += width {
			signs |= 1 << bit
		}
	}
	m.words = repackedVariable(b, ir.Int32, ir.Shape{rows, blocks * (block * width / 32)}, func(to, raw []byte) {
		for i := 0; i < len(to); i += 4 {
			binary.LittleEndian.PutUint32(to[i:], binary.LittleEndian.Uint32(raw[i:])^signs)
		}
	})
	return m, err
}

func matMulNBits(c *Call) *tensor.Tensor {
	x, k, rows, block, width := c.In(0), c.Int("K", 0), c.Int("N", 0), c.Int("block_size", 0), c.Int("bits", 4)
	if !x.DType().IsFloat() || x.Rank() == 0 || x.Dim(-1) != k {
		c.Failf("the input is %v%v; it must be floats, with a last axis of %d", x.DType(), x.Shape(), k)
	}
	blocks, middle := runsOf(k, block), tensor.Full(tensor.Float32, float64(int(1)<<(width-1)))
	var format *quant.Format
	var packed *tensor.Tensor
	var terms []*tensor.Tensor
	if stored, ok := c.State.(func() (*blockMatrix, error)); ok {
		m := must(stored())
		format, packed, terms = m.format, c.weights(m.words), convertEach(m.scales, c.weights)
	} else {
		packed, terms = c.eightBit(1), []*tensor.Tensor{c.In(2)}
	}
	var scales, y *tensor.Tensor
	for _, term := range terms {
		scales = plusOptional(term.Cast(tensor.Float32), scales)
	}
	zeros := c.Optional(3)
	if zeros != nil && zeros.DType().IsFloat() {
		zeros = zeros.Reshape(rows, blocks).Cast(tensor.Float32)
	} else if zeros != nil {
		zeros = unpackFields(c.eightBit(3).Reshape(rows, runsOf(blocks*width, 8)), width, false).Slice(1, 0, blocks).Cast(tensor.Float32)
	}
	a := x.Cast(tensor.Float32).Reshape(x.Len()/k, k).Pad(1, 0, blocks*block-k)
	if format == nil {
		if zeros != nil {
			middle = zeros.Unsqueeze(2)
		}
		w := dequantized(unpackFields(packed, width, false).Reshape(rows, blocks, block), scales.Reshape(rows, blocks, 1), middle)
		y = a.MatMul(w.Reshape(rows, blocks*block).Transpose(0, 1))
	} else {
		for _, term := range terms {
			y = plusOptional(c.formatMatMul(a, format, packed, term), y)
		}
		if zeros != nil { // the format's zero point is the middle
			offsets := dequantized(middle, scales.Reshape(rows, blocks, -1).Select(2, 0), zeros)
			y = y.Add(a.Reshape(a.Dim(0), blocks, block).Sum(2).MatMul(offsets.Transpose(0, 1)))
		}
	}
	return plusOptional(y, c.Optional(5)).Cast(x.DType()).Reshape(append(x.Shape()[:x.Rank()-1], rows)...)
}

// formatMatMul returns x · wᵀ, for a w in a format's two planes.
func (c *Call) formatMatMul(x *tensor.Tensor, f *quant.Format, words, scales *tensor.Tensor) *tensor.Tensor {
	const mayRoundToInt8 = 4
	w := c.recordNode(func(in []*ir.Node) *ir.Node { return ir.NewDequantize(f, in[0], in[1].Mark(ir.Stop)) }, words, scales)
	if c.Int("accuracy_level", 0) != mayRoundToInt8 {
		return x.MatMul(w.Transpose(0, 1))
	}
	y := c.recordNode(func(in []*ir.Node) *ir.Node { return in[0].RoundedMatMul(in[1], ir.ToBlocks) }, x, w.Transpose(0, 1))
	return tensor.WithGrad(y, func(grad, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad.MatMul(in[1]), nil}
	}, x, w)
}

// gatherBlockQuantized picks first and unpacks afterwards, wherever the picked rows are whole bytes.
func gatherBlockQuantized(c *Call) *tensor.Tensor {
	indices, scales, zeros, block := c.In(1), c.In(2), c.integers(3), c.Int("block_size", 128)
	axis, blocked := c.Axis(c.Int("gather_axis", 0), scales.Rank()), c.Axis(c.Int("quantize_axis", 1), scales.Rank())
	last, width, signed := scales.Rank()-1, c.Int("bits", 4), false
	var all, bytes *tensor.Tensor
	if p := c.subByte(0); p != nil {
		if all, width, signed = c.integers(0), p.bits, p.signed; all.Rank() > 0 && all.Dim(-1)*width%8 == 0 {
			bytes = c.weights(p.bytes).Reshape(append(all.Shape()[:all.Rank()-1], all.Dim(-1)*width/8)...)
		}
	} else {
		if bytes = c.In(0); bytes.DType() != tensor.Uint8 {
			c.Failf("the data is %v; it must be int4, uint4 or uint8", bytes.DType())
		}
		if all = unpackFields(bytes, width, false); zeros == nil {
			zeros = tensor.Full(tensor.Int32, float64(int(1)<<(width-1)), scales.Shape()...)
		} else {
			zeros = unpackFields(zeros, width, false).Slice(last, 0, scales.Dim(last))
		}
	}
	want := all.Shape()
	if all.Rank() == scales.Rank() {
		want[blocked] = runsOf(want[blocked], block)
	}
	if !slices.Equal(scales.Shape(), want) || zeros != nil && !slices.Equal(zeros.Shape(), want) {
		c.Failf("the scales or the zero points do not fit blocks of %d along axis %d of %v", block, blocked, all.Shape())
	}
	list := fromStart(indices, all.Dim(axis)).Reshape(indices.Len())
	picked := all.Take(axis, list)
	if bytes != nil && axis != last {
		picked = unpackFields(bytes.Take(axis, list), width, signed)
	}
	pick := func(p *tensor.Tensor) *tensor.Tensor {
		switch {
		case p == nil:
			return nil
		case axis == blocked:
			return p.Take(axis, list.DivScalar(float64(block)))
		}
		return c.spreadParameter(p.Take(axis, list), picked, blocked, block)
	}
	return dequantized(picked, pick(scales), pick(zeros)).Cast(scales.DType()).Reshape(slices.Replace(all.Shape(), axis, axis+1, indices.Shape()...)...)
}
