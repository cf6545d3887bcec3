//go:build !linux

package hostmem

// keepsMappings is false: here Go's heap gives back all that any limit counts.
const keepsMappings = false

// PreferMapped is true only on Linux.
func PreferMapped() bool { return false }

// Map is [Bytes] here.
func Map(bytes int) ([]byte, error) { return Bytes(bytes) }

// Unmap leaves a block to the collector.
func Unmap([]byte) {}

// PreferHugePages does nothing on this system.
func PreferHugePages([]byte) {}
