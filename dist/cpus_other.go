//go:build !linux

package dist

func usableCPUs() []int { return allCPUs() }
