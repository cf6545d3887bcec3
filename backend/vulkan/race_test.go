//go:build race

package vulkan_test

const race = true
