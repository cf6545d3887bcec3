package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// pytorchDevice stands in the report where a device's spec would.
const pytorchDevice = "pytorch"

// pytorch is reference/workloads.py in a child process, which the first request starts.
type pytorch struct {
	settings *settings
	stderr   io.Writer

	child    *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

// request asks for some calls to be timed. A task keeps its state from one to the next.
type request struct {
	Workload string `json:"workload"`
	Sizes    task   `json:"sizes"`
	Mode     string `json:"mode"`
	Calls    int    `json:"calls"`
}

// reply is sent once PyTorch's threads have gone to sleep.
type reply struct {
	Elapsed time.Duration `json:"nanoseconds"`
	Sample  []float64     `json:"sample"`
	Version string        `json:"version"`
}

// modes returns those of PyTorch's modes that are to be timed.
func (p *pytorch) modes() []string {
	switch {
	case p.settings.PyTorch == "":
		return nil
	case p.settings.PyTorchCompile:
		return []string{"eager", "compile"}
	}
	return []string{"eager"}
}

func (p *pytorch) start(ctx context.Context) error {
	s := p.settings
	if _, err := os.Stat(s.PyTorchScript); err != nil {
		return fmt.Errorf("%w; run from the repository's root, or give --pytorch-script", err)
	}
	child := exec.CommandContext(ctx, s.PyTorch, s.PyTorchScript, "serve", "--threads", strconv.Itoa(s.Threads))
	child.Stderr = p.stderr
	requests, err := child.StdinPipe()
	if err != nil {
		return err
	}
	replies, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("--pytorch must name a Python that has PyTorch: %w", err)
	}
	p.child, p.requests, p.replies = child, requests, json.NewDecoder(replies)
	return nil
}

func (p *pytorch) ask(ctx context.Context, q request) (r reply, err error) {
	if p.child == nil {
		if err := p.start(ctx); err != nil {
			return r, err
		}
	}
	if err = json.NewEncoder(p.requests).Encode(q); err == nil {
		err = p.replies.Decode(&r)
	}
	if err != nil && ctx.Err() == nil {
		return r, fmt.Errorf("no answer from %s (%w); its own message is above", p.settings.PyTorchScript, err)
	}
	return r, ctx.Err()
}

// close ends the child, if there is one.
func (p *pytorch) close() error {
	if p.child == nil {
		return nil
	}
	p.requests.Close()
	return p.child.Wait()
}

// A twin runs a task in PyTorch.
type twin struct {
	python  *pytorch
	request request
	name    *string // receives the description of this PyTorch
}

func (t *twin) run(ctx context.Context, calls int) (time.Duration, []float64, error) {
	t.request.Calls = calls
	r, err := t.python.ask(ctx, t.request)
	*t.name = fmt.Sprintf("PyTorch %s on the CPU (%d threads)", r.Version, t.python.settings.Threads)
	return r.Elapsed, r.Sample, err
}
