package kernel

import "github.com/reprise/reprise/graph/ir"

// AttentionSpec describes scaled dot-product attention, or its gradient. Its sums
// and its softmax are in Float32.
//
// Query head h uses key head h / (Heads/KeyHeads). In batch b, query i is at
// position QueryOffset[b] + i. It sees key j if all of these hold:
//
//   - j < KeyLen[b], which is clamped to [0, Keys];
//   - when Causal, j is not after its position;
//   - with a Window, j is less than that far from its position;
//   - Mask is true there, and Bias is not −Inf.
//
// The work done follows the first three, and not Keys. A score is Scale·q·k;
// with a SoftCap c, that becomes c·tanh(score/c); and then Bias is added.
//
// A query that sees no key has zeros in Out and DQ, and −Inf in LogSumExp. A
// key that no query of its batch and key head sees has zeros in DK and DV, and
// its elements of K and V, even NaN, reach no result.
//
// A bias such as −1e9 makes scores so large that adding the log of a sum to their
// maximum would lose it. So with a bias LogSumExp has a fourth axis, of two terms:
// log Σ exp(score − maximum), and then the maximum, which is at least −MaxFloat32.
type AttentionSpec struct {
	Batch, Heads, KeyHeads int
	Queries, Keys          int
	Width, ValueWidth      int
	Scale, SoftCap         float32 // a SoftCap of 0 is none
	Causal, Masked         bool
	Window                 int // 0 is none

	// Half lets the backend round the operands of its matmuls to Float16. K and V are
	// Float16 already, and in the gradient so are Q and DOut. A Float32 Q must not overflow.
	Half bool

	// ForwardOnly tells a Target that it is not asked about the gradient. No kernel depends on it.
	ForwardOnly bool

	// BiasShape is [Batch, Heads, Queries, Keys], with 1 along the axes where the
	// bias repeats. It is zeros if there is no bias. DBiasShape is likewise for
	// its gradient, as ir.NewAttentionGrad has it, and zeros if that is not wanted.
	BiasShape, DBiasShape [4]int

	// If PageSize is not 0, K and V are a paged KV cache, [PoolPages, KeyHeads,
	// PageSize, width]. Key j of batch b is row j % PageSize of the page
	// Pages[b, j / PageSize], which is clamped to the pool.
	PageSize, PoolPages int

	Q           View // Float32, or Float16 if Half, [Batch, Heads, Queries, Width]
	K           View // any float type, [Batch, KeyHeads, Keys, Width]
	V           View // any float type, [Batch, KeyHeads, Keys, ValueWidth]
	KeyLen      View // Int32 [Batch]
	QueryOffset View // Int32 [Batch]
	Mask        View // Bool [Batch, Heads, Queries, Keys], if Masked
	Bias        View // any float type, [Batch, Heads, Queries, Keys], if Biased
	Pages       View // Int32 [Batch, Keys/PageSize], if Paged

	// Attention writes these, and AttentionGrad reads them.
	Out       View // [Batch, Heads, Queries, ValueWidth]
	LogSumExp View // [Batch, Heads, Queries], of the scores that are seen

	// AttentionGrad reads DOut and writes the rest. Each is shaped as what it
	// is the gradient of, but DK and DV are never paged, and DBias has DBiasShape.
	DOut, DQ, DK, DV, DBias View
}

// View is a strided array in an operand, with up to four axes. Views that are
// read may share an operand. In those whose last axis is a width, its stride is 1.
type View struct {
	Operand int
	Offset  int
	Strides [4]int
	DType   ir.DType
}

// LogSumExpTerms returns the two terms of a biased LogSumExp, each as [Batch, Heads, Queries].
func (a *AttentionSpec) LogSumExpTerms() (logSum, maximum View) {
	logSum = a.LogSumExp
	logSum.Strides[3] = 0
	maximum = logSum
	maximum.Offset += a.LogSumExp.Strides[3]
	return logSum, maximum
}

// Biased reports whether there is a bias.
func (a *AttentionSpec) Biased() bool { return a.BiasShape[0] > 0 }

// WantsDBias reports whether the gradient includes the bias's.
func (a *AttentionSpec) WantsDBias() bool { return a.DBiasShape[0] > 0 }

// Paged reports whether keys and values are reached through Pages.
func (a *AttentionSpec) Paged() bool { return a.PageSize > 0 }

// HasHoles reports whether a key may be unseen although its position is in sight.
func (a *AttentionSpec) HasHoles() bool { return a.Masked || a.Biased() }

// Band returns how far behind and how far ahead of its position a query may see.
// A side that has no limit gets −1.
func (a *AttentionSpec) Band() (behind, ahead int) {
	if a.Causal {
		return a.Window - 1, 0
	}
	return a.Window - 1, a.Window - 1
}

// KeysInSight returns the most keys that so many consecutive queries may see between them.
func (a *AttentionSpec) KeysInSight(queries int) int {
	if a.Window == 0 {
		return a.Keys
	}
	behind, ahead := a.Band()
	return int(min(int64(a.Keys), int64(behind)+int64(queries)+int64(ahead)))
}

// Pairs returns about how many pairs of a query and a key are computed, if KeyLen is Keys.
func (a *AttentionSpec) Pairs() int64 {
	queries := int64(a.Batch * a.Heads * a.Queries)
	pairs := queries * int64(a.Keys)
	if a.Causal && a.Queries == a.Keys {
		pairs /= 2
	}
	return min(pairs, queries*int64(a.KeysInSight(1)))
}

// HasVectors reports whether the last axis of one of a's views is a width.
func (a *AttentionSpec) HasVectors(v *View) bool {
	switch v {
	case &a.Q, &a.K, &a.V, &a.Out, &a.DOut, &a.DQ, &a.DK, &a.DV:
		return true
	}
	return false
}

// Views returns the views that a kernel of the kind reads, and those it writes.
// They are in the order of the node's operands, and of its results.
func (a *AttentionSpec) Views(kind Kind) (read, written []*View) {
	read = []*View{&a.Q, &a.K, &a.V, &a.KeyLen, &a.QueryOffset}
	if a.Masked {
		read = append(read, &a.Mask)
	}
	if a.Biased() {
		read = append(read, &a.Bias)
	}
	if a.Paged() {
		read = append(read, &a.Pages)
	}
	if kind == Attention {
		return read, []*View{&a.Out, &a.LogSumExp}
	}
	written = []*View{&a.DQ, &a.DK, &a.DV}
	if a.WantsDBias() {
		written = append(written, &a.DBias)
	}
	return append(read, &a.Out, &a.LogSumExp, &a.DOut), written
}

// Problem returns a as a map's key. It leaves out what the planner does not know
// yet when it asks whether there is a kernel, and the scale, which may be a NaN.
func (a *AttentionSpec) Problem() AttentionSpec {
	return AttentionSpec{
		Batch: a.Batch, Heads: a.Heads, KeyHeads: a.KeyHeads, Queries: a.Queries, Keys: a.Keys,
		Width: a.Width, ValueWidth: a.ValueWidth, Causal: a.Causal, Masked: a.Masked,
		SoftCap: a.SoftCap, Window: a.Window, BiasShape: a.BiasShape, PageSize: a.PageSize, PoolPages: a.PoolPages,
	}
}
