//go:build !windows

package atomicfile

import "os"

func open(path string) (*os.File, error) { return os.Open(path) }

func rename(from, to string) error { return os.Rename(from, to) }

// Persist calls try once. On Windows it tries again while a file is busy.
func Persist(try func() error) error { return try() }
