package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/reprise/reprise/engine"
)

type startCommand struct {
	deviceFlags `embed:""`
	JSON        bool `help:"Write JSON Lines, not a table."`
}

// A launch is a process's way to the end of its first gpt step.
type launch struct {
	Name    string    `json:"start"`
	As      imitation `json:"as,omitempty"`
	Seconds float64   `json:"seconds"`           // from before the process was made
	Step    float64   `json:"next_step_seconds"` // which is the part that no cache can save
	Loss    float64   `json:"loss"`

	Shaders   int64 `json:"shaders_generated"`
	Tuned     int64 `json:"kernels_tuned"`
	CacheHits int64 `json:"cache_hits"`
}

func (s *startCommand) Run(ctx context.Context, c console) error {
	device, err := s.resolve(s.Device)
	if err != nil {
		return err
	}
	if err := s.As.check(device); err != nil {
		return err
	}
	if !s.JSON {
		fmt.Fprintln(c.out, s.As.label(describe(device)))
	}
	launches, err := timeLaunches(ctx, s.deviceFlags, c.progress)
	return errors.Join(err, write(c.out, s.JSON, launches, writeLaunches))
}

// timeLaunches starts processes that share one new cache folder. Mesa and NVIDIA's
// driver are given new folders too; other drivers' caches cannot be set aside.
func timeLaunches(ctx context.Context, flags deviceFlags, progress io.Writer) ([]launch, error) {
	folder, err := os.MkdirTemp("", "reprise-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)

	var launches []launch
	for _, c := range []struct{ name, driverCache string }{
		{"cold", "first"},
		{"warm", "first"},
		{"warm, but the driver's own cache is empty", "second"},
	} {
		fmt.Fprintf(progress, "starting a process: %s\n", c.name)
		driverCache := filepath.Join(folder, c.driverCache)
		if err := os.MkdirAll(driverCache, 0o700); err != nil {
			return launches, err
		}
		env := []string{"MESA_SHADER_CACHE_DIR=" + driverCache, "__GL_SHADER_DISK_CACHE_PATH=" + driverCache}
		args := append([]string{"first-step", filepath.Join(folder, "reprise"), time.Now().Format(time.RFC3339Nano)}, flags.args()...)
		rows, err := runSelf[launch](ctx, progress, env, args...)
		if err != nil {
			return launches, fmt.Errorf("%s: %w", c.name, err)
		}
		rows[0].Name = c.name
		launches = append(launches, rows[0])
		if got, want := rows[0].Loss, launches[0].Loss; difference([]float64{got}, []float64{want}) > tolerance {
			return launches, fmt.Errorf("%w: the loss is %g when warm, and %g when cold", errWrong, got, want)
		}
	}
	return launches, nil
}

func writeLaunches(d document, launches []launch) {
	writeTable(d, "Time from a new process to the end of its first gpt step. A cold one has an empty cache folder, and a warm one "+
		"has what that left. Only Mesa's and NVIDIA's drivers let their own caches be set aside.", []column[launch]{
		{"start", func(l launch) string { return l.Name }},
		{"first step", func(l launch) string { return duration(l.Seconds) }},
		{"next step", func(l launch) string { return duration(l.Step) }},
		{"shaders generated", func(l launch) string { return fmt.Sprint(l.Shaders) }},
		{"kernels tuned", func(l launch) string { return fmt.Sprint(l.Tuned) }},
		{"cache hits", func(l launch) string { return fmt.Sprint(l.CacheHits) }},
	}, launches)
}

// firstStepCommand is the process that timeLaunches starts.
type firstStepCommand struct {
	Cache       string    `arg:""`
	Started     time.Time `arg:""`
	deviceFlags `embed:""`
}

func (f *firstStepCommand) Run(ctx context.Context, c console) (err error) {
	s, err := openSession(ctx, f.engineFlags, variant{task: smallGPT}, f.Device, engine.Captured, engine.CacheDir(f.Cache))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.eng.Close()) }()
	loss, err := s.repeat(ctx, 1)
	if err != nil {
		return err
	}
	work := s.eng.Work()
	l := launch{As: f.As, Seconds: time.Since(f.Started).Seconds(), Shaders: work.ShadersGenerated, Tuned: work.Tuned, CacheHits: work.CacheHits}
	if l.Loss, err = loss.Item(); err != nil {
		return err
	}
	next, _, err := s.run(ctx, 1)
	if err != nil {
		return err
	}
	l.Step = next.Seconds()
	return json.NewEncoder(c.out).Encode(l)
}
