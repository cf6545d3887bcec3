package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// workloads is all that can be timed, in the order of the report.
var workloads = []workload{
	peakWorkload,
	gemmWorkload,
	matvecWorkload,
	mlpWorkload,
	gptWorkload,
	ditWorkload,
	replayWorkload,
	prefillWorkload,
	decodeWorkload,
	serveWorkload,
	loraWorkload,
	embedWorkload,
	resNetWorkload,
	whisperWorkload,
	onnxWorkload,
	opsWorkload,
	sweepWorkload,
}

// A workload is one kind of work.
type workload struct {
	name     string
	unit     string // of a task's amount of work
	variants []variant

	// ready reports whether its inputs exist, if they must be made or downloaded first.
	// A workload that is not ready, or is optional, runs only if it is named.
	ready    func() bool
	optional bool

	// brief says that a peer takes longer to start than a variant to run, so one process serves them all.
	brief bool
}

// A variant is a line of the report, for each device and mode.
type variant struct {
	name    string // empty if the workload has no other
	task    task
	unit    string // if it is not the workload's
	options []engine.Option

	// baseline names the variant that this one's time and memory are set against.
	// Both must give the same result.
	baseline string

	// tolerance replaces the usual one, for arithmetic that is less exact than float32's.
	tolerance float64

	// seeded gives a modelTask a GGUF file of Llama 3.2 1B's shape, in place of SmolLM2.
	seeded *mixture

	// tooLargeForCPU spares the CPU backend computing the result that other devices must give.
	tooLargeForCPU bool

	// rivals do the same work, given the workload's name and the task's JSON.
	rivals []rival

	// targets has the speed that is wanted on a GPU, over each of PyTorch's modes on the same.
	targets map[string]float64

	// runsOn limits where the variant runs; nil is everywhere.
	runsOn func(engine.DeviceInfo, engine.Mode) bool
}

// A task is the sizes of some work.
type task interface {
	// amount returns the work in one call, in the workload's unit.
	amount() float64
	// start makes the task's weights and inputs. It leaves compiling to the first call.
	start(context.Context, *engine.Engine) (job, error)
}

// A job is a task that is ready to run.
type job struct {
	// call does the work once and waits for it. The caller releases the result.
	call  func(context.Context) (*tensor.Tensor, error)
	plans func() []engine.PlanInfo

	layers  int // of a language model
	checked int // if not 0, only so many of the result's first elements are checked

	random bool // the result is a random draw, so only its distribution is checked
}

// cycle returns the job that calls a function on each of its inputs in turn.
func cycle[In any](f *engine.Func[In, *tensor.Tensor], inputs ...In) job {
	turn := -1
	call := func(ctx context.Context) (*tensor.Tensor, error) {
		turn = (turn + 1) % len(inputs)
		return f.Call(ctx, inputs[turn])
	}
	return job{call: call, plans: f.Plans}
}

func onVulkan(d engine.DeviceInfo, _ engine.Mode) bool { return isVulkan(d) }

func onGPU(d engine.DeviceInfo, _ engine.Mode) bool { return isGPU(d) }

func onHardware(d engine.DeviceInfo, _ engine.Mode) bool { return !d.Software }

func isVulkan(d engine.DeviceInfo) bool { return d.Spec != "cpu" }

func isGPU(d engine.DeviceInfo) bool { return isVulkan(d) && !d.Software }

func (v variant) runs(d engine.DeviceInfo, m engine.Mode) bool {
	return v.runsOn == nil || v.runsOn(d, m)
}

// comparisons splits workloads into the parts that are in memory together, and are
// timed in turn: a variant, and those that follow it and have it as their baseline.
func comparisons(selected []workload) []workload {
	var all []workload
	for _, w := range selected {
		last := ""
		for i, v := range w.variants {
			if work := cmp.Or(v.baseline, v.name); i == 0 || work != last {
				all, last = append(all, workload{name: w.name, unit: w.unit, brief: w.brief}), work
			}
			part := &all[len(all)-1]
			part.variants = append(part.variants, v)
		}
	}
	return all
}

// path returns the full name of a variant.
func (w workload) path(variant string) string { return strings.TrimSuffix(w.name+"/"+variant, "/") }

func workloadNames() []string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// covers reports whether a name is a variant's path, or its first parts.
func covers(name, path string) bool { return strings.HasPrefix(path+"/", name+"/") }

// selectWorkloads returns the named workloads and variants, or if none is named, all that
// are ready and not optional.
func selectWorkloads(names []string) ([]workload, error) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.optional || w.ready != nil && !w.ready() }), nil
	}
	var selected []workload
	var paths []string
	for _, w := range workloads {
		var kept []variant
		for _, v := range w.variants {
			paths = append(paths, w.path(v.name))
			if slices.ContainsFunc(names, func(name string) bool { return covers(name, w.path(v.name)) }) {
				kept = append(kept, v)
			}
		}
		if w.variants = kept; len(kept) > 0 {
			selected = append(selected, w)
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(paths, func(path string) bool { return covers(name, path) }) {
			return nil, fmt.Errorf("there is no workload %q; the choices are %s", name, strings.Join(paths, ", "))
		}
	}
	return selected, nil
}
