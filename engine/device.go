package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/backend/vulkan"
)

// DeviceInfo describes a device.
type DeviceInfo struct {
	Spec   string // what to give [Device] for it
	Name   string
	Kind   string // "discrete GPU", "integrated GPU", "virtual GPU", "CPU" or "software driver"
	Driver string // empty for the CPU
	Memory int64  // in bytes; 0 if unknown

	// Software says that the device is a Vulkan driver running on the CPU, whose
	// speed says nothing of a GPU's.
	Software bool

	// Fallback says why "auto" passes over Vulkan for the CPU, if it does.
	Fallback string
}

// String returns the spec and the name, as in "vulkan:0 (NAME)".
func (d DeviceInfo) String() string { return d.Spec + " (" + d.Name + ")" }

func infoOf(d backend.Info) DeviceInfo {
	return DeviceInfo{Spec: d.Spec, Name: d.Name, Kind: d.Kind.String(), Driver: d.Driver, Memory: d.Memory, Software: d.Kind == backend.Software}
}

// Devices lists the devices that can be opened, in the order that "auto" prefers them.
func Devices() []DeviceInfo {
	host := cpu.Open(0)
	defer host.Close()
	found, err := vulkan.List()
	_, whyNot := gpus(found, err)
	var list []DeviceInfo
	for _, d := range byPreference(append(found, host.Info())) {
		info := infoOf(d)
		if d.Kind == backend.CPU && whyNot != nil {
			info.Fallback = whyNot.Error()
		}
		list = append(list, info)
	}
	return list
}

func byPreference(devices []backend.Info) []backend.Info {
	return slices.SortedStableFunc(slices.Values(devices), func(a, b backend.Info) int { return cmp.Compare(a.Kind, b.Kind) })
}

// gpus returns the real GPUs among what vulkan.List returned, or why there are none.
func gpus(found []backend.Info, err error) ([]backend.Info, error) {
	if err != nil {
		return nil, err
	}
	hardware := slices.DeleteFunc(byPreference(found), func(d backend.Info) bool { return d.Kind == backend.Software })
	if len(hardware) == 0 {
		return nil, fmt.Errorf(`Vulkan has no GPU, only the software driver %s, which the device "vulkan" selects`, found[0].Name) //nolint:staticcheck // a name
	}
	return hardware, nil
}

// openDevice returns the device that the options select and, if that is the CPU
// for want of a GPU, the reason.
func openDevice(o options) (dev backend.Device, fallback string, err error) {
	tune, err := o.tuneBudget()
	if err != nil {
		return nil, "", err
	}
	config := vulkan.Config{Plain: o.plain, CacheDir: o.cacheFolder(), Tune: tune, Observer: o.observer}

	spec := cmp.Or(strings.ToLower(strings.TrimSpace(o.device)), "auto")
	switch {
	case spec == "cpu":
		return cpu.Open(o.threads), "", nil
	case spec == "auto":
		candidates, err := gpus(vulkan.List())
		if err == nil {
			dev, err = openFirst(ownFirst(candidates, o.localRank), config)
		}
		if err == nil || o.requireGPU {
			return dev, "", err
		}
		return cpu.Open(o.threads), err.Error(), nil
	case spec != "vulkan" && !strings.HasPrefix(spec, "vulkan:"):
		return nil, "", fmt.Errorf(`there is no device %q; the choices are "auto", "cpu", "vulkan" and "vulkan:N"`, o.device)
	}

	found, err := vulkan.List()
	if err != nil {
		return nil, "", err
	}
	candidates := slices.DeleteFunc(byPreference(found), func(d backend.Info) bool { return spec != "vulkan" && d.Spec != spec })
	if len(candidates) == 0 {
		var choices []string
		for _, d := range found {
			choices = append(choices, fmt.Sprintf("%q (%s)", d.Spec, d.Name))
		}
		return nil, "", fmt.Errorf("there is no device %q; Vulkan has %s", o.device, strings.Join(choices, ", "))
	}
	dev, err = openFirst(ownFirst(candidates, o.localRank), config)
	return dev, "", err
}

// openFirst returns the first of some Vulkan devices that opens.
func openFirst(candidates []backend.Info, config vulkan.Config) (backend.Device, error) {
	var failures []error
	for _, d := range candidates {
		var index int
		if _, err := fmt.Sscanf(d.Spec, "vulkan:%d", &index); err != nil {
			return nil, err
		}
		dev, err := vulkan.Open(index, config)
		if err == nil {
			return dev, nil
		}
		failures = append(failures, fmt.Errorf("opening %s: %w", d.Name, err))
	}
	return nil, errors.Join(failures...)
}
