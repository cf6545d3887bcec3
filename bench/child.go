package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"
)

// runSelf runs this program again, with more variables in its environment, and
// decodes the lines that it writes. If it fails, it returns those that it has.
func runSelf[Row any](ctx context.Context, progress io.Writer, env []string, args ...string) ([]Row, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// A child that is killed cannot remove its temporary files.
	scratch, err := os.MkdirTemp("", "reprise-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	var out bytes.Buffer
	child := exec.CommandContext(ctx, self, args...)
	child.Env = append(append(os.Environ(), "TMPDIR="+scratch, "TMP="+scratch), env...)
	child.Stdout, child.Stderr, child.WaitDelay = &out, progress, time.Second
	if err = child.Run(); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	rows, readErr := readLines[Row](&out)
	return rows, errors.Join(err, readErr)
}
