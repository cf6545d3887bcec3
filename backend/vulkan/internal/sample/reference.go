package sample

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// The ulp of 1 in the narrow types of float.
var narrowULP = map[ir.DType]float64{ir.Float16: 0x1p-10, ir.BFloat16: 0x1p-7}

// typicalTerm is the median size of the floats in an Operand.
const typicalTerm = 0.5

// steady are the ops that keep a small difference in their arguments small.
var steady = []ir.Op{ir.Neg, ir.Abs, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min, ir.Where, ir.Tanh, ir.Erf, ir.Sigmoid}

// Reference is what a trusted config of a kernel has made of its Operands.
type Reference struct {
	kernel    *kernel.Kernel
	want      [][]byte
	tolerance float64

	// touchy says that another order of sums may move a few results by any amount.
	touchy bool

	// nested says that a reduction takes another's result. Its terms may then cancel
	// exactly, as those of a centred row do, and leave nothing but rounding error.
	nested bool
}

// NewReference takes the contents of each operand that the kernel writes. It
// returns false if they would agree with anything, being nearly all NaN or infinite.
func NewReference(k *kernel.Kernel, want [][]byte) (*Reference, bool) {
	kLen := k.Extent(kernel.K)
	if a := k.Attention; a != nil {
		kLen = a.Width * max(a.Keys, a.Queries)
	}
	// Rounding errors add up as a random walk. This is 16 times its usual length.
	r := &Reference{kernel: k, want: want, tolerance: 0x1p-20 * math.Sqrt(float64(max(kLen, 16)))}

	// Sums of plain Operands are exact, unless the hardware multiplies matrices.
	exact, unsteady, ulp := !k.Half, false, 0.0
	if a := k.Attention; a != nil && a.Half {
		ulp = narrowULP[ir.Float16] // matrix units take the probabilities in float16
	}
	alongK, summed := k.Varying(kernel.K), make([]bool, len(k.Values))
	for i, v := range k.Values {
		exact = exact && (!alongK[i] || v.Op == ir.Load || v.Op == ir.Cast || !v.DType.IsFloat())
		if slices.ContainsFunc(v.Inputs(), func(in int) bool { return summed[in] }) {
			summed[i], ulp = true, max(ulp, narrowULP[v.DType])
			r.nested = r.nested || v.Op.Class() == ir.Reduction
			unsteady = unsteady || !slices.Contains(steady, v.Op) && (v.Op != ir.Cast || !v.DType.IsFloat())
		}
		summed[i] = summed[i] || v.Op == ir.MatMul || v.Op.Class() == ir.Reduction
	}
	r.tolerance += 2 * ulp
	if r.touchy = unsteady && !exact; r.touchy {
		r.tolerance *= 16
	}

	for i, o := range k.Operands {
		if o.Write {
			if _, finite := r.survey(i); finite >= 0.125 {
				return r, true
			}
		}
	}
	return r, false
}

// survey returns the median size of an operand's finite elements other than 0,
// and the share that are finite, as estimated from a few.
func (r *Reference) survey(operand int) (typical, finite float64) {
	o := r.kernel.Operands[operand]
	var sizes []float64
	n := min(o.Len, 1021)
	for i := range n {
		size := math.Abs(o.DType.Float64(o.DType.At(r.want[operand], int(int64(i)*int64(o.Len)/int64(n)))))
		if size <= math.MaxFloat64 {
			if finite++; size > 0 {
				sizes = append(sizes, size)
			}
		}
	}
	if slices.Sort(sizes); len(sizes) > 0 {
		typical = sizes[len(sizes)/2]
	}
	return typical, finite / float64(n)
}

// largestNear returns the largest finite size among an element's neighbours. A query
// that sees few keys has far larger results than most, and errors to match.
func (r *Reference) largestNear(operand, element int) (largest float64) {
	const reach = 8
	o := r.kernel.Operands[operand]
	for i := max(element-reach, 0); i < min(element+reach, o.Len); i++ {
		if size := math.Abs(o.DType.Float64(o.DType.At(r.want[operand], i))); size <= math.MaxFloat64 {
			largest = max(largest, size)
		}
	}
	return largest
}

// Check returns an error unless another config of the kernel has written
// the same, but for rounding.
func (r *Reference) Check(got [][]byte) error {
	for i, o := range r.kernel.Operands {
		if !o.Write || bytes.Equal(got[i], r.want[i]) {
			continue
		}
		allowed := 0
		if r.touchy {
			allowed = 2 + o.Len/1024
		}
		typical, _ := r.survey(i)
		if r.nested && o.Len <= r.kernel.Extent(kernel.Row) {
			typical = max(typical, typicalTerm)
		}
		for j := range o.Len {
			g, w := o.DType.At(got[i], j), o.DType.At(r.want[i], j)
			if g == w {
				continue
			}
			x, y := o.DType.Float64(g), o.DType.Float64(w)
			within := func(size float64) bool {
				return !math.IsInf(y, 0) && math.Abs(x-y) <= r.tolerance*(math.Abs(y)+2*size)
			}
			near := within(typical) || r.kernel.Attention != nil && within(r.largestNear(i, j))
			if o.DType.IsFloat() && (near || math.IsNaN(x) && math.IsNaN(y)) {
				continue
			}
			if allowed--; allowed < 0 {
				return fmt.Errorf("element %d of operand %d is %s, and the plain kernel gives %s", j, i, o.DType.Format(g), o.DType.Format(w))
			}
		}
	}
	return nil
}
