package nn

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Rotary encodes positions by rotation (RoPE). Element i of a head's first half
// and element i of its second are a point in a plane, which is turned by the
// position times frequency i. That is the pairing that transformers uses.
type Rotary struct {
	// Cos and Sin are [positions, frequencies]. They follow from a model's
	// settings, so they are not among its [Variables], and are not saved.
	Cos, Sin *tensor.Variable `nn:"-"`

	// Scale multiplies what is rotated, as YaRN's attention factor does; 0 means 1.
	Scale float64

	// Partial lets heads be wider than the tables. The rest of each is left as it is.
	Partial bool
}

// RotaryFrequencies returns the usual frequencies for heads of an even width:
// base^(−2i/width) radians a position, for each i below width/2.
func RotaryFrequencies(width int, base float64) []float64 {
	if width < 2 || width%2 != 0 || !(base > 0) {
		begin("RotaryFrequencies").Failf("the width is %d and the base %v; both must be positive, and the width even", width, base)
	}
	frequencies := make([]float64, width/2)
	for i := range frequencies {
		frequencies[i] = math.Pow(base, -2*float64(i)/float64(width))
	}
	return frequencies
}

// NewRotary returns the tables for the positions below length. They are
// computed in float64, so a far position is as accurate as a near one.
func NewRotary(frequencies []float64, length int) *Rotary {
	begin("NewRotary").sizes(length, len(frequencies))
	table := func(of func(float64) float64) *tensor.Variable {
		v := tensor.NewVariable(tensor.Zeros(length, len(frequencies)))
		trace.Must("NewRotary", trace.StoreFrom((*exec.Variable)(v), &rotaryTable{of, slices.Clone(frequencies), length}))
		return v
	}
	return &Rotary{Cos: table(math.Cos), Sin: table(math.Sin)}
}

// rotaryTable is an exec.Source. A table may have hundreds of megabytes, so the host keeps no copy.
type rotaryTable struct {
	of          func(angle float64) float64
	frequencies []float64
	length      int
}

func (*rotaryTable) Release() {}

func (t *rotaryTable) Pieces(size int, use func(int, []byte) error) error {
	piece, at := make([]byte, 0, min(size&^3, 4*t.length*len(t.frequencies))), 0
	for position := range t.length {
		for _, f := range t.frequencies {
			if len(piece) == cap(piece) {
				if err := use(at, piece); err != nil {
					return err
				}
				piece, at = piece[:0], at+len(piece)
			}
			piece = binary.LittleEndian.AppendUint32(piece, math.Float32bits(float32(t.of(float64(position)*f))))
		}
	}
	return use(at, piece)
}

// Forward rotates queries or keys, x [batch, heads, length, width], where the
// width is twice the number of frequencies. The positions are integers, [length]
// or [batch, length], or nil to count from 0. One past the tables is an error.
func (r *Rotary) Forward(s *tensor.Scope, x, positions *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("Rotary", x)
	shape := o.shape("Cos", r.Cos, 2)
	o.shape("Sin", r.Sin, 2)
	half := shape[1]
	if r.Partial && x.Rank() == 4 && x.Dim(3) > 2*half {
		return tensor.Concat(3, r.Forward(s, x.Slice(3, 0, 2*half), positions), x.Slice(3, 2*half, x.Dim(3)))
	}
	if x.Rank() != 4 || x.Dim(3) != 2*half {
		o.Failf("the input must be [batch, heads, length, %d]", 2*half)
	}
	batch, heads, length := x.Dim(0), x.Dim(1), x.Dim(2)
	sequences := 1
	switch {
	case positions == nil:
		if length > shape[0] {
			o.Failf("the length is %d, and the tables have only %d positions", length, shape[0])
		}
	case positions.Rank() == 2 && positions.Dim(0) == batch && positions.Dim(1) == length:
		sequences = batch
	case positions.Len() != length || length > 0 && positions.Rank() > 0 && positions.Dim(-1) != length:
		o.Failf("the positions are %v; they must be [%d] or [%d %d]", positions.Shape(), length, batch, length)
	}
	lookUp := func(v *tensor.Variable) *tensor.Tensor {
		table := v.Get(s)
		if positions == nil {
			table = table.Slice(0, 0, length)
		} else {
			table = rows("Rotary", "position", table, positions)
		}
		return table.Cast(tensor.Float32).Reshape(sequences, length, 1, 1, half)
	}

	// The work is done with the heads inside the length, as projections lay them
	// out. Exchanging the halves is then a view, and all of this is one kernel.
	pairs := x.Cast(tensor.Float32).Transpose(1, 2).Reshape(batch, length, heads, 2, half)
	signs := tensor.Arange(2).Scale(2).AddScalar(-1).Cast(tensor.Float32).Reshape(2, 1)
	turned := pairs.Mul(lookUp(r.Cos)).Add(pairs.Flip(3).Mul(signs).Mul(lookUp(r.Sin)))
	if r.Scale != 0 && r.Scale != 1 {
		turned = turned.Scale(r.Scale)
	}
	return turned.Cast(x.DType()).Reshape(batch, length, heads, 2*half).Transpose(1, 2)
}
