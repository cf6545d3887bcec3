package archive_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/engine/internal/archive"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

const (
	// A sound graph costs what it says. One with a node over this size is only
	// planned, and not even that if planning would fold the node.
	callable = 1 << 14

	memoryCap = 256 << 20       // bytes allocated for one input, freed or not
	timeCap   = 2 * time.Minute // a software driver compiles slowly
)

// seeds are small, so that a mutation is likely to matter. Their input is [3 5].
var seeds = []func(*tensor.Scope, T) T{
	func(_ *tensor.Scope, x T) T { return x.Add(x).Exp() },
	func(_ *tensor.Scope, x T) T { return x.Pad(1, 2, 0).SliceStep(1, 1, 7, 2).Flip(0).Transpose(0, 1) },
	func(_ *tensor.Scope, x T) T { return x.Unfold(1, 2, 1).Max(2).CumSum(0) },
	func(_ *tensor.Scope, x T) T { return tensor.Concat(0, x, x).MatMul(x.Transpose(0, 1)).Sum(0) },
	func(_ *tensor.Scope, x T) T {
		return x.ScatterAdd(1, x.ArgSort(1, false), x).Gather(1, x.Cast(tensor.Int32))
	},
	func(_ *tensor.Scope, x T) T {
		at := x.Sum().Cast(tensor.Int32)
		return x.UpdateSlice(1, at, x.SliceAt(1, at, 2))
	},
	func(s *tensor.Scope, x T) T { return tensor.Where(s.Uniform(3, 5).Less(x), x, tensor.Ones(3, 5)) },
	func(_ *tensor.Scope, x T) T {
		q := x.Reshape(1, 1, 3, 5)
		return nn.Attention(q, q, q, nn.Mask(tensor.Full(tensor.Bool, 1, 3)), nn.Causal())
	},
	func(_ *tensor.Scope, x T) T {
		q := x.Reshape(1, 1, 3, 5)
		return tensor.Grad(nn.Attention(q, q, q).Sum(), q)[0]
	},
}

// FuzzLoad mutates a file, replaces some bytes throughout its signatures, which
// can keep a graph consistent, and mends its checksum. Whatever loads is planned
// and called, on REPRISE_DEVICE or else the CPU.
func FuzzLoad(f *testing.F) {
	e := enginetest.Open(f, cmp.Or(os.Getenv("REPRISE_DEVICE"), "cpu"))
	add := func(path string, changes ...any) {
		file, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(file, []byte(nil), []byte(nil))
		for pair := range slices.Chunk(changes, 2) {
			f.Add(file, encoded(pair[0]), encoded(pair[1]))
		}
	}
	add(version1)
	f.Add(newHandmade().file(), encoded("add"), encoded("pow"))
	f.Add(manyAxes(), []byte(nil), []byte(nil))
	for _, seed := range seeds {
		path := filepath.Join(f.TempDir(), "seed")
		require.NoError(f, engine.Export(f.Context(), path, nil, engine.Compile(e, seed).Entry("train", tensor.Zeros(3, 5))))
		add(path, "f32", "bf16", "f32", "i64", "f32", "u8", "f32", "bool",
			list{3, 5}, list{3, 0}, record{3, 5}, record{3, 40}, record{3, 5}, record{3, 1 << 29}, record{3, 5}, record{3, 1})
	}

	f.Fuzz(func(t *testing.T, file, from, to []byte) {
		if sections := split(file); len(sections) >= 2 && len(from) > 0 && len(to) < 64 {
			sections[1] = bytes.ReplaceAll(sections[1], from, to)
			file = joined(sections...)
		} else {
			file = sealed(file[:max(len(file)-sha256.Size, 0)])
		}
		watchdog := time.AfterFunc(timeCap, func() { panic("the input hangs") })
		defer watchdog.Stop()

		before := allocated()
		loaded, err := read(file)
		require.Less(t, allocated()-before, uint64(1<<20+200*len(file)), "bytes allocated to read %d", len(file))
		if err != nil {
			return
		}
		importAs[T, T](t, e, file, "train")
		importAs[opsInput, map[string]T](t, e, file, "ops")
		for _, s := range loaded.Signatures {
			exercise(t, e, s)
		}
		require.Less(t, allocated()-before, uint64(memoryCap))
	})
}

// manyAxes returns a file with as many axes as a node may have, of which a
// kernel can join none.
func manyAxes() []byte {
	ones := slices.Repeat(list{1}, 23)
	shape, reversed := slices.Concat(slices.Repeat(list{2}, 13), ones[:11]), make(list, 24)
	for i := range reversed {
		reversed[i] = 23 - i
	}
	h := newHandmade()
	h.nodes = append(h.nodes,
		node("reshape", "f32", append(list{2}, ones...), list{3}, nil), node("broadcast", "f32", shape, list{5}, nil),
		node("cumsum", "f32", shape, list{6}, list{3}),
		node("permute", "f32", slices.Concat(shape[13:], shape[:13]), list{7}, reversed), node("reshape", "f32", list{1 << 13}, list{8}, nil))
	h.out = record{"tensor", 9}
	return h.file()
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats) // runtime/metrics counts small objects late
	return stats.TotalAlloc
}

// importAs matches a function with some types, and with an input that has no tensors.
func importAs[In, Out any](t *testing.T, e *engine.Engine, file []byte, name string) {
	a, err := engine.LoadArchiveFS(fstest.MapFS{"f": {Data: file}}, "f")
	require.NoError(t, err)
	if f, err := engine.Import[In, Out](e, a, name); err == nil {
		_, _ = f.Call(t.Context(), *new(In))
	}
}

// exercise runs a signature on zeros. It may fail only on an index.
func exercise(t *testing.T, e *engine.Engine, s *archive.Signature) {
	large, varies := false, make(map[*ir.Node]bool)
	for _, n := range s.Nodes {
		varies[n] = n.Op == ir.Param || slices.ContainsFunc(n.In, func(in *ir.Node) bool { return varies[in] && in.Len() > 0 })
		if large = large || n.Len() > callable; n.Len() > callable && !varies[n] || len(n.Shape) > trace.MaxRank && n.Op == ir.Param {
			return
		}
	}
	var tensors []T
	variables := make(map[*ir.Node]*exec.Variable)
	leaves := s.In.Leaves()
	for _, leaf := range leaves {
		zeros := tensor.Full(tensor.DType(leaf.Node.DType), 0, leaf.Node.Shape...)
		if tensors = append(tensors, zeros); leaf.Kind != tree.Tensor {
			variables[leaf.Node] = (*exec.Variable)(tensor.NewVariable(zeros))
		}
	}
	f := engine.Compile(e, func(scope *tensor.Scope, in []T) (out []T) {
		given := tree.Value{Kind: tree.List}
		for i, leaf := range leaves {
			given.Parts = append(given.Parts, tree.Value{Kind: leaf.Kind, Node: (*trace.Tensor)(in[i]).Node(), Variable: variables[leaf.Node]})
		}
		tensorOf := s.Replay((*trace.Scope)(scope), &given)
		for _, leaf := range s.Out.Leaves() {
			out = append(out, tensorOf(leaf.Node))
		}
		return out
	})
	defer f.Reset()
	mode := func(m engine.Mode) context.Context { return engine.WithMode(t.Context(), m) }
	_, err := f.Prepare(mode(engine.Compiled), tensors)
	if large {
		return // it may be too large for the device
	}
	require.NoError(t, err)
	for _, m := range []engine.Mode{engine.Captured, engine.Eager} {
		_, err := f.Call(mode(m), tensors)
		if bad, ok := errors.AsType[*tensor.Error](err); ok {
			require.ErrorContains(t, bad, "is out of range")
		} else {
			require.NoError(t, err)
		}
	}
}
