package main

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/engine"
)

type devicesCommand struct{}

// Run lists every device, or the one that --device selects.
func (devicesCommand) Run(c *console) error {
	devices := engine.Devices()
	if c.Device != "" {
		eng, err := c.open()
		if err != nil {
			return err
		}
		devices = []engine.DeviceInfo{eng.Device()}
		if err := eng.Close(); err != nil {
			return err
		}
	}
	for _, d := range devices {
		if err := c.print(device{d.Spec, d.Name, d.Kind, d.Driver, d.Memory, d.Fallback}); err != nil {
			return err
		}
	}
	return nil
}

type device struct {
	Spec     string `json:"spec"`
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Driver   string `json:"driver,omitempty"`
	Memory   int64  `json:"memory_bytes,omitempty"`
	Fallback string `json:"fallback,omitempty"`
}

func (d device) String() string {
	details := []string{d.Name, d.Kind}
	if d.Driver != "" {
		details = append(details, d.Driver)
	}
	if d.Memory > 0 {
		details = append(details, fmt.Sprintf("%.1f GiB", float64(d.Memory)/(1<<30)))
	}
	line := fmt.Sprintf("%-10s%s", d.Spec, strings.Join(details, ", "))
	if d.Fallback != "" {
		line += fmt.Sprintf("\n%-10s\"auto\" uses the CPU: %s", "", d.Fallback)
	}
	return line
}
