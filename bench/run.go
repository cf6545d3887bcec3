package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/engine"
)

// timingFlags say what is timed, for how long and beside what.
type timingFlags struct {
	Workloads []string `arg:"" optional:"" help:"Workloads (${workloads}) or single variants, such as gemm/square. The default is all."`

	Rounds    int           `default:"9" help:"How many times each is timed."`
	RoundTime time.Duration `default:"100ms" help:"About how long a round lasts, if one call takes less."`

	Peer     map[string]string `placeholder:"NAME=PYTHON" help:"Also time a peer (${peers}), with a Python that has it."`
	PyTorch  string            `name:"pytorch" placeholder:"PYTHON" help:"Short for --peer pytorch=PYTHON."`
	Download bool              `help:"Download the models. Without it, a language model that is not on disk gets synthetic weights."`
}

// pythons returns the interpreter of each peer that is asked for.
func (f timingFlags) pythons() map[string]string {
	all := map[string]string{}
	if f.PyTorch != "" {
		all[pytorch.name] = f.PyTorch
	}
	maps.Copy(all, f.Peer)
	return all
}

// selected checks the flags, and returns the workloads that they name.
func (f timingFlags) selected() ([]workload, error) {
	if f.Rounds < 1 {
		return nil, errors.New("--rounds must be at least 1")
	}
	for name, python := range f.pythons() {
		if !slices.Contains(peerNames(), name) {
			return nil, fmt.Errorf("there is no peer %q; the choices are %s", name, strings.Join(peerNames(), ", "))
		}
		if _, err := exec.LookPath(python); err != nil {
			return nil, fmt.Errorf("the peer %s needs a Python that has it: %w", name, err)
		}
	}
	return selectWorkloads(f.Workloads)
}

// args passes the flags, but not the workloads, on to a child process.
func (f timingFlags) args() []string {
	args := []string{fmt.Sprint("--rounds=", f.Rounds), fmt.Sprint("--round-time=", f.RoundTime), fmt.Sprint("--download=", f.Download)}
	for name, python := range f.pythons() {
		args = append(args, "--peer="+name+"="+python)
	}
	return args
}

type runCommand struct {
	Device      []string      `default:"auto" env:"REPRISE_DEVICE" help:"Devices: auto, cpu, vulkan or vulkan:N."`
	Mode        []engine.Mode `default:"captured" help:"Modes: eager, compiled or captured."`
	engineFlags `embed:""`
	timingFlags `embed:""`

	PyTorchCompile bool          `name:"pytorch-compile" default:"true" negatable:"" help:"Time torch.compile too, which takes minutes to start."`
	TimeLimit      time.Duration `help:"Start no round but the first, once a comparison has lasted this long."`

	Profile     bool   `help:"Also list the kernels, with the times that the device gives for them."`
	ProfileOnly string `hidden:"" help:"As --profile, for one variant."`
	JSON        bool   `help:"Write JSON Lines, not tables."`
	CPUProfile  string `name:"cpu-profile" placeholder:"FILE" help:"Write a CPU profile of the whole run."`
}

// Run measures what is selected. What fails does not stop the rest.
func (r *runCommand) Run(ctx context.Context, c console) error {
	selected, err := r.selected()
	if err != nil {
		return err
	}
	b := &benchmark{runCommand: r, progress: c.progress}
	for _, spec := range r.Device {
		device, err := r.resolve(spec)
		if err != nil {
			return err
		}
		b.devices = append(b.devices, device)
	}
	if err := r.As.check(b.devices...); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp("", "reprise-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	if !r.Download {
		os.Setenv("HF_HUB_OFFLINE", "1") // which the peers inherit
	}
	if r.CPUProfile != "" {
		file, err := os.Create(r.CPUProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	var results []*result
	for _, w := range comparisons(selected) {
		measured := b.measure(ctx, w)
		if ctx.Err() != nil {
			break
		}
		results = append(results, measured...)
	}
	for _, children := range b.lasting {
		closePeers(children)
	}
	if len(results) == 0 && ctx.Err() == nil {
		return errors.New("nothing that is selected runs on these devices in these modes")
	}
	failures := []error{ctx.Err()}
	for _, result := range results {
		if result.Error != "" {
			failures = append(failures, fmt.Errorf("%v: %s", result, result.Error))
		}
	}
	return errors.Join(append(failures, write(c.out, r.JSON, results, writeResults))...)
}
