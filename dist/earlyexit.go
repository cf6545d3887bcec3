package dist

import (
	"io"
	"os"
	"os/exec"
)

// reportEarlyExit prints a message if the process ends before cancel is called.
//
// MPICH's mpiexec kills all ranks as soon as one exits without leaving the job, and
// says nothing. A Go program has no hook at its exit, so a shell waits for that:
// it reads a pipe that closes with this process. Without a shell there is no message.
func reportEarlyExit(message string) (cancel func()) {
	cmd := exec.Command("/bin/sh", "-c", `trap '' INT TERM; read -r line || echo "$0" >&2`, message)
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return func() {}
	}
	return func() {
		_, _ = io.WriteString(pipe, "\n")
		_ = cmd.Wait()
	}
}
