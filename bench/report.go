package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/atomicfile"
)

type reportCommand struct {
	deviceFlags `embed:""`
	timingFlags `embed:""`

	Output    string        `short:"o" default:"reprise-report.md" placeholder:"FILE" help:"Where the report goes (${default})."`
	Results   string        `placeholder:"FILE" help:"Also save the workloads' results as JSON Lines, for a chart."`
	TimeLimit time.Duration `help:"Stop a comparison that lasts this long for each of its variants. The default is 5m on a GPU, and 1m elsewhere."`
}

// profiled are the variants whose kernels a report lists.
var profiled = []string{"gpt/float32", "decode/stored"}

// Run leaves the device to child processes, so that a driver that crashes or hangs costs one line of the report.
func (r *reportCommand) Run(ctx context.Context, c console) error {
	selected, err := r.selected()
	if err != nil {
		return err
	}
	if r.TimeLimit < 0 {
		return errors.New("--time-limit must be positive")
	}
	if err := r.checkPaths(); err != nil {
		return err
	}
	f := findings{limit: cmp.Or(r.TimeLimit, time.Minute)}
	if f.device, err = r.resolve(r.Device); err != nil {
		return err
	}
	if err := r.As.check(f.device); err != nil {
		return err
	}
	if r.Device = f.device.Spec; isGPU(f.device) {
		f.limit = cmp.Or(r.TimeLimit, 5*time.Minute)
		r.Tune = cmp.Or(r.Tune, new(10*time.Second)) // which is what programs get there
	}
	f.flags = r.engineFlags

	f.verdicts = r.check(ctx, c.progress)
	for _, w := range comparisons(selected) {
		results := r.measure(ctx, w, f.device, f.limit, c.progress)
		if f.results = append(f.results, results...); ctx.Err() != nil {
			break
		}
	}
	launchCtx, cancel := limited(ctx, patience+r.tune())
	defer cancel()
	f.launches, f.launchErr = timeLaunches(launchCtx, r.deviceFlags, c.progress)
	f.cutShort = ctx.Err() != nil

	err = errors.Join(ctx.Err(), r.save(&f, c.out))
	if f.wrong() {
		return errors.Join(err, errors.New("some results are wrong, or could not be checked; the report says which"))
	}
	return err
}

// checkPaths finds what would otherwise lose the whole run at its end.
func (r *reportCommand) checkPaths() error {
	if err := atomicfile.Check(r.Output); err != nil || r.Results == "" {
		return err
	}
	if err := atomicfile.Check(r.Results); err != nil {
		return err
	}
	a, errA := os.Stat(filepath.Dir(r.Output))
	b, errB := os.Stat(filepath.Dir(r.Results))
	if errA == nil && errB == nil && os.SameFile(a, b) && strings.EqualFold(filepath.Base(r.Output), filepath.Base(r.Results)) {
		return fmt.Errorf("--output and --results are both %s; give them different names", r.Output)
	}
	return nil
}

// save writes the files. A report that cannot be written is printed.
func (r *reportCommand) save(f *findings, out io.Writer) error {
	text := f.markdown()
	err := atomicfile.WriteFile(r.Output, []byte(text))
	if err == nil {
		fmt.Fprintln(out, "wrote", r.Output)
	} else {
		fmt.Fprint(out, text)
	}
	if r.Results == "" {
		return err
	}
	return errors.Join(err, atomicfile.Write(r.Results, func(w io.Writer) error { return write(w, true, f.results, nil) }))
}

// patience is how long the checks, or the launches, may take before the driver is taken to have hung.
const patience = 10 * time.Minute

func limited(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("stopped at the time limit of %v", limit))
}

// check returns a verdict for every family, even if the child ends early.
func (r *reportCommand) check(ctx context.Context, progress io.Writer) []verdict {
	ctx, cancel := limited(ctx, patience+r.tune())
	defer cancel()
	verdicts, err := runSelf[verdict](ctx, progress, nil, append([]string{"check", "--json"}, r.deviceFlags.args()...)...)
	for _, f := range families[len(verdicts):] {
		verdicts = append(verdicts, verdict{Family: f.name, Tolerance: f.tolerance, As: r.As, Error: fmt.Sprint("not checked: ", err)})
	}
	return verdicts
}

// measure returns the results of a comparison, or of why it has none.
func (r *reportCommand) measure(ctx context.Context, w workload, device engine.DeviceInfo, limit time.Duration, progress io.Writer) []*result {
	var paths []string
	for _, v := range w.variants {
		if v.runs(device, engine.Captured) {
			paths = append(paths, w.path(v.name))
		}
	}
	if len(paths) == 0 {
		return nil
	}
	args := slices.Concat([]string{"run", "--json", "--no-pytorch-compile", fmt.Sprint("--time-limit=", limit/4)},
		r.deviceFlags.args(), r.timingFlags.args(), paths)
	if slices.Contains(profiled, paths[0]) {
		args = append(args, "--profile-only="+paths[0])
	}
	ctx, cancel := limited(ctx, time.Duration(len(paths))*(limit+r.tune()))
	defer cancel()
	results, err := runSelf[*result](ctx, progress, nil, args...)
	if len(results) == 0 {
		for _, path := range paths {
			results = append(results, &result{Workload: path, Device: device.Spec, As: r.As, Mode: engine.Captured.String(), Error: fmt.Sprint(err)})
		}
	}
	return results
}
