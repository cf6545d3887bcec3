package engine_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders"
)

// exported returns the path of a new file.
func exported(t *testing.T, named any, entries ...engine.Entry) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.reprise")
	require.NoError(t, engine.Export(t.Context(), path, named, entries...))
	return path
}

func loaded(t *testing.T, path string) *engine.Archive {
	t.Helper()
	a, err := engine.LoadArchive(path)
	require.NoError(t, err)
	return a
}

func imported[In, Out any](t *testing.T, e *engine.Engine, a *engine.Archive, name string, opts ...engine.FuncOption) *engine.Func[In, Out] {
	t.Helper()
	f, err := engine.Import[In, Out](e, a, name, opts...)
	require.NoError(t, err)
	return f
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// learner is a small model with dropout and a checkpoint, and its two functions.
type learner struct {
	Up, Down  *nn.Linear
	Optimizer *optim.Optimizer
	train     *engine.Func[pair, T]
	predict   *engine.Func[T, T]
}

func newLearner(e *engine.Engine, opts ...engine.FuncOption) *learner {
	rng := rand.New(rand.NewPCG(1, 2))
	l := &learner{Up: nn.NewLinear(rng, 2, 8), Down: nn.NewLinear(rng, 8, 3)}
	l.Optimizer = optim.NewSGD(nn.Params(l), 0.1, optim.Momentum(0.9))
	forward := func(s scope, x T) T {
		return l.Down.Forward(s, checkpoint.Run(s, func(s scope) T { return nn.Dropout(s, l.Up.Forward(s, x).ReLU(), 0.25) }))
	}
	l.predict = engine.Compile(e, forward)
	l.train = engine.Compile(e, func(s scope, b pair) T {
		loss := nn.CrossEntropy(forward(s.WithTraining(true), b.X), b.Y)
		l.Optimizer.Minimize(s, loss)
		return loss
	}, opts...)
	return l
}

func lesson(labels ...int32) pair {
	return pair{tensor.From([]float32{1, -2, 0.5, 3}, 2, 2), tensor.From(labels)}
}

func (l *learner) export(t *testing.T) string {
	return exported(t, l, l.train.Entry("train", lesson(0, 0)), l.predict.Entry("predict", lesson().X))
}

func TestImportedTrainingResumesBitForBit(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		l, b := newLearner(e), lesson(2, 0)
		call(ctx, t, l.train, b)
		random := e.RandomState()
		a := loaded(t, l.export(t))
		train, predict := imported[pair, T](t, e, a, "train"), imported[T, T](t, e, a, "predict")

		resume := func(train *engine.Func[pair, T], predict *engine.Func[T, T], rate *tensor.Variable) (seen [][]float32) {
			e.SetRandomState(random)
			for range 3 {
				seen = append(seen, floats(t, call(ctx, t, train, b)), floats(t, call(ctx, t, predict, b.X)))
				require.NoError(t, rate.Store(scalar(0.3)))
			}
			return seen
		}
		var rate *tensor.Variable
		for name, v := range nn.Variables(l) {
			if v == l.Optimizer.Rate() {
				rate = a.Variables()[name]
			}
		}
		want := resume(l.train, l.predict, l.Optimizer.Rate())
		assert.Equal(t, want, resume(train, predict, rate))
		assert.NotEqual(t, want[1], want[3], "training changes the prediction")

		// A bad index fails as it did, line included, and changes nothing.
		_, wantErr := l.train.Call(ctx, lesson(1, 3))
		_, err := train.Call(ctx, lesson(1, 3))
		require.ErrorContains(t, wantErr, "export_test.go:")
		assert.EqualError(t, err, wantErr.Error())

		path, fresh := filepath.Join(t.TempDir(), "trained.safetensors"), newLearner(e)
		require.NoError(t, weights.Save(path, a.Variables()))
		require.NoError(t, weights.Load(path, fresh))
		assert.Equal(t, value(t, l.Up.Weight), value(t, fresh.Up.Weight))
	})
}

func TestAnArchiveNamesAllThatItsFunctionsWrite(t *testing.T) {
	e, x := enginetest.Open(t, "cpu"), tensor.Ones(2, 2)
	w := tensor.NewParam(tensor.Ones(2, 2))
	opt := optim.NewSGD([]*tensor.Variable{w}, 0.01, optim.Momentum(0.9))
	original := engine.Compile(e, func(s scope, x T) T {
		loss := x.MatMul(w.Get(s)).Sum().Scale(8) // which overflows until the scale has fallen
		opt.Minimize(s, loss)
		return loss
	}, engine.MixedPrecision())
	path, saved := exported(t, map[string]any{"W": w}, original.Entry("f", x)), filepath.Join(t.TempDir(), "state.safetensors")
	train := func(f *engine.Func[T, T], steps int) *engine.Func[T, T] {
		for range steps {
			call(t.Context(), t, f, x)
		}
		return f
	}
	first, second := loaded(t, path), loaded(t, path)
	train(imported[T, T](t, e, first, "f"), 7)
	require.NoError(t, weights.Save(saved, first.Variables()))
	require.NoError(t, weights.Load(saved, second.Variables()))
	resumed := train(imported[T, T](t, e, second, "f"), 3)

	train(original, 10)
	assert.Less(t, value(t, w)[0], float32(1))
	assert.Equal(t, value(t, w), value(t, second.Variables()["W"]))
	assert.Equal(t, value(t, original.LossScale()), value(t, resumed.LossScale()))
	assert.Same(t, second.Variables()["f.LossScale"], resumed.LossScale())
	assert.Contains(t, second.Variables(), "f.State.0")
}

func TestAFileIsTheSameFromEveryDeviceAndRunsOnEach(t *testing.T) {
	cpu, vulkan := enginetest.Open(t, "cpu"), enginetest.Open(t, vktest.Spec(t))
	losses := func(f *engine.Func[pair, T], e *engine.Engine) []float32 {
		e.SetRandomState(engine.RandomState{Seed: 5})
		return floats(t, tensor.Stack(0, call(t.Context(), t, f, lesson(2, 0)), call(t.Context(), t, f, lesson(2, 0))))
	}
	var files [][]byte
	for _, way := range [][2]*engine.Engine{{cpu, vulkan}, {vulkan, cpu}} {
		from, to := way[0], way[1]
		l := newLearner(from)
		call(t.Context(), t, l.predict, lesson().X) // so that the weights are on the device
		path := l.export(t)
		assert.InDeltaSlice(t, losses(l.train, from), losses(imported[pair, T](t, to, loaded(t, path), "train"), to), 1e-5)
		files = append(files, contentOf(t, path))
	}
	assert.Equal(t, files[0], files[1])
}

func TestEveryIntegerTypeAndBitOpIsExported(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	f := engine.Compile(e, func(_ scope, x T) T {
		high := x.Bitcast(tensor.Int8).Cast(tensor.Int16).ShiftRight(tensor.Scalar[int16](1)).Cast(tensor.Uint16).Cast(tensor.Uint32)
		return high.Cast(tensor.Uint64).ShiftLeft(tensor.From([]uint64{4, 8})).Or(tensor.Full(tensor.Uint64, 1<<63)).Not()
	})
	x := tensor.From([]uint8{0x80, 6})
	got, err := imported[T, T](t, e, loaded(t, exported(t, nil, f.Entry("f", x))), "f").Call(t.Context(), x)
	require.NoError(t, err)
	values, err := tensor.Values[uint64](got)
	require.NoError(t, err)
	assert.Equal(t, []uint64{^uint64(1<<63 | 0xffc0<<4), ^uint64(1<<63 | 3<<8)}, values)
}

func TestAnImportedFunctionIsExportedAgain(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	l := newLearner(e, engine.MixedPrecision())
	a := loaded(t, l.export(t))
	train := imported[pair, T](t, e, a, "train")
	call(t.Context(), t, train, lesson(1, 2))
	again := loaded(t, exported(t, a.Variables(), train.Entry("step", lesson(0, 0))))
	got := floats(t, call(t.Context(), t, imported[pair, T](t, e, again, "step"), lesson(1, 2)))

	e.SetRandomState(engine.RandomState{})
	call(t.Context(), t, l.train, lesson(1, 2))
	assert.Equal(t, floats(t, call(t.Context(), t, l.train, lesson(1, 2))), got)
	assert.Equal(t, value(t, l.Down.Weight), value(t, again.Variables()["Down.Weight"]))
}

func TestAnImportedCheckpointStillSavesMemory(t *testing.T) {
	e, x := enginetest.Open(t, "cpu"), tensor.Zeros(256, 16)
	var arenas []int64
	for _, run := range []func(scope, func(scope) T, ...checkpoint.Option) T{
		checkpoint.Run[T], func(s scope, f func(scope) T, _ ...checkpoint.Option) T { return f(s) },
	} {
		w := tensor.NewParam(tensor.Zeros(16, 16))
		f := engine.Compile(e, func(s scope, x T) T {
			layer := func(x T) T { return x.MatMul(w.Get(s)).Tanh() }
			for range 4 {
				x = run(s, func(scope) T { return layer(layer(layer(layer(x)))) })
			}
			return s.Grad(x.Sum(), w)[0]
		})
		want, err := f.Prepare(t.Context(), x)
		require.NoError(t, err)
		got, err := imported[T, T](t, e, loaded(t, exported(t, nil, f.Entry("f", x))), "f").Prepare(t.Context(), x)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		arenas = append(arenas, got.Arena)
	}
	assert.Less(t, arenas[0], arenas[1])
}

func TestExportRunsNothingAndHoldsTheWeightsOnce(t *testing.T) {
	const count, size, tableSize = 16, 1 << 20, 64 << 10
	e := enginetest.Open(t, "cpu")
	variables := make([]*tensor.Variable, count)
	for i := range variables {
		variables[i] = tensor.NewVariable(tensor.Zeros(size / 4))
	}
	f := engine.Compile(e, func(s scope, x T) T {
		for _, v := range variables {
			v.Set(s, v.Get(s).Add(s.Uniform()))
		}
		return x.Add(tensor.From(make([]float32, tableSize/4)).Sum()) // made anew for each signature
	})
	call(t.Context(), t, f, vec(1))
	work, random, first := e.Work(), e.RandomState(), value(t, variables[0])[0]

	allocated := func(do func()) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		do()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	var path string
	assert.Less(t, allocated(func() { path = exported(t, variables, f.Entry("f", vec(1), vec(1, 2)), f.Entry("g", vec(1))) }), uint64(3*size))
	assert.Less(t, allocated(func() { loaded(t, path) }), uint64((count+1)*size))
	assert.InDelta(t, count*size+tableSize, len(contentOf(t, path)), tableSize/2)
	assert.Equal(t, work.Dispatches, e.Work().Dispatches)
	assert.Equal(t, random, e.RandomState())
	assert.Equal(t, first, value(t, variables[0])[0])
}

func TestAFailedExportSaysWhyAndKeepsTheOldFile(t *testing.T) {
	type (
		double struct{}
		half   struct{}
		hidden struct{ count int }
	)
	e := enginetest.Open(t, "cpu")
	v, released := tensor.NewVariable(vec(1)), tensor.NewVariable(vec(1))
	released.Release()
	good := engine.Compile(e, triple).Entry("f", vec(1))
	path := exported(t, nil, good)
	old := contentOf(t, path)
	anything := func(in ...any) engine.Entry {
		return engine.Compile(e, func(s scope, in any) any {
			switch in.(type) {
			case double:
				return v.Get(s).Scale(2)
			case hidden:
				return hidden{1}
			}
			return v.Get(s)
		}).Entry("f", in...)
	}
	export := func(named any, entries ...engine.Entry) error {
		return engine.Export(t.Context(), path, named, entries...)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, err := range map[string]error{
		"nothing to export":                     export(nil),
		`"f" has no example`:                    export(nil, anything()),
		"a variable has no name":                export(v, good),
		`two variables are named "a.b"`:         export(map[string]any{"a.b": v, "a": map[string]any{"b": released}}, good),
		`variable "0": the variable was releas`: export([]any{released, v}, anything(half{})),
		`no function uses "0"`:                  export([]any{v}, good),
		"not a regular file":                    engine.Export(cancelled, filepath.Dir(path), nil, good),
		"two different graphs":                  export(nil, anything(double{}, half{})),
		"the function also closes over":         export(nil, anything(v)),
		"must be strings or integers":           export(nil, anything(map[float64]int{1: 1})),
		"example 1: function":                   export(nil, anything(1, func() {})),
		"in the result, the value is of type":   export(nil, anything(hidden{})),
		"field count is not exported":           export(nil, engine.Compile(e, func(scope, none) hidden { return hidden{} }).Entry("f", none{})),
		"context canceled":                      engine.Export(cancelled, path, nil, good),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, old, contentOf(t, path))
	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestCarriedKernelsSpareAnotherProgramItsShaders(t *testing.T) {
	type reversed struct{ Y, X T }
	generated := func(path string, trust bool, opts ...engine.Option) int64 {
		e, a := enginetest.Open(t, vktest.Spec(t), append(opts, engine.CacheDir(""))...), loaded(t, path)
		if trust {
			a.TrustKernels(e)
		}
		got := call(t.Context(), t, imported[reversed, T](t, e, a, "f"), reversed{X: vec(1, 2), Y: vec(3, 5)})
		assert.Equal(t, []float32{-10, -15}, floats(t, got))
		return e.Work().ShadersGenerated
	}
	const variable = "REPRISE_TEST_EXPORTED"
	if path := os.Getenv(variable); path != "" {
		assert.Zero(t, generated(path, true))
		return
	}
	entry := func(e *engine.Engine) engine.Entry {
		return engine.Compile(e, func(_ scope, p pair) T { return p.X.Sub(p.Y).Scale(5) }).Entry("f", pair{vec(0, 0), vec(0, 0)}).WithKernels()
	}
	path := exported(t, nil, entry(enginetest.Open(t, vktest.Spec(t))))
	assert.Positive(t, generated(path, false), "they are used only if trusted")
	assert.Positive(t, generated(path, true, engine.PlainKernels()), "a device with other traits ignores them")
	assert.Positive(t, generated(exported(t, nil, entry(enginetest.Open(t, "cpu"))), true), "the CPU has none")
	loaded(t, path).TrustKernels(enginetest.Open(t, "cpu"))

	// A byte more makes this test another executable, with the same Reprise.
	self, err := os.Executable()
	other := filepath.Join(t.TempDir(), filepath.Base(self))
	require.NoError(t, errors.Join(err, os.WriteFile(other, append(contentOf(t, self), 0), 0o700)))
	child := exec.CommandContext(t.Context(), other, "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+path)
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "--- PASS")

	otherBuild(t, path)
	assert.Positive(t, generated(path, true), "another Reprise ignores them")
}

// otherBuild makes a file seem to be from another generator of shaders.
func otherBuild(t *testing.T, path string) {
	file, digest := contentOf(t, path), []byte(vkshaders.Digest())
	body := bytes.Replace(file[:len(file)-sha256.Size], digest, bytes.Repeat([]byte{'0'}, len(digest)), 1)
	sum := sha256.Sum256(body)
	require.NoError(t, os.WriteFile(path, append(body, sum[:]...), 0o600))
}
