package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/engine"
)

// kernelsShown is the length of a profile in a report.
const kernelsShown = 15

// findings is all that a report says.
type findings struct {
	device    engine.DeviceInfo
	flags     engineFlags
	limit     time.Duration
	verdicts  []verdict
	results   []*result
	launches  []launch
	launchErr error
	cutShort  bool // by an interrupt
}

func (f *findings) wrong() bool {
	return errors.Is(f.launchErr, errWrong) ||
		slices.ContainsFunc(f.verdicts, func(v verdict) bool { return v.Error != "" }) ||
		slices.ContainsFunc(f.results, func(r *result) bool { return r.Wrong })
}

func (f *findings) markdown() string {
	var d markdown
	d.heading(1, "Reprise on "+f.flags.As.label(f.device.Name))
	if f.cutShort {
		d.paragraph("THIS REPORT WAS CUT SHORT by an interrupt. It has only what had finished.")
	}
	d.list(f.setting())
	switch {
	case f.device.Software:
		d.paragraph(softwareWarning)
	case !isGPU(f.device):
		d.paragraph(strings.TrimSpace("This is the CPU backend. No GPU was used. " + anonymous(f.device.Fallback)))
	}
	if f.flags.As != "" {
		d.paragraph(f.flags.As.warning())
	}

	d.heading(2, "Correctness")
	if f.wrong() {
		d.paragraph("SOME RESULTS ARE WRONG, or could not be checked. See this table and the workloads that have no times.")
	}
	verdicts := slices.Clone(f.verdicts)
	for i := range verdicts {
		verdicts[i].Error = anonymous(verdicts[i].Error)
	}
	writeVerdicts(&d, verdicts)

	f.writePeaks(&d)
	f.writeTargets(&d)

	d.heading(2, "Workloads")
	writeTimes(&d, f.results)
	d.paragraph(fmt.Sprintf("A comparison starts no further round after %v, and is stopped after %v for each of its variants (--time-limit).", f.limit/4, f.limit))
	writeTable(&d, "These have no times.", append(slices.Clone(labelColumns), column[*result]{
		"why", func(r *result) string { return anonymous(r.Error) },
	}), filter(f.results, func(r *result) bool { return r.Error != "" }))

	d.heading(2, "Profiles")
	if !slices.ContainsFunc(f.results, func(r *result) bool { return r.Profile != nil }) {
		d.paragraph("There is none: " + strings.Join(profiled, " and ") + " did not run, or the device does not time its kernels.")
	}
	writeProfiles(&d, f.results, kernelsShown)

	d.heading(2, "Cold and warm start")
	writeLaunches(&d, f.launches)
	if f.launchErr != nil {
		d.paragraph("This failed: " + anonymous(f.launchErr.Error()))
	}
	return strings.TrimSpace(d.String()) + "\n"
}

// setting describes the device, the build and the peers.
func (f *findings) setting() []string {
	lines := []string{fmt.Sprintf("Device: %s (%s)", f.device.Name, f.device.Kind)}
	if isVulkan(f.device) {
		lines = append(lines, "Driver: "+f.device.Driver, "Memory: "+size(f.device.Memory))
	}
	version := "of unknown version"
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		version = build.Main.Version
	}
	lines = append(lines,
		fmt.Sprintf("Build: Reprise %s, %s, %s/%s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH),
		fmt.Sprintf("Settings: %d threads, up to %v of tuning for each engine", f.flags.Threads, f.flags.tune()),
		"Date: "+time.Now().UTC().Format(time.DateOnly))
	for _, r := range f.results {
		if line := "Peer: " + r.Name; r.Peer != "" && r.Name != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// peaks names the variants whose best rate stands for each limit of the device.
var peaks = []struct {
	name     string
	variants []string
}{
	{"float32 multiply-adds", []string{"peak/arithmetic", "peak/large-arithmetic"}},
	{"float32 matmul", []string{"gemm/square", "gemm/large"}},
	{"float16 matmul", []string{"gemm/float16", "gemm/large-float16"}},
	{"memory, reading", []string{"peak/read", "peak/large-read"}},
	{"memory, reading and writing", []string{"peak/read-write", "peak/large-read-write"}},
}

func (f *findings) writePeaks(d *markdown) {
	rows := [][]string{{"limit", "rate", "from"}}
	for _, p := range peaks {
		timed := filter(f.results, func(r *result) bool { return r.Peer == "" && r.Error == "" && slices.Contains(p.variants, r.Workload) })
		if len(timed) == 0 {
			rows = append(rows, []string{p.name, "not measured", ""})
			continue
		}
		best := slices.MaxFunc(timed, func(a, b *result) int { return cmp.Compare(a.Rate, b.Rate) })
		rows = append(rows, []string{p.name, best.rate(), best.Workload})
	}
	d.heading(2, "Peak compute and bandwidth")
	d.paragraph("These are what Reprise's own kernels reach through its public API, with the cost of a call included. The hardware's peaks are at least as high.")
	d.table(rows)
}

// writeTargets lists every target, with the ratio that was measured for it if there is one.
func (f *findings) writeTargets(d *markdown) {
	d.heading(2, "Beside PyTorch on a GPU")
	rows, measured := [][]string{{"workload", "PyTorch's mode", "speed", "target", "verdict"}}, false
	for _, w := range workloads {
		for _, v := range w.variants {
			for _, mode := range slices.Sorted(maps.Keys(v.targets)) {
				speed, verdict := f.speed(w.path(v.name), mode), "not measured"
				if speed >= v.targets[mode] {
					verdict = "met"
				} else if speed > 0 {
					verdict = "missed"
				}
				measured = measured || speed > 0
				rows = append(rows, []string{w.path(v.name), mode, optional("%.2f×", speed), fmt.Sprintf("%g×", v.targets[mode]), verdict})
			}
		}
	}
	if !measured {
		d.paragraph("Not measured: this needs a GPU, and --pytorch with a PyTorch that runs on it.")
		return
	}
	d.paragraph("PyTorch's matmuls do not use TF32, its graph mode is a CUDA graph, and it decodes through transformers in float32. " +
		"With several GPUs, see above that both sides chose the same.")
	d.table(rows)
}

// speed returns a workload's speed over a mode of PyTorch's that has a target, or 0.
func (f *findings) speed(workload, mode string) float64 {
	for _, r := range f.results {
		for _, v := range r.Versus {
			if r.Workload == workload && v.Mode == mode && v.Target > 0 {
				return v.Speed
			}
		}
	}
	return 0
}
