// Package mpitest runs a test as several ranks, by starting the test binary again under mpiexec.
//
// Each rank runs the whole test up to that point again, so what comes before it
// should be cheap, or be left out if [IsRank]. One test or subtest starts one job.
package mpitest

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
)

// dirVariable marks a process as a rank, and names the folder that it shares with its parent.
const dirVariable = "REPRISE_TEST_RANKS_DIR"

// IsRank reports whether this process was started by [Launcher.Try].
func IsRank() bool { return os.Getenv(dirVariable) != "" }

// Launcher is one MPI's mpiexec.
type Launcher struct {
	Name string // "openmpi" or "mpich"
	Path string
}

// Each runs a subtest for each MPI under REPRISE_TEST_LONG=1, and otherwise for the
// first that is installed. One that is missing is skipped, or fails in CI's long tests.
func Each(t *testing.T, test func(*testing.T, Launcher)) {
	long := os.Getenv("REPRISE_TEST_LONG") == "1"
	for _, name := range []string{"mpich", "openmpi"} {
		l := find(name)
		t.Run(name, func(t *testing.T) {
			if l.Path == "" {
				const advice = "there is no mpiexec of %s; on Debian, apt-get install mpich openmpi-bin"
				if long && os.Getenv("CI") == "true" {
					t.Fatalf(advice, name)
				}
				t.Skipf(advice, name)
			}
			test(t, l)
		})
		if l.Path != "" && !long {
			return
		}
	}
}

func find(name string) Launcher {
	if path, err := exec.LookPath("mpiexec." + name); err == nil {
		return Launcher{name, path}
	}
	// Other systems than Debian have one mpiexec.
	version, err := exec.Command("mpiexec", "--version").Output()
	if err != nil || strings.Contains(string(version), "HYDRA") != (name == "mpich") {
		return Launcher{Name: name}
	}
	return Launcher{name, "mpiexec"}
}

// Command returns the command that runs a program as so many ranks, even on fewer cores.
// The ranks get its environment.
func (l Launcher) Command(ctx context.Context, ranks int, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.Path, append([]string{"-n", strconv.Itoa(ranks), program}, args...)...)
	cmd.Env = append(os.Environ(), "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		"OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // which it passes on to the ranks
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// Job is a job that has ended.
type Job struct {
	Dir    string // a folder that the ranks shared
	Output string
	Err    error // nil if every rank passed
}

// hang is how long a job may take.
const hang = 5 * time.Minute

// Try runs body on each of so many ranks, with a folder that they share and with more
// environment variables, and returns how that ended. In a rank it does not return.
func (l Launcher) Try(t *testing.T, ranks int, body func(t *testing.T, w *dist.World, dir string), env ...string) Job {
	t.Helper()
	if IsRank() {
		w, err := dist.Join()
		require.NoError(t, err)
		require.Equal(t, ranks, w.Size())
		t.Cleanup(func() { assert.NoError(t, w.Close()) })
		body(t, w, os.Getenv(dirVariable))
		t.SkipNow() // the rest is the parent's; a test that has failed still fails
	}
	self, err := os.Executable()
	require.NoError(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	job, cmd := Job{Dir: t.TempDir()}, l.Command(ctx, ranks, self, "-test.run="+pattern, "-test.v")
	cmd.Env = append(append(cmd.Env, dirVariable+"="+job.Dir), env...)
	output, err := cmd.CombinedOutput()
	job.Output, job.Err = string(output), err
	require.NoError(t, ctx.Err(), "the job hung:\n%s", output)
	require.NotContains(t, job.Output, "no tests to run")
	return job
}

// Run is Try for a job that must pass. It returns the ranks' folder.
func (l Launcher) Run(t *testing.T, ranks int, body func(t *testing.T, w *dist.World, dir string), env ...string) string {
	t.Helper()
	job := l.Try(t, ranks, body, env...)
	require.NoError(t, job.Err, job.Output)
	return job.Dir
}
