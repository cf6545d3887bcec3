//go:build unix

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/test/vktest"
)

// job returns the command for a command line under mpiexec.
func job(t *testing.T, l mpitest.Launcher, ranks int, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	command := l.Command(ctx, ranks, program, args...)
	command.Env = append(command.Env, asCommand+"=1")
	return command
}

func runJob(t *testing.T, l mpitest.Launcher, ranks int, args ...string) outcome {
	var stdout, stderr strings.Builder
	command := job(t, l, ranks, os.Args[0], args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	require.NoError(t, command.Start())
	status := statusOf(command)
	return outcome{status: status, stdout: stdout.String(), stderr: stderr.String()}
}

// assertFollows checks that a job printed one result, with the losses of a lone process.
func assertFollows(t *testing.T, alone, together outcome, ranks int) {
	t.Helper()
	require.Zero(t, alone.status, alone.stderr)
	require.Zero(t, together.status, together.stderr)
	want, got := jsonLines(t, alone.stdout)[0], jsonLines(t, together.stdout)
	require.Len(t, got, 1)
	assert.EqualValues(t, 1, want["ranks"])
	assert.EqualValues(t, ranks, got[0]["ranks"])
	require.Contains(t, want, "last_loss")
	for key, value := range want {
		if strings.HasSuffix(key, "_loss") || strings.HasSuffix(key, "accuracy") {
			assert.InDelta(t, value, got[0][key], 1e-4, key)
		}
	}
	assert.Equal(t, 1, strings.Count(together.stderr, "Training on")+strings.Count(together.stderr, " parameters on"), together.stderr)
}

func TestTrainOnRanksFollowsOneProcess(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for _, batch := range []string{"--batch=7", "--batch=2"} { // uneven shares, and a rank with none
			args := []string{"train", "--text", fileOf(t, strings.Repeat(pangram, 5)), batch, "--steps=8", "--sample=5", "--device=cpu", "--json"}
			assertFollows(t, reprise(t, args...), runJob(t, l, 3, args...), 3)
		}
	})
}

func TestAFinetuneOnRanksFollowsOneProcess(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		var chats strings.Builder
		for i := range 12 { // of several lengths, so that the ranks count unlike numbers of tokens
			chats.WriteString(strings.Replace(chatRecord, "Ahoy", pangram[:3*i+1], 1) + "\n")
		}
		data := fileOf(t, chats.String())
		args := func() []string {
			return []string{"finetune", "--model", tinyModels + "llama", "--data", data, "--out", t.TempDir(), "--steps=6", "--rate=0.02", "--device=cpu", "--json"}
		}
		assertFollows(t, reprise(t, args()...), runJob(t, l, 3, args()...), 3)
	})
}

func TestAJobThatIsInterruptedResumesOnOtherRanks(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		data, out := fileOf(t, strings.Repeat(pangram, 20)), filepath.Join(t.TempDir(), "new")
		args := []string{"finetune", "--model", tinyModels + "gpt2", "--data", data, "--out", out, "--steps=1000000", "--device=cpu", "--json"}
		var saved float64
		for _, ranks := range []int{2, 3} {
			var stdout strings.Builder
			pids := t.TempDir()
			const notingPID = `echo $$ > "$0/$PMI_RANK$OMPI_COMM_WORLD_RANK"; exec "$@"`
			command := job(t, l, ranks, "sh", append([]string{"-c", notingPID, pids, os.Args[0]}, args...)...)
			command.Stdout = &stdout
			pipe, err := command.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, command.Start())
			var notes string
			for lines := bufio.NewScanner(pipe); lines.Scan(); notes += lines.Text() + "\n" {
				switch {
				case !strings.HasPrefix(lines.Text(), "step 1/"):
				case l.Name == "mpich" && ranks == 3: // Open MPI's launcher kills the ranks a second later, saved or not
					require.NoError(t, command.Process.Signal(os.Interrupt))
				default:
					require.NoError(t, exec.Command("sh", "-c", `kill -INT $(cat "$0/1")`, pids).Run())
				}
			}
			statusOf(command) // each launcher has its own

			require.Contains(t, notes, "Stopped and saved")
			_, object, _ := strings.Cut(stdout.String(), "{") // MPICH writes of the signal there
			result := jsonLines(t, "{"+object)[0]
			resumedAt, _ := result["resumed_at"].(float64)
			assert.Equal(t, saved, resumedAt)
			require.Greater(t, result["steps"], saved)
			saved = result["steps"].(float64)
		}
	})
}

// pair returns mpiexec's arguments for two ranks, of which the second has further flags.
func pair(first []string, second ...string) []string {
	return slices.Concat(first, []string{":", "-n", "1", os.Args[0]}, first, second)
}

func TestAJobsMistakeIsExplainedOnce(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		text, other, taken := fileOf(t, strings.Repeat(pangram, 5)), fileOf(t, pangram), t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(taken, "config.json"), nil, 0o600))
		train := []string{"train", "--device=cpu", "--text", text}
		finetune := []string{"finetune", "--model", tinyModels + "gpt2", "--device=cpu", "--data", text, "--out", t.TempDir()}
		for i, tc := range []struct {
			want string
			args []string
		}{
			{"on rank 1: open absent", pair(train, "--text=absent")},
			{"have other texts", pair(train, "--text", other)},
			{"same run (rank 8, not 4)", pair(append(finetune, "--alpha=1"), "--rank=4")},
			{"reaches only one rank", pair(append(train, "--text=/dev/stdin"))},
			{"reaches only one rank", pair(append(train, "--text=-"))},
			{"has a model or an", pair(append(finetune, "--out", taken))},
			{"same run (other data)", pair(finetune, "--data", other)},
			{"same run (another model", pair(finetune, "--model", tinyModels+"llama")},
		} {
			if i > 3 && !vktest.Long() {
				break
			}
			o := runJob(t, l, 1, tc.args...)
			assert.Equal(t, exitFailed, o.status, o.stderr)
			assert.Contains(t, o.stderr, tc.want)
			assert.Equal(t, 1, strings.Count(o.stderr, "reprise: error:"), o.stderr)
		}
	})
}

func TestMachinesThatShareNoDiskFinetuneAndAreToldHowToResume(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		out, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "absent")
		args := pair([]string{"finetune", "--model", tinyModels + "gpt2", "--device=cpu", "--data", fileOf(t, pangram), "--steps=1", "--out", out}, "--out", elsewhere)
		o := runJob(t, l, 1, args...)
		require.Zero(t, o.status, o.stderr)
		assert.FileExists(t, filepath.Join(out, "adapter_config.json"))
		assert.NoDirExists(t, elsewhere)
		assert.NotContains(t, o.stderr, "another kind of device")

		o = runJob(t, l, 1, args...)
		assert.Equal(t, exitFailed, o.status)
		assert.Contains(t, o.stderr, "on rank 1: this rank does not see the run")
	})
}

func TestARankOnAnotherKindOfDeviceIsPointedOut(t *testing.T) {
	vktest.SkipUnlessLong(t)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		args := pair([]string{"train", "--device=cpu", "--text", fileOf(t, pangram), "--steps=1", "--batch=2", "--sample=0"}, "--device", vktest.Spec(t))
		o := runJob(t, l, 1, args...)
		require.Zero(t, o.status, o.stderr)
		assert.Contains(t, o.stderr, "rank 1 has another kind of device")
	})
}
