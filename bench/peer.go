package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/reprise/reprise/engine"
)

//go:embed peers/*.py
var scripts embed.FS

// A peer is another engine, which a Python script drives. See peers/serve.py.
type peer struct {
	name, script string
	runsBeside   func(engine.DeviceInfo) bool
}

var (
	pytorch  = &peer{"pytorch", "peer_pytorch.py", func(engine.DeviceInfo) bool { return true }}
	ncnn     = &peer{"ncnn", "peer_ncnn.py", isVulkan}
	iree     = &peer{"iree", "peer_iree.py", isVulkan}
	llamaCpp = &peer{"llama.cpp", "peer_llama.py", func(d engine.DeviceInfo) bool { return !isVulkan(d) }}

	onnxRuntime = &peer{"onnxruntime", "peer_onnxruntime.py", llamaCpp.runsBeside}
)

func peerNames() []string {
	return []string{pytorch.name, ncnn.name, iree.name, llamaCpp.name, onnxRuntime.name}
}

// A rival is a peer, and the modes in which it can run a variant.
type rival struct {
	peer  *peer
	modes []string
}

func (p *peer) in(modes ...string) rival { return rival{p, modes} }

var (
	inPyTorch       = []rival{pytorch.in("eager", "compile")}
	inPyTorchGraphs = []rival{pytorch.in("eager", "compile", "graph")}
	inLlamaCpp      = []rival{llamaCpp.in("plain", "flash")}
	inONNXRuntime   = []rival{onnxRuntime.in("optimized")}
)

// A peerProcess is a peer's script, which the first request starts.
type peerProcess struct {
	peer      *peer
	python    string
	device    engine.DeviceInfo
	benchmark *benchmark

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

// reply is sent once the peer's threads have gone to sleep.
type reply struct {
	Elapsed time.Duration `json:"nanoseconds"`
	Sample  []float64     `json:"sample"`
	Name    string        `json:"name"`
	GPU     bool          `json:"gpu"`

	Error       string `json:"error"`
	Unavailable bool   `json:"unavailable"`
}

var errUnavailable = errors.New("the peer has no such mode on this device")

func (p *peerProcess) start(ctx context.Context) error {
	folder, err := os.MkdirTemp(p.benchmark.scratch, "")
	if err != nil {
		return err
	}
	if err := os.CopyFS(folder, scripts); err != nil {
		return err
	}
	child := exec.CommandContext(ctx, p.python, filepath.Join(folder, "peers", p.peer.script),
		"--threads="+strconv.Itoa(p.benchmark.Threads), "--device="+p.device.Name)
	if isGPU(p.device) {
		child.Args = append(child.Args, "--gpu")
	}
	return p.attach(child)
}

// attach starts a child that answers requests.
func (p *peerProcess) attach(child *exec.Cmd) error {
	child.Stderr = p.benchmark.progress
	requests, err := child.StdinPipe()
	if err != nil {
		return err
	}
	replies, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	p.child, p.requests, p.replies = child, requests, json.NewDecoder(replies)
	return nil
}

func (p *peerProcess) ask(ctx context.Context, q request) (r reply, err error) {
	if p.child == nil {
		if err := p.start(ctx); err != nil {
			return r, err
		}
	}
	if err = json.NewEncoder(p.requests).Encode(q); err == nil {
		err = p.replies.Decode(&r)
	}
	switch {
	case err != nil:
		return r, fmt.Errorf("no answer (%w); see Python's own message, and check that it has %s", err, p.peer.name)
	case r.Unavailable:
		return r, errUnavailable
	case r.Error != "":
		return r, errors.New(r.Error)
	}
	return r, nil
}

// close ends the child, if there is one.
func (p *peerProcess) close() {
	if p.child != nil {
		p.requests.Close()
		_ = p.child.Wait() // a failure that mattered has failed a request
	}
}

// A twin runs a task in a peer.
type twin struct {
	process *peerProcess
	request request
	result  *result // receives the peer's description of itself
}

func (t *twin) run(ctx context.Context, calls int) (time.Duration, []float64, error) {
	t.request.Calls = calls
	r, err := t.process.ask(ctx, t.request)
	t.result.Name, t.result.GPU = r.Name, r.GPU
	return r.Elapsed, r.Sample, err
}
