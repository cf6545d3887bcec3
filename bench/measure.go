package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/reprise/reprise/engine"
)

const (
	// checkedCalls is how many calls' results are compared. In training, the
	// second depends on the first's gradients and update.
	checkedCalls = 2

	// tolerance is how far results may differ, as a share of the largest element.
	tolerance = 1e-4

	// sampleSize is about how many elements of a result are compared.
	sampleSize = 64

	// settleTime lets polling threads go to sleep, and a garbage collection end,
	// before the next contender's turn.
	settleTime = 20 * time.Millisecond
)

// A runner times some calls, and returns a sample of the last one's result. It
// leaves the machine idle.
type runner interface {
	run(ctx context.Context, calls int) (elapsed time.Duration, sample []float64, err error)
}

// A contender is one way to run a variant.
type contender struct {
	runner
	*result
	variant variant
	samples [][]float64 // of the checked calls
	calls   int         // in a round
}

// measure times a workload's variants on each device, in each mode, and in PyTorch.
func (s *settings) measure(ctx context.Context, w workload, devices []engine.DeviceInfo, progress io.Writer) (_ []*result, err error) {
	python := &pytorch{settings: s, stderr: progress}
	defer func() { err = errors.Join(err, python.close()) }()

	var contenders []*contender
	enter := func(v variant, r runner, res *result) {
		res.Workload, res.Unit = w.path(v.name), w.unit+"/s"
		contenders = append(contenders, &contender{runner: r, result: res, variant: v})
	}
	for _, v := range w.variants {
		before := len(contenders)
		for _, device := range devices {
			for _, mode := range s.Mode {
				if v.runsOn != nil && !v.runsOn(device, mode) {
					continue
				}
				r, openErr := openSession(ctx, v, device.Spec, mode, s.Threads)
				if openErr != nil {
					return nil, fmt.Errorf("%s: %w", w.path(v.name), openErr)
				}
				defer func() { err = errors.Join(err, r.eng.Close()) }()
				enter(v, r, &result{
					Device: device.Spec, Name: describe(device), Software: device.Software,
					Mode: mode.String(), Counts: &r.counts,
				})
			}
		}
		if v.twin && len(contenders) > before {
			for _, mode := range python.modes() {
				res := &result{Device: pytorchDevice, Mode: mode}
				enter(v, &twin{python, request{Workload: w.name, Sizes: v.task, Mode: mode}, &res.Name}, res)
			}
		}
	}

	for i, c := range contenders {
		fmt.Fprintf(progress, "starting %v\n", c.result)
		if err := c.warmUp(ctx, s.RoundTime); err != nil {
			return nil, fmt.Errorf("%v: %w", c.result, err)
		}
		if err := c.check(contenders[:i]); err != nil {
			return nil, err
		}
	}
	for range s.Rounds {
		for _, c := range contenders {
			elapsed, _, err := c.run(ctx, c.calls)
			if err != nil {
				return nil, fmt.Errorf("%v: %w", c.result, err)
			}
			c.Rounds = append(c.Rounds, elapsed.Seconds()/float64(c.calls))
		}
	}
	return summarise(w, contenders), nil
}

// warmUp makes the checked calls, and finds how many fill a round.
func (c *contender) warmUp(ctx context.Context, round time.Duration) error {
	var last time.Duration
	for call := range checkedCalls {
		elapsed, sample, err := c.run(ctx, 1)
		if err != nil {
			return err
		}
		if call == 0 {
			c.First = elapsed.Seconds()
		}
		c.samples, last = append(c.samples, sample), elapsed
	}
	// A lone short call is slowed by waking threads, so it is no measure of many.
	for c.calls = 1; last < round/2; {
		c.calls = int(float64(c.calls) * min(100, float64(round)/float64(last)))
		var err error
		if last, _, err = c.run(ctx, c.calls); err != nil {
			return err
		}
	}
	return nil
}

// check fails unless c's results are those of the first of the others that does the same work.
func (c *contender) check(others []*contender) error {
	work := func(c *contender) string { return cmp.Or(c.variant.baseline, c.variant.name) }
	i := slices.IndexFunc(others, func(o *contender) bool { return work(o) == work(c) })
	if i < 0 {
		return nil
	}
	for call, want := range others[i].samples {
		if err := agree(c.samples[call], want); err != nil {
			return fmt.Errorf("in call %d, %v differs from %v: %w", call+1, c.result, others[i].result, err)
		}
	}
	return nil
}

// agree says how two samples differ, if they do by more than the tolerance.
func agree(got, want []float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("%d elements against %d", len(got), len(want))
	}
	limit := tolerance * max(slices.Max(want), -slices.Min(want))
	for i := range want {
		if gap := math.Abs(got[i] - want[i]); gap > limit || math.IsNaN(gap+limit) {
			return fmt.Errorf("%g against %g", got[i], want[i])
		}
	}
	return nil
}

// A session runs a job on an engine of its own, with no disk cache, so that its
// first call compiles all that it needs, and the engine's counts are its alone.
type session struct {
	eng    *engine.Engine
	mode   engine.Mode
	job    job
	counts counts // of the latest run
}

func openSession(ctx context.Context, v variant, device string, mode engine.Mode, threads int) (*session, error) {
	opts := []engine.Option{engine.Device(device), engine.Threads(threads), engine.CacheDir("")}
	eng, err := engine.Open(append(opts, v.options...)...)
	if err != nil {
		return nil, err
	}
	j, err := v.task.start(ctx, eng)
	if err != nil {
		return nil, errors.Join(err, eng.Close())
	}
	return &session{eng: eng, mode: mode, job: j}, nil
}

func (s *session) run(ctx context.Context, calls int) (time.Duration, []float64, error) {
	defer time.Sleep(settleTime)

	ctx = engine.WithMode(ctx, s.mode)
	before, start := readMeters(s.eng), time.Now()
	out, err := s.job.call(ctx)
	for i := 1; i < calls && err == nil; i++ {
		out.Release()
		out, err = s.job.call(ctx)
	}
	elapsed := time.Since(start)
	if err != nil {
		return 0, nil, err
	}
	defer out.Release()
	latest := countsOf(before, readMeters(s.eng), calls, s.job.plans())
	if s.counts.Dispatches > 0 {
		// The count is the whole process's, so the least has least of anything else in it.
		latest.Allocations = min(latest.Allocations, s.counts.Allocations)
	}
	s.counts = latest
	sample, err := sampleOf(out)
	return elapsed, sample, err
}
