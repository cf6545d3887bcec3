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

	// tolerance is how far results may differ, as a share of the largest element,
	// unless their variant says otherwise.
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

// A benchmark is the state of one run.
type benchmark struct {
	*runCommand
	devices  []engine.DeviceInfo
	progress io.Writer
	scratch  string // a folder that lasts as long as the run
	model    string // what languageModel has found

	lasting map[string]map[*peer]*peerProcess // for brief workloads, by device
}

// measure times a comparison's variants on each device, in each mode, and in the
// peers. A contender that fails, or gives another result, has an Error and no times.
func (b *benchmark) measure(ctx context.Context, w workload) []*result {
	references := b.references(ctx, w)
	start := time.Now()
	var contenders []*contender
	for _, device := range b.devices {
		children := map[*peer]*peerProcess{}
		if w.brief {
			children = b.lastingPeers(device)
		}
		for _, v := range w.variants {
			contenders = append(contenders, b.enter(ctx, w, v, device, children)...)
		}
		if !w.brief {
			defer closePeers(children)
		}
	}

	var ready []*contender
	contenders = slices.DeleteFunc(contenders, func(c *contender) bool {
		fmt.Fprintf(b.progress, "starting %v\n", c.result)
		err := c.warmUp(ctx, b.RoundTime)
		if err == nil {
			err = c.check(slices.Concat(references, ready))
			c.Unchecked = references == nil && isVulkan(b.devices[0]) && c.Device != "cpu" && c.Peer == ""
		}
		if c.fail(err); err == nil {
			ready = append(ready, c)
		}
		return errors.Is(err, errUnavailable)
	})
	for round := 0; round < b.Rounds && (round == 0 || b.TimeLimit == 0 || time.Since(start) < b.TimeLimit); round++ {
		ready = slices.DeleteFunc(ready, func(c *contender) bool {
			elapsed, _, err := c.run(ctx, c.calls)
			c.Rounds = append(c.Rounds, elapsed.Seconds()/float64(c.calls))
			c.fail(err)
			return err != nil
		})
	}
	summarise(w, ready)

	var results []*result
	for _, c := range contenders {
		if s, ok := c.runner.(*session); ok {
			c.fail(s.eng.Close())
			if (b.Profile || b.ProfileOnly == c.Workload) && c.Error == "" {
				var err error
				c.Profile, err = b.profile(ctx, c, s.mode)
				c.fail(err)
			}
		}
		results = append(results, c.result)
	}
	return results
}

// lastingPeers returns the processes beside a device that end only with the run.
func (b *benchmark) lastingPeers(device engine.DeviceInfo) map[*peer]*peerProcess {
	if b.lasting == nil {
		b.lasting = map[string]map[*peer]*peerProcess{}
	}
	if b.lasting[device.Spec] == nil {
		b.lasting[device.Spec] = map[*peer]*peerProcess{}
	}
	return b.lasting[device.Spec]
}

func closePeers(children map[*peer]*peerProcess) {
	for _, child := range children {
		child.close()
	}
}

// references returns the comparison's first variant, run on the CPU backend and not
// timed, so that a device is never its own judge. There is none if that backend
// is the first device anyway, or cannot do the work.
func (b *benchmark) references(ctx context.Context, w workload) []*contender {
	first := slices.IndexFunc(w.variants, func(v variant) bool {
		return slices.ContainsFunc(b.Mode, func(m engine.Mode) bool { return v.runs(b.devices[0], m) })
	})
	if !isVulkan(b.devices[0]) || first < 0 || w.variants[first].tooLargeForCPU {
		return nil
	}
	v := w.variants[first]
	c := &contender{variant: v, result: &result{Workload: w.path(v.name), Device: "cpu", Mode: engine.Captured.String()}}
	fmt.Fprintf(b.progress, "starting %v, as the reference\n", c.result)
	if err := b.runUntimed(ctx, c); err != nil {
		fmt.Fprintf(b.progress, "there is no reference: %v\n", err)
		return nil
	}
	return []*contender{c}
}

// runUntimed makes a contender's checked calls, and frees its engine.
func (b *benchmark) runUntimed(ctx context.Context, c *contender) error {
	if t, ok := c.variant.task.(modelTask); ok {
		model, err := b.modelOf(ctx, c.variant)
		if err != nil {
			return err
		}
		c.variant.task = t.withModel(model)
	}
	s, err := openSession(ctx, b.engineFlags, c.variant, c.Device, engine.Captured)
	if err != nil {
		return err
	}
	c.runner = s
	err = c.warmUp(ctx, 0)
	c.runner = nil // which holds the model
	return errors.Join(err, s.eng.Close(), c.check(nil))
}

// enter returns a variant's contenders on a device: one for each mode, and then the peers'.
func (b *benchmark) enter(ctx context.Context, w workload, v variant, device engine.DeviceInfo, children map[*peer]*peerProcess) []*contender {
	modes := slices.DeleteFunc(slices.Clone(b.Mode), func(m engine.Mode) bool { return !v.runs(device, m) })
	if len(modes) == 0 {
		return nil
	}
	label := result{Workload: w.path(v.name), Unit: cmp.Or(v.unit, w.unit) + "/s", Device: device.Spec, Software: device.Software}
	if t, ok := v.task.(modelTask); ok {
		model, err := b.modelOf(ctx, v)
		if err != nil {
			return []*contender{{runner: broken{err}, result: &label}}
		}
		v.task, label.Synthetic = t.withModel(model), model != smolLM
	}

	var entered []*contender
	for _, mode := range modes {
		c := &contender{result: new(label), variant: v}
		c.Name, c.GPU, c.Mode = describe(device), isGPU(device), mode.String()
		if isVulkan(device) {
			c.As = b.As
		}
		if s, err := openSession(ctx, b.engineFlags, v, device.Spec, mode); err != nil {
			c.runner = broken{err}
		} else {
			c.runner, c.Counts = s, &s.counts
		}
		entered = append(entered, c)
	}
	for _, r := range v.rivals {
		python := b.pythons()[r.peer.name]
		if python == "" || !r.peer.runsBeside(device) {
			continue
		}
		if children[r.peer] == nil {
			children[r.peer] = &peerProcess{peer: r.peer, python: python, device: device, benchmark: b}
		}
		for _, mode := range r.modes {
			if mode != "compile" || b.PyTorchCompile {
				res := new(label)
				res.Peer, res.Mode = r.peer.name, mode
				t := &twin{children[r.peer], request{Workload: w.name, Sizes: v.task, Mode: mode}, res}
				entered = append(entered, &contender{runner: t, result: res, variant: v})
			}
		}
	}
	return entered
}

// broken stands for a runner that could not be made.
type broken struct{ err error }

func (b broken) run(context.Context, int) (time.Duration, []float64, error) { return 0, nil, b.err }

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

// check fails unless c's results are those of the first of the others that runs the
// same variant, or else of the very first. If there is none, they need only be finite.
func (c *contender) check(others []*contender) error {
	reference := c
	if len(others) > 0 {
		reference = others[max(0, slices.IndexFunc(others, func(o *contender) bool { return o.Workload == c.Workload }))]
	}
	limit := max(tolerance, c.variant.tolerance, reference.variant.tolerance)
	for call, want := range reference.samples {
		gap := difference(c.samples[call], want)
		switch {
		case math.IsInf(gap, 1):
			return fmt.Errorf("%w: in call %d it is not finite, or has the wrong size", errWrong, call+1)
		case gap > limit:
			return fmt.Errorf("%w: in call %d it differs from %v by %.2g of the largest element, and may by %g", errWrong, call+1, reference.result, gap, limit)
		}
		c.Difference = max(c.Difference, gap)
	}
	return nil
}

var errWrong = errors.New("wrong result")

// difference returns the largest gap between two results, as a share of the largest
// wanted element. It is infinite if they differ in length, or either is not finite.
func difference(got, want []float64) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	gap, largest := 0.0, math.SmallestNonzeroFloat32
	for i := range want {
		gap, largest = max(gap, math.Abs(got[i]-want[i])), max(largest, math.Abs(want[i]))
	}
	if math.IsNaN(gap / largest) {
		return math.Inf(1)
	}
	return gap / largest
}
