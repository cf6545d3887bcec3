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
)

// job returns the command for a command line under mpiexec.
func job(t *testing.T, l mpitest.Launcher, ranks int, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	command := l.Command(ctx, ranks, os.Args[0], args...)
	command.Env = append(command.Env, asCommand+"=1")
	return command
}

func runJob(t *testing.T, l mpitest.Launcher, ranks int, args ...string) outcome {
	var stdout, stderr strings.Builder
	command := job(t, l, ranks, args...)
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
			command := job(t, l, ranks, args...)
			command.Stdout = &stdout
			pipe, err := command.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, command.Start())
			var notes string
			for lines := bufio.NewScanner(pipe); lines.Scan(); notes += lines.Text() + "\n" {
				if strings.HasPrefix(lines.Text(), "step 1/") {
					require.NoError(t, command.Process.Signal(os.Interrupt))
				}
			}
			statusOf(command) // each launcher has its own

			require.Contains(t, notes, "Stopped and saved")
			result := jsonLines(t, stdout.String()[strings.Index(stdout.String(), "{"):])[0] // MPICH writes of the signal there
			resumedAt, _ := result["resumed_at"].(float64)
			assert.Equal(t, saved, resumedAt)
			require.Greater(t, result["steps"], saved)
			saved = result["steps"].(float64)
		}
	})
}

func TestAJobsMistakeIsExplainedOnce(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		text, taken := fileOf(t, strings.Repeat(pangram, 5)), t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(taken, "config.json"), nil, 0o600))
		finetune := []string{"finetune", "--model", tinyModels + "gpt2", "--device=cpu", "--out"}
		// After a colon, mpiexec takes the command of further ranks.
		second := []string{":", "-n", "1", os.Args[0]}
		for want, args := range map[string][]string{
			"reaches only one rank":  {"train", "--text=-", ":", "-n", "1", os.Args[0], "train", "--text=-"},
			"on rank 1: open absent": append(append([]string{"train", "--device=cpu", "--text", text}, second...), "train", "--text=absent"),
			"has a model or an":      slices.Concat(finetune, []string{taken, "--data", text}, second, finetune, []string{taken, "--data", text}),
			"same run (other data)":  slices.Concat(finetune, []string{t.TempDir(), "--data", text}, second, finetune, []string{taken, "--data", fileOf(t, pangram)}),
		} {
			o := runJob(t, l, 1, args...)
			assert.Equal(t, exitFailed, o.status, o.stderr)
			assert.Contains(t, o.stderr, want)
			assert.Equal(t, 1, strings.Count(o.stderr, "reprise: error:"), o.stderr)
		}
	})
}
