package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/reprise/reprise/engine"
)

type checkCommand struct {
	deviceFlags `embed:""`
	JSON        bool `help:"Write JSON Lines, not a table."`
}

// A verdict is how a family's results on a device compare with the CPU backend's.
type verdict struct {
	Family     string    `json:"family"`
	As         imitation `json:"as,omitempty"`
	Difference float64   `json:"difference"`
	Tolerance  float64   `json:"tolerance"`
	Error      string    `json:"error,omitempty"`
}

func (k *checkCommand) Run(ctx context.Context, c console) (err error) {
	device, err := k.open(k.Device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	if err := k.As.check(device.Device()); err != nil {
		return err
	}
	cpu, err := k.open("cpu")
	if err != nil {
		return err
	}
	defer cpu.Close()

	var verdicts []verdict
	var failures []error
	for _, f := range families {
		fmt.Fprintf(c.progress, "checking %s\n", f.name)
		v := f.check(ctx, device, cpu)
		if v.As = k.As; ctx.Err() != nil {
			return ctx.Err()
		}
		if verdicts = append(verdicts, v); v.Error != "" {
			failures = append(failures, fmt.Errorf("%s: %s", v.Family, v.Error))
		}
		if k.JSON { // at once, in case the next crashes the driver
			failures = append(failures, write(c.out, true, []verdict{v}, nil))
		}
	}
	if !k.JSON {
		fmt.Fprintln(c.out, k.As.label(describe(device.Device())))
		failures = append(failures, write(c.out, false, verdicts, writeVerdicts))
	}
	return errors.Join(failures...)
}

// check runs a family captured on a device, and one op at a time on the CPU.
func (f family) check(ctx context.Context, device, cpu *engine.Engine) verdict {
	v := verdict{Family: f.name, Tolerance: f.tolerance}
	want, wantErr := f.compute(engine.WithMode(ctx, engine.Eager), cpu)
	got, err := f.compute(engine.WithMode(ctx, engine.Captured), device)
	if err = cmp.Or(err, wantErr); err != nil {
		v.Error = err.Error()
		return v
	}
	for i := range want {
		v.Difference = max(v.Difference, difference(got[i], want[i]))
	}
	if v.Difference > v.Tolerance {
		v.Error = errWrong.Error()
	}
	if math.IsInf(v.Difference, 1) {
		v.Difference, v.Error = 0, v.Error+": not finite"
	}
	return v
}

func writeVerdicts(d document, verdicts []verdict) {
	writeTable(d, "Each family of kernels, captured on the device, against the CPU backend's eager results. "+
		"An error is a share of its result's largest element.", []column[verdict]{
		{"family", func(v verdict) string { return v.Family }},
		{"largest error", func(v verdict) string {
			if v.Error != "" && v.Difference == 0 {
				return ""
			}
			return fmt.Sprintf("%.2g", v.Difference)
		}},
		{"allowed", func(v verdict) string { return fmt.Sprintf("%.2g", v.Tolerance) }},
		{"verdict", func(v verdict) string { return cmp.Or(v.Error, "right") }},
	}, verdicts)
}
