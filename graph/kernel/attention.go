package kernel

// AttentionSpec describes scaled dot-product attention in Float32, or its
// gradient.
//
// Query head h uses key head h / (Heads/KeyHeads). In batch b, query i sees key
// j if j < KeyLen[b], and Mask is true there, and, when Causal,
// j ≤ QueryOffset[b] + i. KeyLen is clamped to [0, Keys], and the work done
// follows it and not Keys.
//
// A query that sees no key has zeros in Out and DQ, and −Inf in LogSumExp. A
// key that no query of its batch and key head sees has zeros in DK and DV, and
// its elements of K and V, even NaN, reach no result.
type AttentionSpec struct {
	Batch, Heads, KeyHeads int
	Queries, Keys          int
	Width, ValueWidth      int
	Scale                  float32
	Causal, Masked         bool

	Q           View // [Batch, Heads, Queries, Width]
	K           View // [Batch, KeyHeads, Keys, Width]
	V           View // [Batch, KeyHeads, Keys, ValueWidth]
	KeyLen      View // Int32 [Batch]
	QueryOffset View // Int32 [Batch]
	Mask        View // Bool [Batch, Heads, Queries, Keys], if Masked

	// Attention writes these, and AttentionGrad reads them.
	Out       View // [Batch, Heads, Queries, ValueWidth]
	LogSumExp View // [Batch, Heads, Queries], of the scaled scores that are seen

	// AttentionGrad reads DOut and writes the rest. Each is shaped as what it
	// is the gradient of.
	DOut, DQ, DK, DV View
}

// View is a strided array in an operand, with up to four axes. Views that are
// read may share an operand. In those of Float32 with four axes, the last
// stride is 1.
type View struct {
	Operand int
	Offset  int
	Strides [4]int
}

// Views returns the views that a kernel of the kind reads, and those it writes.
// Those it reads are in the order of the node's operands.
func (a *AttentionSpec) Views(kind Kind) (read, written []*View) {
	read = []*View{&a.Q, &a.K, &a.V, &a.KeyLen, &a.QueryOffset}
	if a.Masked {
		read = append(read, &a.Mask)
	}
	if kind == Attention {
		return read, []*View{&a.Out, &a.LogSumExp}
	}
	return append(read, &a.Out, &a.LogSumExp, &a.DOut), []*View{&a.DQ, &a.DK, &a.DV}
}
