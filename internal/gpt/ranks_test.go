package gpt_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

var (
	long  = os.Getenv("REPRISE_TEST_LONG") == "1"
	alone = new(dist.World)
	small = gpt.Config{Tokens: 256, Length: 8, Width: 32, Layers: 2, Heads: 2}
)

// spread is optim.DataParallel or optim.Sharded.
type spread func(optim.World, any) optim.Option

var spreads = map[string]spread{"plain": optim.DataParallel, "sharded": optim.Sharded}

// rows is the whole job's batch, which 2, 3 and 4 ranks cannot split evenly.
const rows = 7

// run is one rank's part in training a model.
type run struct {
	Model     *gpt.Model
	Optimizer *optim.Optimizer

	world *dist.World                                  `nn:"-"`
	step  *engine.Func[*tensor.Tensor, *tensor.Tensor] `nn:"-"`
}

func start(e *engine.Engine, w *dist.World, c gpt.Config, spread spread) *run {
	r := &run{Model: gpt.New(rand.New(rand.NewPCG(1, uint64(w.Rank()))), c), world: w}
	// The keys' bias has no gradient but rounding errors, which Adam's usual epsilon would turn into steps.
	r.Optimizer = optim.NewAdamW(nn.Params(r.Model), 3e-3, optim.Epsilon(1e-5), optim.Clip(1), spread(w, r.Model))
	r.step = engine.Compile(e, func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
		loss, share := r.Model.Loss(s, text), float64(text.Dim(0))/rows
		r.Optimizer.MinimizeWeighted(s, loss, tensor.Scalar(text.Dim(0)))
		if w == alone {
			return loss
		}
		return w.AllReduce(s, loss.Scale(share))
	}, engine.TraceOnce())
	return r
}

// train returns the job's loss at each step. The text counts upwards from any of 16 letters.
func (r *run) train(t *testing.T, from, to int) (losses []float32) {
	for step := from; step < to; step++ {
		rng, text := rand.New(rand.NewPCG(2, uint64(step))), make([]int32, 0)
		for range rows {
			first := rng.Int32N(16)
			for i := range int32(small.Length + 1) {
				text = append(text, 'a'+(first+i)%16)
			}
		}
		rank, size := r.world.Rank(), r.world.Size()
		loss, err := r.step.Call(t.Context(), tensor.From(text).Reshape(rows, -1).Slice(0, rank*rows/size, (rank+1)*rows/size))
		require.NoError(t, err)
		losses = append(losses, enginetest.Floats(t, loss)...)
	}
	return losses
}

func valuesOf(t *testing.T, model any) (values []float32) {
	for _, v := range nn.Variables(model) {
		value, err := v.Load()
		require.NoError(t, err)
		values = append(values, enginetest.Floats(t, value.Cast(tensor.Float32))...)
	}
	return values
}

// distance is NaN if any value is.
func distance(a, b []float32) (greatest float64) {
	for i := range a {
		greatest = max(greatest, math.Abs(float64(a[i]-b[i])))
	}
	return greatest
}

func TestRanksFollowOneProcess(t *testing.T) {
	const steps = 50
	job := func(t *testing.T, l mpitest.Launcher, size int, device string) {
		small := small
		if device != "cpu" { // compiling shaders takes most of the time
			small.Layers = 1
		}
		dir := l.Run(t, size, func(t *testing.T, w *dist.World, dir string) {
			e := enginetest.Open(t, device)
			for _, name := range []string{"plain", "sharded"} {
				r := start(e, w, small, spreads[name])
				losses := r.train(t, 0, steps)
				data, err := binary.Append(nil, binary.LittleEndian, valuesOf(t, r))
				require.NoError(t, err)
				digest := sha256.Sum256(data)
				all, err := ranks.Current().Gather("a digest", digest[:])
				require.NoError(t, err)
				assert.Equal(t, all[0], digest[:], "%s: the bits are not rank 0's", name)
				require.NoError(t, weights.SaveState(filepath.Join(dir, name), r.Model, losses))

				if device == "cpu" {
					sample, err := r.Model.Continue(t.Context(), e, []byte("abcdefgh"), 4, 0.01)
					require.NoError(t, err)
					assert.Equal(t, "ijkl", string(sample), name)
				}
			}
		})
		reference := start(enginetest.Open(t, "cpu"), alone, small, optim.DataParallel)
		want := reference.train(t, 0, steps)
		require.Less(t, want[steps-1], want[0]/4)
		for name := range spreads {
			var losses []float32
			model := gpt.New(rand.New(rand.NewPCG(0, 0)), small)
			require.NoError(t, weights.LoadState(filepath.Join(dir, name), model, &losses))
			ofLosses, ofWeights := distance(want, losses), distance(valuesOf(t, reference.Model), valuesOf(t, model))
			t.Logf("%s: the losses are within %.1e, and the weights within %.1e", name, ofLosses, ofWeights)
			assert.Less(t, max(ofLosses, ofWeights), 1e-4, name)
		}
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for size := 2; size == 2 || long && size <= 4; size++ {
			t.Run(fmt.Sprint(size, " on cpu"), func(t *testing.T) { job(t, l, size, "cpu") })
		}
		if long && l.Name == "mpich" { // the device's part does not depend on the library
			t.Run("2 on vulkan", func(t *testing.T) { job(t, l, 2, vktest.Spec(t)) })
		}
	})
}

// withMPICH runs a long test that does not depend on the library.
func withMPICH(t *testing.T, test func(*testing.T, mpitest.Launcher)) {
	if !long {
		t.Skip("set REPRISE_TEST_LONG=1")
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if l.Name == "mpich" {
			test(t, l)
		}
	})
}

// The batch is so small that the device's memory is nearly all weights, gradients and moments.
func TestFourRanksEachNeedLittleMoreThanAQuarterOfTheMemory(t *testing.T) {
	peak := func(t *testing.T, w *dist.World, dir string) int64 {
		e := enginetest.Open(t, "cpu")
		r := start(e, w, gpt.Config{Tokens: 256, Length: 8, Width: 192, Layers: 6, Heads: 4}, optim.Sharded)
		r.train(t, 0, 2)
		require.NoError(t, weights.SaveState(filepath.Join(dir, "state"), r, 2))
		require.NoError(t, weights.Load(filepath.Join(dir, "state"), r))
		return e.Memory().Peak
	}
	withMPICH(t, func(t *testing.T, l mpitest.Launcher) {
		dir := l.Run(t, 4, func(t *testing.T, w *dist.World, dir string) {
			require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(w.Rank())), fmt.Append(nil, peak(t, w, dir)), 0o666))
		})
		one := peak(t, alone, dir)
		stat, err := os.Stat(filepath.Join(dir, "state"))
		require.NoError(t, err)
		t.Logf("one process peaks at %d bytes", one)
		one = min(one, stat.Size()*4/3) // without activations: the file has all but the gradients
		for rank := range 4 {
			var own int64
			text, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(rank)))
			require.NoError(t, err)
			_, err = fmt.Sscan(string(text), &own)
			require.NoError(t, err)
			t.Logf("rank %d peaks at %d bytes, %.1f%% of %d", rank, own, 100*float64(own)/float64(one), one)
			assert.LessOrEqual(t, float64(own), 0.35*float64(one))
		}
	})
}

// sharedVariable tells the ranks of two jobs of one folder.
const sharedVariable = "REPRISE_TEST_SHARED_DIR"

func die() {
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Signal(syscall.SIGKILL)
	time.Sleep(time.Minute)
}

// fatal is a value whose reader is killed.
type fatal struct{}

func (fatal) Pieces(int, func(int, []byte) error) error { die(); return nil }
func (fatal) Release()                                  {}

func TestTheLastSaveOutlivesARankThatIsKilledAndResumesOnOtherRanks(t *testing.T) {
	const saved, steps = 4, 8
	// inSave kills a rank as it reads its shard of the last tensor of floats.
	inSave := func(victim int) func(*testing.T, *engine.Engine, *run, string) {
		return func(t *testing.T, _ *engine.Engine, r *run, path string) {
			last := tensor.NewVariable(tensor.Zeros(100))
			require.NoError(t, (*exec.Variable)(last).SpreadAs(exec.Sharded))
			if r.world.Rank() == victim {
				require.NoError(t, exec.Writer{}.Store((*exec.Variable)(last), fatal{}))
			}
			_ = weights.SaveState(path, map[string]any{"a": r, "z": last}, saved+1)
		}
	}
	cases := []struct {
		name    string
		kill    func(t *testing.T, e *engine.Engine, r *run, path string)
		resumed string
		size    int
	}{
		{"the writer, in a save", inSave(0), "sharded", 2},
		{"another, in a save", inSave(2), "plain", 2},
		{"in a step", func(t *testing.T, e *engine.Engine, r *run, _ string) {
			_ = engine.Run(t.Context(), e, func(s *tensor.Scope) error {
				r.Optimizer.Minimize(s, r.Model.Loss(s, tensor.Full(tensor.Int32, 1, 1, 2))) // which has sent its gradients, and written nothing
				if r.world.Rank() == 1 {
					die()
				}
				return nil
			})
		}, "sharded", 4},
	}
	resume := func(t *testing.T, w *dist.World, spread spread, path string) *run {
		var done int
		r := start(enginetest.Open(t, "cpu"), w, small, spread)
		require.NoError(t, weights.LoadState(path, r, &done))
		require.Equal(t, saved, done)
		r.train(t, done, steps)
		return r
	}
	withMPICH(t, func(t *testing.T, l mpitest.Launcher) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				shared := t.TempDir()
				path := func() string { return filepath.Join(cmp.Or(os.Getenv(sharedVariable), shared), "state") }
				t.Run("killed", func(t *testing.T) {
					job := l.Try(t, 3, func(t *testing.T, w *dist.World, _ string) {
						e := enginetest.Open(t, "cpu")
						r := start(e, w, small, optim.Sharded)
						r.train(t, 0, saved)
						require.NoError(t, weights.SaveState(path(), r, saved))
						r.train(t, saved, saved+1)
						c.kill(t, e, r, path())
					}, sharedVariable+"="+shared)
					require.Error(t, job.Err)
					require.Contains(t, job.Output, "Killed")
				})
				t.Run("resumed", func(t *testing.T) {
					l.Run(t, c.size, func(t *testing.T, w *dist.World, _ string) {
						require.NoError(t, weights.Save(path()+".end", resume(t, w, spreads[c.resumed], path())))
					}, sharedVariable+"="+shared)

					e := enginetest.Open(t, "cpu")
					uninterrupted, onRanks := start(e, alone, small, optim.DataParallel), start(e, alone, small, optim.DataParallel)
					uninterrupted.train(t, 0, steps)
					require.NoError(t, weights.Load(path()+".end", onRanks))
					want := valuesOf(t, uninterrupted)
					assert.Less(t, distance(want, valuesOf(t, onRanks)), 1e-4)
					assert.Less(t, distance(want, valuesOf(t, resume(t, alone, optim.Sharded, path()))), 1e-4)
				})
			})
		}
	})
}
