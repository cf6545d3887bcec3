package main

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/tensor"
)

// A session runs a job on an engine of its own, with no disk cache, so that its
// first call compiles all that it needs, and the engine's counts are its alone.
type session struct {
	eng    *engine.Engine
	mode   engine.Mode
	job    job
	counts counts // of the latest run
}

func openSession(ctx context.Context, flags engineFlags, v variant, device string, mode engine.Mode, opts ...engine.Option) (*session, error) {
	eng, err := flags.open(device, append(opts, v.options...)...)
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

	before, start := readMeters(s.eng), event.Now()
	out, err := s.repeat(ctx, calls)
	elapsed := event.Now().Sub(start)
	if err != nil {
		return 0, nil, err
	}
	defer out.Release()
	latest := countsOf(before, readMeters(s.eng), calls, s.job)
	if s.counts.Dispatches > 0 {
		// The count is the whole process's, so the least has least of anything else in it.
		latest.Allocations = min(latest.Allocations, s.counts.Allocations)
	}
	s.counts = latest
	if s.job.random {
		sample, err := quantilesOf(out)
		return elapsed, sample, err
	}
	sample, err := sampleOf(out, s.job.checked)
	return elapsed, sample, err
}

// repeat returns the result of the last of some calls.
func (s *session) repeat(ctx context.Context, calls int) (*tensor.Tensor, error) {
	ctx = engine.WithMode(ctx, s.mode)
	out, err := s.job.call(ctx)
	for i := 1; i < calls && err == nil; i++ {
		out.Release()
		out, err = s.job.call(ctx)
	}
	return out, err
}
