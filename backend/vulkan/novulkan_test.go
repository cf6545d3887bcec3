//go:build novulkan

package vulkan

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABuildWithoutVulkanSaysSo(t *testing.T) {
	_, err := List()
	assert.ErrorContains(t, err, "novulkan")
	_, err = Open(0, Config{})
	assert.ErrorContains(t, err, "novulkan")
}
