//go:build novulkan

package vulkan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/vkshaders/shader"
)

func TestABuildWithoutVulkanSaysSo(t *testing.T) {
	_, err := List()
	assert.ErrorContains(t, err, "novulkan")
	_, err = Open(0, shader.Config{})
	assert.ErrorContains(t, err, "novulkan")
}
