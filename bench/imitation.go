package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

// An imitation names the GPU whose kernels Vulkan devices run in place of their
// own. It is empty if they run their own.
type imitation string

// begin applies it to each Vulkan device that is opened until end is called.
func (i imitation) begin() (end func(), err error) {
	if i == "" {
		return func() {}, nil
	}
	gpu, err := gpus.Traits(string(i))
	if err != nil {
		return nil, fmt.Errorf("--as: %w", err)
	}
	return vulkan.Override(func(c *vulkan.Config) { c.Adjust = func(t *shader.Traits) { gpus.Imitate(t, gpu) } }), nil
}

// check fails if it would apply to none of a command's devices.
func (i imitation) check(devices ...engine.DeviceInfo) error {
	if i != "" && !slices.ContainsFunc(devices, isVulkan) {
		return errors.New("--as chooses Vulkan kernels, and the device is the CPU backend; add --device vulkan")
	}
	return nil
}

// label adds it to the name of the device that really ran.
func (i imitation) label(device string) string {
	if i == "" {
		return device
	}
	return fmt.Sprintf("%s with %s's kernels", device, i)
}

func (i imitation) warning() string {
	return fmt.Sprintf("Only the kernels were chosen as for %s. The times are those of the device above, and are no measure of %[1]s.", i)
}
