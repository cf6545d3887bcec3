//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asCommand makes the test's program the command itself.
const asCommand = "RUN_AS_REPRISE"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// process starts the command after a shell's preamble, and returns the pipe that
// has both its outputs, once some text has come through that.
func process(t *testing.T, preamble, until string, args ...string) (*exec.Cmd, io.ReadCloser) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, "sh", append([]string{"-c", preamble + `exec "$0" "$@"`, os.Args[0]}, args...)...)
	command.Env = append(os.Environ(), asCommand+"=1")
	output, err := command.StdoutPipe()
	require.NoError(t, err)
	command.Stderr = command.Stdout
	require.NoError(t, command.Start())

	var seen string
	for lines := bufio.NewScanner(output); !strings.Contains(seen, until); seen += lines.Text() {
		require.True(t, lines.Scan(), seen)
	}
	return command, output
}

func statusOf(command *exec.Cmd) int {
	_ = command.Wait() // the status tells
	return command.ProcessState.ExitCode()
}

func finetuning(t *testing.T, out, steps string) []string {
	return []string{"finetune", "--model", tinyModels + "gpt2", "--data", fileOf(t, pangram), "--out", out, "--steps", steps, "--device=cpu"}
}

func TestSignalsSaveAFinetuneWhoseOutputHasClosed(t *testing.T) {
	for name, signals := range map[string][]syscall.Signal{
		"hang-up": {syscall.SIGHUP, syscall.SIGHUP}, "terminate": {syscall.SIGTERM}, "interrupt": {syscall.SIGINT},
	} {
		if signals[0] == syscall.SIGHUP && signal.Ignored(syscall.SIGHUP) {
			continue // the tests are under nohup, and so would the command be
		}
		out := t.TempDir()
		command, output := process(t, "", "step 1/", finetuning(t, out, "1000000")...)
		require.NoError(t, output.Close())
		for _, s := range signals {
			require.NoError(t, command.Process.Signal(s))
		}
		assert.Equal(t, exitInterrupted, statusOf(command), name)
		assert.FileExists(t, filepath.Join(out, stateFile), name)
	}
}

func TestAFinetuneUnderNohupOutlivesItsTerminal(t *testing.T) {
	out := t.TempDir()
	command, output := process(t, "trap '' HUP; exec >/dev/null; ", "step 1/", finetuning(t, out, "100")...)
	require.NoError(t, output.Close())
	require.NoError(t, command.Process.Signal(syscall.SIGHUP))
	assert.Zero(t, statusOf(command))
	assert.Contains(t, contentOf(t, out, stateFile), `\"Steps\":100`)
}

func TestSIGTERMEndsACommandThatIsStuckOnItsOutput(t *testing.T) {
	// The second line is cut with a warning, and what follows it is more than a pipe holds.
	input := fileOf(t, "a\n"+strings.Repeat("b ", 1000)+"\n"+strings.Repeat("c\n", 1000))
	command, _ := process(t, "", "warning", "embed", "--model", tinyModels+"bert", "--device=cpu", input)
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, exitInterrupted, statusOf(command))
}

func TestSIGTERMLetsAServersRequestFinish(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	address := free.Addr().String()
	command, output := process(t, "unset "+keyVariable+"; ", "serving", "serve", "--model", tinyModels+"llama", "--device=cpu", "--addr", address)

	const body = `{"prompt": "a", "max_tokens": 2}`
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	send := func(text string) int {
		_, err := io.WriteString(conn, text)
		require.NoError(t, err)
		response, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	head := fmt.Sprintf("POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	require.Equal(t, http.StatusContinue, send(head)) // so the request is in hand

	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "draining")
	assert.Equal(t, http.StatusOK, send(body))
	assert.Zero(t, statusOf(command))
}
