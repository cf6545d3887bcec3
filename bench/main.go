// Bench times Reprise's workloads on each device and in each mode, alone or
// beside PyTorch.
//
//	go run ./bench                                  # everything, on the best device
//	go run ./bench gpt --mode eager,captured --device cpu,vulkan
//	go run ./bench gemm/square mlp --pytorch python # from the repository's root
//
// Whatever runs one workload is first checked to give the same result, and is
// then timed in turn, round after round, so that a busy machine slows all alike.
// Beside the times it reports counts that do not depend on the machine.
//
// A first call includes compiling, but a driver and torch.compile have caches of
// their own: on Mesa, set MESA_SHADER_CACHE_DISABLE=true to see the whole cost.
//
// To add a workload, write its file and add it to the table in workload.go. Its
// twin for PyTorch is a function in reference/workloads.py.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/reprise/reprise/engine"
)

// settings is the command line.
type settings struct {
	Workloads []string `arg:"" optional:"" help:"Workloads (${workloads}) or single variants, such as gemm/square. The default is all."`

	Device  []string      `default:"auto" env:"REPRISE_DEVICE" help:"Devices: auto, cpu, vulkan or vulkan:N."`
	Mode    []engine.Mode `default:"captured" help:"Modes: eager, compiled or captured."`
	Threads int           `default:"${threads}" help:"Threads of the CPU backend, and of PyTorch."`

	Rounds    int           `default:"9" help:"How many times each is timed."`
	RoundTime time.Duration `default:"100ms" help:"About how long a round lasts, if one call takes less."`

	PyTorch        string `name:"pytorch" placeholder:"PYTHON" help:"Also time PyTorch on the CPU, with this Python."`
	PyTorchCompile bool   `name:"pytorch-compile" default:"true" negatable:"" help:"Time torch.compile too, which takes minutes to start."`
	PyTorchScript  string `name:"pytorch-script" default:"reference/workloads.py" help:"The workloads in PyTorch."`

	JSON       bool   `help:"Write JSON Lines, not tables."`
	CPUProfile string `name:"cpu-profile" placeholder:"FILE" help:"Write a CPU profile of the whole run."`
}

// Validate is called by kong.
func (s *settings) Validate() error {
	if s.Threads < 1 || s.Rounds < 1 {
		return errors.New("--threads and --rounds must be at least 1")
	}
	if len(s.Device) == 0 || len(s.Mode) == 0 {
		return errors.New("--device and --mode must each name at least one")
	}
	return nil
}

func parser(s *settings) *kong.Kong {
	return kong.Must(s, kong.Name("bench"), kong.Description("Times Reprise's workloads."), kong.Vars{
		"workloads": strings.Join(workloadNames(), ", "),
		"threads":   strconv.Itoa(runtime.GOMAXPROCS(0)),
	})
}

func main() {
	var s settings
	p := parser(&s)
	_, err := p.Parse(os.Args[1:])
	p.FatalIfErrorf(err)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	p.FatalIfErrorf(s.run(ctx, os.Stdout, os.Stderr))
}

// run measures what is selected. If it fails, it still reports what it had finished.
func (s *settings) run(ctx context.Context, out, progress io.Writer) error {
	selected, err := selectWorkloads(s.Workloads)
	if err != nil {
		return err
	}
	devices, err := resolve(s.Device, s.Threads)
	if err != nil {
		return err
	}
	if s.CPUProfile != "" {
		file, err := os.Create(s.CPUProfile)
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
	for _, w := range selected {
		var measured []*result
		if measured, err = s.measure(ctx, w, devices, progress); err != nil {
			break
		}
		results = append(results, measured...)
	}
	switch {
	case len(results) == 0 && err == nil:
		return errors.New("nothing that is selected runs on these devices in these modes")
	case len(results) == 0:
		return err
	case s.JSON:
		return errors.Join(err, writeJSON(out, results))
	}
	return errors.Join(err, writeTables(out, results))
}

// resolve returns the device that each spec selects.
func resolve(specs []string, threads int) ([]engine.DeviceInfo, error) {
	var devices []engine.DeviceInfo
	for _, spec := range specs {
		eng, err := engine.Open(engine.Device(spec), engine.Threads(threads))
		if err != nil {
			return nil, err
		}
		devices = append(devices, eng.Device())
		if err := eng.Close(); err != nil {
			return nil, err
		}
	}
	return devices, nil
}
