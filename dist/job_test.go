//go:build unix

package dist_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

func sumOfOnes(t *testing.T, w *dist.World, e *engine.Engine, n int) error {
	return engine.Run(t.Context(), e, func(s *tensor.Scope) error {
		w.AllReduce(s, tensor.Ones(n))
		return nil
	})
}

func TestRanksThatDisagreeAllHearOfIt(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for i, tc := range []struct {
			name, want string
			stray      func(*testing.T, *dist.World, *engine.Engine) error
		}{
			{"shape", `rank 1 at AllReduce of float32\[5\]`, func(t *testing.T, w *dist.World, e *engine.Engine) error { return sumOfOnes(t, w, e, 5) }},
			{"kind", `rank 1 at AllGather of float32\[4\] \(.*job_test.go:\d+\)`, func(t *testing.T, w *dist.World, e *engine.Engine) error {
				_, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return w.AllGather(s, x) }).Call(t.Context(), tensor.Ones(4))
				return err
			}},
			{"condition", "whose condition is false", func(t *testing.T, _ *dist.World, e *engine.Engine) error {
				return engine.Run(t.Context(), e, func(s *tensor.Scope) error {
					sumWhen(s, tensor.Ones(4), tensor.Scalar(false))
					return nil
				})
			}},
			{"one has finished", "rank 1 at the end of its work", func(_ *testing.T, w *dist.World, _ *engine.Engine) error { return w.Close() }},
		} {
			t.Run(tc.name, func(t *testing.T) {
				if i > 0 {
					vktest.SkipUnlessLong(t)
				}
				l.Run(t, 2, func(t *testing.T, w *dist.World, _ string) {
					e := enginetest.Open(t, "cpu")
					require.NoError(t, sumOfOnes(t, w, e, 4))
					var err error
					if w.Rank() == 1 {
						err = tc.stray(t, w, e)
					} else {
						err = sumOfOnes(t, w, e, 4)
						assert.ErrorIs(t, w.Agree(nil), dist.ErrMismatch, "the job is over")
					}
					require.ErrorIs(t, err, dist.ErrMismatch)
					assert.Regexp(t, `rank 0 is at AllReduce of float32\[4\].*`+tc.want, err.Error())
					_ = w.Close() // it repeats the error
				})
			})
		}
	})
}

func TestARankThatDiesEndsTheJob(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for name, die := range map[string]func(){
			"killed": func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) },
			"failed": func() { syscall.Exit(1) },
			"left":   func() { syscall.Exit(0) },
		} {
			t.Run(name, func(t *testing.T) {
				if name != "killed" {
					vktest.SkipUnlessLong(t)
				}
				job := l.Try(t, 3, func(t *testing.T, w *dist.World, dir string) {
					e := enginetest.Open(t, "cpu")
					require.NoError(t, sumOfOnes(t, w, e, 4))
					if w.Rank() == 1 {
						require.NoError(t, os.WriteFile(filepath.Join(dir, "died"), nil, 0o600))
						die()
					}
					assert.Error(t, sumOfOnes(t, w, e, 4))
				})
				died, err := os.Stat(filepath.Join(job.Dir, "died"))
				require.NoError(t, err, job.Output)
				t.Logf("the job ended after %v: %v", time.Since(died.ModTime()), job.Err)
				if name != "left" || l.Name != "mpich" { // whose mpiexec may pass on the rank's status of 0
					require.Error(t, job.Err)
				}
				assert.Regexp(t, `rank 1|,1\]|BAD TERMINATION`, job.Output)
				assert.Less(t, time.Since(died.ModTime()), 30*time.Second)
			})
		}
	})
}

func TestWithoutTheLaunchersLibraryNoRankRunsAlone(t *testing.T) {
	const child = "DIST_TEST_JOIN"
	if os.Getenv(child) != "" {
		_, err := dist.Join()
		require.NoError(t, err)
		return
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		cases := map[string]string{"absent.so": "no usable MPI library"}
		if _, err := os.Stat("/etc/debian_version"); err == nil && vktest.Long() {
			cases["libc.so.6"] = "the library has no MPI_"
			cases[map[string]string{"mpich": "libmpi.so.40", "openmpi": "libmpich.so.12"}[l.Name]] = "the MPI library finds 1; use the mpiexec of|no usable MPI"
		}
		for library, want := range cases {
			cmd := l.Command(t.Context(), 2, os.Args[0], "-test.run=TestWithoutTheLaunchersLibrary")
			cmd.Env = append(cmd.Env, child+"=1", "REPRISE_MPI_LIBRARY="+library)
			output, err := cmd.CombinedOutput()
			require.Error(t, err, library)
			assert.Regexp(t, "mpiexec started this as one of 2 ranks, but .*("+want+")", string(output), library)
		}
	})
}

func TestALauncherThatGivesNoSizeStillMakesOneJob(t *testing.T) {
	vktest.SkipUnlessLong(t)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if l.Name != "mpich" {
			t.Skip("only MPICH's mpiexec has such a mode")
		}
		if !mpitest.IsRank() {
			script := filepath.Join(t.TempDir(), "mpiexec")
			require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\nexec "+l.Path+` -pmi-port "$@"`), 0o700))
			l.Path = script
		}
		l.Run(t, 2, func(t *testing.T, w *dist.World, _ string) {
			assert.Empty(t, os.Getenv("PMI_SIZE"))
			assert.NoError(t, sumOfOnes(t, w, enginetest.Open(t, "cpu"), 4))
		})
	})
}

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestARankIsAnOrdinaryGoProgram(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		l.Run(t, 2, func(t *testing.T, w *dist.World, _ string) {
			assert.Panics(t, func() { *map[int]*int{}[0] = 1 }, "MPI has taken SIGSEGV")

			cores, err := strconv.Atoi(os.Getenv("DIST_TEST_CORES"))
			require.NoError(t, err)
			assert.Contains(t, enginetest.Open(t, "cpu").Device().Name, " "+strconv.Itoa(max(cores/2, 1))+" thread")

			const slow = time.Second
			require.NoError(t, w.Agree(nil))
			before := processorTime(t)
			if w.Rank() == 0 {
				time.Sleep(slow)
			}
			require.NoError(t, w.Agree(nil))
			t.Log("waiting took", processorTime(t)-before)
			assert.Less(t, processorTime(t)-before, slow/5, "a rank spins while it waits")
		}, "DIST_TEST_CORES="+strconv.Itoa(runtime.GOMAXPROCS(0)), "GOMAXPROCS=")
	})
}

func TestAnEagerRankThatIsShortOfMemoryRepeatsNoCollective(t *testing.T) {
	vktest.SkipUnlessLong(t)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		l.Run(t, 2, func(t *testing.T, w *dist.World, dir string) {
			crowdedCache(t, rank{w, enginetest.Open(t, "cpu"), t.Context(), dir})
		})
	})
}

func TestOutOfMemoryOnOneRankIsOutOfMemoryOnAll(t *testing.T) {
	vktest.SkipUnlessLong(t)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		spec := vktest.Spec(t)
		l.Run(t, 2, func(t *testing.T, w *dist.World, _ string) {
			vktest.Configure(t, func(c *vktest.Config) { c.MaxMemory = 8 << 20 })
			e, total := enginetest.Open(t, []string{"cpu", spec}[w.Rank()]), tensor.NewVariable(tensor.Zeros())
			step := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) struct{} {
				total.Set(s, total.Get(s).Add(w.AllReduce(s, x.CumSum(0).Max())))
				return struct{}{}
			})
			for i, mode := range enginetest.AllModes {
				ctx := engine.WithMode(t.Context(), mode)
				_, err := step.Call(ctx, tensor.Ones(3<<20))
				require.ErrorIs(t, err, engine.ErrOutOfMemory)
				_, err = step.Start(ctx, tensor.Ones(3<<20)).Wait()
				require.ErrorIs(t, err, engine.ErrOutOfMemory)
				_, err = step.Start(ctx, tensor.Ones(5)).Wait()
				require.NoError(t, err)
				assert.Equal(t, []float32{float32(10 * (i + 1))}, load(t, total))
			}
		})
	})
}
