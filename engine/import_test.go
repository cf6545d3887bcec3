package engine_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func ExampleExport() {
	ctx := context.Background()
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Panic(err)
	}
	defer eng.Close()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "total.reprise")

	// One program exports a function, with its variable.
	state := struct{ Total *tensor.Variable }{tensor.NewVariable(tensor.Scalar(100.0))}
	add := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		state.Total.Set(s, state.Total.Get(s).Add(x.Sum()))
		return state.Total.Get(s)
	})
	if err := engine.Export(ctx, path, state, add.Entry("add", tensor.Zeros(3))); err != nil {
		log.Panic(err)
	}

	// Another needs only the file.
	archive, err := engine.LoadArchive(path)
	if err != nil {
		log.Panic(err)
	}
	f, err := engine.Import[*tensor.Tensor, *tensor.Tensor](eng, archive, "add")
	if err != nil {
		log.Panic(err)
	}
	for range 2 {
		total, err := f.Call(ctx, tensor.From([]float32{1, 2, 3}))
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(total.Item())
	}
	fmt.Println(archive)
	fmt.Println(archive.Variables())
	// Output:
	// 106 <nil>
	// 112 <nil>
	// "add": float32[3]
	// map[Total:variable float32[]]
}

// shaped exports a function with nested inputs and results, for two signatures.
func shaped(t *testing.T, e *engine.Engine) *engine.Archive {
	type (
		in struct {
			Pair  pair
			Times int
			Mask  T
		}
		out struct {
			Parts []T
			ByKey map[int]T
			Times int
			Note  string
		}
	)
	f := engine.Compile(e, func(_ scope, v in) out {
		x, y := v.Pair.X, v.Pair.Y
		return out{[]T{x.Sub(y).Scale(float64(v.Times)), x}, map[int]T{10: y, 9: vec(7)}, v.Times, "ok"}
	})
	x := vec(0, 0)
	return loaded(t, exported(t, nil, f.Entry("f", in{Pair: pair{x, x}, Times: 2}, in{Pair: pair{vec(0), vec(0)}, Times: 200})))
}

// These have shaped's fields, in other types and another order.
type (
	otherPair struct{ Y, X T }
	otherIn   struct {
		Times uint8
		Mask  T
		Pair  *otherPair
	}
	otherOut struct {
		Note  *string
		Times int8
		ByKey map[uint16]any
		Parts [2]T
	}
)

func TestImportMatchesFieldsByName(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := imported[otherIn, *otherOut](t, e, shaped(t, e), "f")
		in := otherIn{Times: 2, Pair: &otherPair{X: vec(5, 7), Y: vec(1, 2)}}
		call(ctx, t, f, in)
		out, err := f.Start(ctx, in).Wait()
		require.NoError(t, err)
		assert.Equal(t, [][]float32{{8, 10}, {5, 7}, {1, 2}, {7}},
			[][]float32{floats(t, out.Parts[0]), floats(t, out.Parts[1]), floats(t, out.ByKey[10].(T)), floats(t, out.ByKey[9].(T))})
		assert.Equal(t, []any{"ok", int8(2)}, []any{*out.Note, out.Times})
		assert.Equal(t, ifCompiled(ctx, t, e, 1), f.Stats().Compiles)

		for want, in := range map[string]otherIn{
			"field Pair.Y is float32[3], not float32[2]; the function was exported for:\n" +
				"\tMask nil, Pair.X float32[2], Pair.Y float32[2], Times the int 2\n" +
				"\tMask nil, Pair.X float32[1], Pair.Y float32[1], Times the int 200": {Times: 2, Pair: &otherPair{X: vec(5, 7), Y: vec(1, 2, 3)}},
			"import_test.go:": {},
			"field Times is the int 3, not the int 200":     {Times: 3, Pair: &otherPair{vec(1), vec(1)}},
			"field Mask is float32[1], not nil":             {Mask: vec(1)},
			"field Times is of type int8, but was exported": {Times: 200, Pair: &otherPair{vec(1), vec(1)}},
		} {
			_, err := f.Call(ctx, in)
			assert.ErrorContains(t, err, want)
		}
	})
}

func importError[In, Out any](e *engine.Engine, a *engine.Archive, name string) error {
	_, err := engine.Import[In, Out](e, a, name)
	return err
}

func TestImportNamesWhatDoesNotFit(t *testing.T) {
	type in[Pair, Times any] struct {
		Mask  T
		Pair  Pair
		Times Times
	}
	e := enginetest.Open(t, "cpu")
	a := shaped(t, e)
	for want, err := range map[string]error{
		`has no function "g"; it has ["f"]`:             importError[otherIn, otherOut](e, a, "g"),
		"input, field Pair.Y is missing":                importError[in[struct{ X T }, int], otherOut](e, a, "f"),
		"input, field Pair.Z was not exported":          importError[in[struct{ X, Y, Z T }, int], otherOut](e, a, "f"),
		"input, field Pair.X is of type int, but was":   importError[in[struct{ X, Y int }, int], otherOut](e, a, "f"),
		"input, field Times is of type float64, but wa": importError[in[pair, float64], otherOut](e, a, "f"),
		"result, the value is of type *tensor.Tensor":   importError[otherIn, T](e, a, "f"),
		"result, field ByKey is missing":                importError[any, struct{ Note string }](e, a, "f"),
	} {
		assert.ErrorContains(t, err, want)
	}
	// What is in an interface is known only at a call.
	f := imported[in[any, int], otherOut](t, e, a, "f")
	_, err := f.Call(t.Context(), in[any, int]{Pair: struct{ X T }{vec(1, 2)}})
	assert.ErrorContains(t, err, "field Pair.Y is missing")
	_, err = f.Call(t.Context(), in[any, int]{Pair: struct{ A, X, Y T }{}})
	assert.ErrorContains(t, err, "field Pair.A was not exported")

	_, err = engine.LoadArchiveFS(os.DirFS(t.TempDir()), "absent")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = engine.LoadArchive(t.TempDir())
	assert.ErrorContains(t, err, "not a regular file")
}

func TestAnImportedFunctionWritesTheVariablesThatItIsPassed(t *testing.T) {
	type turn struct {
		Cache, Last *tensor.Variable
		At, X       T
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		variable := func() *tensor.Variable { return tensor.NewVariable(vec(0, 0, 0)) }
		own := tensor.NewVariable(vec(1, 1, 1))
		original := engine.Compile(e, func(s scope, in turn) T {
			old := in.Cache.Get(s)
			in.Cache.Set(s, old.UpdateSlice(0, in.At, in.X))
			in.Last.Set(s, old)
			return own.Get(s).Add(old)
		})
		a := loaded(t, exported(t, map[string]any{"own": own}, original.Entry("f", turn{variable(), variable(), tensor.Scalar(0), vec(0)})))
		f := imported[turn, T](t, e, a, "f")

		first, second, last := variable(), variable(), variable()
		call(ctx, t, f, turn{first, last, tensor.Scalar(0), vec(4)})
		call(ctx, t, f, turn{second, last, tensor.Scalar(1), vec(5)})
		got := call(ctx, t, f, turn{first, last, tensor.Scalar(2), vec(6)})
		assert.Equal(t, [][]float32{{4, 0, 6}, {0, 5, 0}, {4, 0, 0}, {5, 1, 1}},
			[][]float32{value(t, first), value(t, second), value(t, last), floats(t, got)})
		assert.Equal(t, ifCompiled(ctx, t, e, 1), f.Stats().Compiles)

		_, err := f.Call(ctx, turn{first, first, tensor.Scalar(0), vec(1)})
		assert.ErrorContains(t, err, "field Last must be the same variable as another field if, and only if")
		_, err = f.Call(ctx, turn{a.Variables()["own"], last, tensor.Scalar(0), vec(1)})
		assert.ErrorContains(t, err, "also uses as its own")
	})
}

func TestAnAppliedImportFollowsItsScope(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		original := engine.Compile(e, func(s scope, x T) T {
			if s.Training() {
				return x.Add(s.Uniform(2))
			}
			return x
		})
		entry := original.Entry("f", vec(0, 0))
		a := loaded(t, exported(t, nil, entry, entry.WithTraining(), original.Entry("plain", vec(0, 0))))
		outer := func(f *engine.Func[T, T]) (T, error) {
			e.SetRandomState(engine.RandomState{Seed: 3})
			return engine.Compile(e, func(s scope, x T) T {
				on := s.WithTraining(true)
				return tensor.Concat(0, s.Uniform(2), f.Apply(s, x), f.Apply(on, x), f.Apply(on.WithKey(tensor.Scalar(1)), x), s.Uniform(2))
			}).Call(ctx, vec(1, 2))
		}
		want, err := outer(original)
		require.NoError(t, err)
		got, err := outer(imported[T, T](t, e, a, "f"))
		require.NoError(t, err)
		assert.Equal(t, floats(t, want), floats(t, got))
		_, err = outer(imported[T, T](t, e, a, "plain"))
		assert.ErrorContains(t, err, "flag is true (apply it in s.WithTraining(false), or export it with Entry.WithTraining)")
	})
}

func TestAGradientThroughAnImportIsAnError(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		w := tensor.NewParam(vec(2, 3))
		a := loaded(t, exported(t, []any{w}, engine.Compile(e, func(s scope, x T) T { return x.StopGrad().Mul(w.Get(s)) }).Entry("f", vec(0, 0))))
		f := imported[T, T](t, e, a, "f")
		grad := func(by func(s scope, x, head, loss T) []T) (T, error) {
			return engine.Compile(e, func(s scope, p pair) T { return by(s, p.X, p.Y, f.Apply(s, p.X).Mul(p.Y).Sum())[0] }).Call(ctx, pair{vec(5, 7), vec(1, 1)})
		}
		_, err := grad(func(_ scope, x, _, loss T) []T { return tensor.Grad(loss, x) })
		assert.ErrorContains(t, err, `the function "f" was imported from a file, which has no gradient rules`)
		_, err = grad(func(s scope, _, _, loss T) []T { return s.Grad(loss, a.Variables()["0"]) })
		assert.ErrorContains(t, err, "no gradient rules")

		// What comes after it can still be trained.
		got, err := grad(func(_ scope, _, head, loss T) []T { return tensor.Grad(loss, head) })
		require.NoError(t, err)
		assert.Equal(t, []float32{10, 21}, floats(t, got))
	})
}

func TestAnImportTakesOptions(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	a := loaded(t, newLearner(e).export(t))
	f := imported[pair, T](t, e, a, "train", engine.Verify(), engine.BorrowResults(), engine.WarmUp(1), engine.DefaultMode(engine.Captured))
	for range 3 {
		call(t.Context(), t, f, lesson(1, 2))
	}
	stats := f.Stats()
	assert.Equal(t, []int64{1, 1, 2}, []int64{stats.EagerCalls, stats.Compiles, stats.Replays})

	assert.Nil(t, f.LossScale())
	_, err := engine.Import[pair, T](e, a, "train", engine.MixedPrecision())
	assert.ErrorContains(t, err, "its precision was fixed when it was exported")
}
