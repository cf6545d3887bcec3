package weights_test

import (
	"bufio"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

type trainee struct {
	Up, Down  *nn.Linear
	Norm      *nn.BatchNorm
	Optimizer *optim.Optimizer
}

type progress struct {
	Random engine.RandomState
	Batch  int
}

// train runs up to a batch, from the state in path if there is one, and saves
// there. It depends on every kind of state: moments, a schedule, gradients that
// are pending, running averages, dropout and the place in the data.
func train(t *testing.T, e *engine.Engine, seed uint64, path string, until int) {
	rng := rand.New(rand.NewPCG(seed, 0))
	m := &trainee{Up: nn.NewLinear(rng, 4, 8), Down: nn.NewLinear(rng, 8, 1), Norm: nn.NewBatchNorm(8)}
	m.Optimizer = optim.NewAdamW(nn.Params(m), 0.01, optim.Accumulate(2), optim.Scheduled(optim.Cosine(5, 0.1)))
	step := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		s = s.WithTraining(true)
		h := nn.Dropout(s, m.Norm.Forward(s, m.Up.Forward(s, x)), 0.5)
		loss := nn.MSE(m.Down.Forward(s, h), x.SumKeep(1))
		m.Optimizer.Minimize(s, loss)
		return loss
	})

	p := progress{Random: e.RandomState()}
	if err := weights.LoadState(path, m, &p); err != nil {
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
	e.SetRandomState(p.Random)
	for ; p.Batch < until; p.Batch++ {
		_, err := step.Call(t.Context(), tensor.Linspace(0, float64(p.Batch+1), 24).Sin().Reshape(6, 4))
		require.NoError(t, err)
	}
	p.Random = e.RandomState()
	require.NoError(t, weights.SaveState(path, m, p))
}

func TestAResumedRunContinuesBitForBit(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		const seed = 1<<63 + 1 // which a float64 would round
		whole, resumed := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "state")
		train(t, open(engine.Seed(seed)), 1, whole, 8)
		train(t, open(engine.Seed(seed)), 1, resumed, 3)
		train(t, open(engine.Seed(2)), 2, resumed, 8)

		want, err := os.ReadFile(whole)
		require.NoError(t, err)
		got, err := os.ReadFile(resumed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func TestStateThatDoesNotFitChangesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	require.NoError(t, weights.SaveState(path, named{"w": filled(tensor.Float32, 1)}, progress{Batch: 3}))

	model, p, other := named{"w": filled(tensor.Float32, 5)}, progress{Batch: 9}, struct{ Batch int }{9}
	assert.ErrorContains(t, weights.LoadState(path, model, &other), `unknown field "Random"`)
	assert.ErrorContains(t, weights.LoadState(path, named{"v": model["w"]}, &p), "does not match")
	assert.ErrorContains(t, weights.LoadState(saved(t, model), model, &p), "no training state")
	assert.Equal(t, []any{[]float32{5}, 9, 9}, []any{floats(t, model["w"]), p.Batch, other.Batch})
}

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	model := named{"a": filled(tensor.Float32, 1), "b": filled(tensor.Float32, 1)}
	path := saved(t, model)
	model["b"].Release()
	assert.ErrorContains(t, weights.Save(path, model), `tensor "b": the variable was released`)
	assert.Equal(t, []string{"a", "b"}, opened(t, path).Names())
}

// child returns a command that runs this test again, with a variable set.
func child(t *testing.T, variable, value string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), variable+"="+value), os.Stderr
	return cmd
}

func TestAProcessKilledWhileSavingLeavesAWholeFile(t *testing.T) {
	const variable = "WEIGHTS_TEST_SAVE_TO"
	all := func(n int) named {
		return named{"a": filled(tensor.Float32, float64(n), 1<<19), "b": filled(tensor.Float32, float64(n), 1<<19)}
	}
	if path := os.Getenv(variable); path != "" {
		for n := 1; n < 1000; n++ {
			require.NoError(t, weights.SaveState(path, all(n), n))
			fmt.Println(n)
		}
		return
	}

	// A temporary file that is left over shows that a kill came in the midst of a save.
	for round, midst := 0, 0; midst < 3; round++ {
		require.Less(t, round, 100, "no kill came during a save")
		dir := t.TempDir()
		path := filepath.Join(dir, "state")
		cmd := child(t, variable, path)
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		require.True(t, bufio.NewScanner(out).Scan())
		time.Sleep(time.Duration(round+1) * 700 * time.Microsecond)
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())

		model, n := all(0), 0
		require.NoError(t, weights.LoadState(path, model, &n))
		for _, v := range model {
			assert.Equal(t, []float32{float32(n)}, slices.Compact(floats(t, v)))
		}
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		midst += len(files) - 1
	}
}
