package engine_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func TestAContextsModeIsItsOwn(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		f := engine.Compile(open(), triple)
		checkTriple(t.Context(), t, f, 4)
		var wg sync.WaitGroup
		for _, mode := range enginetest.AllModes {
			wg.Go(func() {
				for range 50 {
					out, err := f.Call(engine.WithMode(t.Context(), mode), vec(1, 2, 3, float32(mode)))
					assert.NoError(t, err)
					assert.Equal(t, vec(3, 6, 9, 3*float32(mode)).String(), out.String())
				}
			})
		}
		wg.Wait()
		checkTriple(t.Context(), t, f, 4)
		assert.Equal(t, engine.Stats{Calls: 152, EagerCalls: 50, Compiles: 1, Captures: 1, Replays: 52}, f.Stats())
	})
}

func TestTheContextOutranksTheOptionAndTheEnvironment(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		// traced reports whether a function, and one that it applies, are traced.
		traced := func(ctx context.Context, e *engine.Engine, opts ...engine.FuncOption) [2]bool {
			inner := engine.Compile(e, func(s scope, _ none) bool { return s.Tracing() })
			return call(ctx, t, engine.Compile(e, func(s scope, _ none) [2]bool { return [2]bool{s.Tracing(), inner.Apply(s, none{})} }, opts...), none{})
		}
		e, ctx := open(), t.Context()
		assert.Equal(t, [2]bool{true, true}, traced(ctx, e))
		assert.Equal(t, [2]bool{false, true}, traced(engine.WithMode(ctx, engine.Eager), e, engine.DefaultMode(engine.Captured)))
		assert.Equal(t, [2]bool{false, false}, traced(engine.WithoutCompile(ctx), e))

		t.Setenv("REPRISE_MODE", "Eager")
		e = open()
		assert.Equal(t, [2]bool{false, false}, traced(ctx, e))
		assert.Equal(t, [2]bool{true, true}, traced(ctx, e, engine.DefaultMode(engine.Compiled)))

		t.Setenv("REPRISE_MODE", "fast")
		_, err := engine.Open()
		assert.EqualError(t, err, `REPRISE_MODE: there is no mode "fast"; the choices are eager, compiled and captured`)
	})
}

func TestPrepareRunsNothing(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e, v := open(), tensor.NewVariable(tensor.Ones(1000))
		f := engine.Compile(e, func(s scope, x T) T {
			v.Set(s, v.Get(s).Add(s.Uniform(1000)))
			return x.CumSum(0).CumSum(0)
		})
		need, err := f.Prepare(t.Context(), tensor.Zeros(2000))
		require.NoError(t, err)
		assert.GreaterOrEqual(t, need.Arena, int64(8000))
		assert.InDelta(t, need.Arena+4000, need.Live, 16)
		assert.Equal(t, need.Live+16000, need.Peak)
		assert.Zero(t, e.Work().Dispatches)
		assert.Zero(t, e.RandomState().Calls)
		assert.Equal(t, slices.Repeat([]float32{1}, 1000), value(t, v))
		assert.Equal(t, engine.Stats{Compiles: 1, Captures: 1}, f.Stats())

		assert.Equal(t, float32(3), floats(t, call(t.Context(), t, f, tensor.Ones(2000)))[1])
		assert.Equal(t, engine.Stats{Calls: 1, Compiles: 1, Captures: 1, Replays: 1}, f.Stats())
		assert.Equal(t, need.Arena, e.Memory().Arena)
	})
}

func TestBorrowedResultsExpire(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, size := range []int{2, 5000} {
			f := engine.Compile(e, triple, engine.BorrowResults())
			first := call(ctx, t, f, tensor.Ones(size))
			assert.Equal(t, float32(3), floats(t, first)[size-1])
			derived := first.Sum()
			second := call(ctx, t, f, first)
			assert.Equal(t, float32(9), floats(t, second)[size-1])
			for _, stale := range []T{first, derived} {
				_, err := tensor.Values[float32](stale)
				assert.ErrorContains(t, err, "was a borrowed result, and its function has been called again")
			}
			_, err := f.Call(ctx, first)
			assert.ErrorContains(t, err, "was a borrowed result")

			// Another function reads one where it lies.
			downloaded := e.Work().Downloaded
			sum := call(ctx, t, engine.Compile(e, func(_ scope, x T) T { return x.Sum() }), second)
			assert.Equal(t, []float32{float32(9 * size)}, floats(t, sum))
			assert.LessOrEqual(t, e.Work().Downloaded-downloaded, int64(4))
		}
	})
}

func TestInputsStayOnTheDeviceAndStartedCallsKeepTheirOrder(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := engine.Compile(e, triple)
		x := call(ctx, t, f, tensor.Ones(5000))
		before := e.Work()
		call(ctx, t, f, x)
		assert.Equal(t, [2]int64{before.Uploaded, before.Downloaded}, [2]int64{e.Work().Uploaded, e.Work().Downloaded})

		// The first call is held up, and the others' inputs go up meanwhile.
		digits, proceed := tensor.NewVariable(scalar(0)), make(chan struct{})
		push := engine.Compile(e, func(s scope, x T) T {
			<-proceed
			digits.Set(s, digits.Get(s).Scale(10).Add(x.Max()))
			return digits.Get(s)
		})
		var pending []*engine.Pending[T]
		for i := range 4 {
			pending = append(pending, push.Start(ctx, tensor.Full(tensor.Float32, float64(i+1), 5000)))
		}
		if e.Device().Spec != "cpu" {
			assert.GreaterOrEqual(t, e.Work().Uploaded-before.Uploaded, int64(4*4*5000))
		}
		close(proceed)
		for i, want := range []float32{1, 12, 123, 1234} {
			out, err := pending[i].Wait()
			require.NoError(t, err)
			assert.Equal(t, []float32{want}, floats(t, out))
		}
	})
}

func TestCloseWaitsForWorkInFlight(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		v := tensor.NewVariable(tensor.Ones(5000))
		f := engine.Compile(e, func(s scope, x T) T { return x.Mul(v.Get(s)).Sum() })
		large := call(ctx, t, engine.Compile(e, triple), tensor.Ones(5000))
		var pending []*engine.Pending[T]
		var wg sync.WaitGroup
		for range 8 {
			pending = append(pending, f.Start(ctx, scalar(2)))
			wg.Go(func() {
				var err error
				for err == nil {
					_, err = f.Call(ctx, scalar(2))
				}
				assert.ErrorIs(t, err, engine.ErrClosed)
			})
		}
		require.NoError(t, e.Close())
		wg.Wait()
		for _, p := range pending {
			out, err := p.Wait()
			require.NoError(t, err)
			assert.Equal(t, []float32{10000}, floats(t, out))
		}
		require.NoError(t, e.Close())
		assert.Zero(t, e.Memory())

		_, err := f.Start(ctx, scalar(2)).Wait()
		assert.ErrorIs(t, err, engine.ErrClosed)
		_, err = tensor.Values[float32](large)
		assert.ErrorIs(t, err, engine.ErrClosed)
		_, err = v.Load()
		assert.ErrorIs(t, err, engine.ErrClosed)
		assert.ErrorIs(t, engine.Run(ctx, e, func(scope) error { return nil }), engine.ErrClosed)
		large.Release()
		f.Reset()
	})
}

func TestADeviceIsNamedInAnyCase(t *testing.T) {
	t.Setenv("REPRISE_DEVICE", " CPU\r\n")
	assert.Equal(t, "cpu", enginetest.Open(t, "").Device().Spec)
	_, err := engine.Open(engine.Device("cuda"))
	assert.ErrorContains(t, err, `there is no device "cuda"; the choices are "auto", "cpu", "vulkan" and "vulkan:N"`)
	for _, d := range engine.Devices() {
		assert.Equal(t, d.Spec+" ("+d.Name+")", fmt.Sprint(d))
		assert.Equal(t, d.Name, enginetest.Open(t, d.Spec).Device().Name)
	}
}

// Drivers are looked for once, so this runs in a process of its own.
func TestWithoutADriverTheCPUSaysWhy(t *testing.T) {
	const child = "REPRISE_TEST_NO_DRIVER"
	if os.Getenv(child) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1", "VK_ICD_FILENAMES=none.json", "VK_DRIVER_FILES=none.json")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	info := enginetest.Open(t, "auto").Device()
	assert.Equal(t, "cpu", info.Spec)
	assert.Contains(t, info.Fallback, "Vulkan")
	for _, opts := range [][]engine.Option{{engine.Device("auto"), engine.RequireGPU()}, {engine.Device("vulkan")}} {
		_, err := engine.Open(opts...)
		assert.EqualError(t, err, info.Fallback)
	}
}
