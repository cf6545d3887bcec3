package main

import (
	"fmt"

	"github.com/reprise/reprise/engine"
)

type cacheCommand struct {
	Show  cacheShowCommand  `cmd:"" default:"1" help:"Show the folder and size of the cache of compiled kernels."`
	Clear cacheClearCommand `cmd:"" help:"Empty the cache of compiled kernels."`
}

type cacheShowCommand struct{}

func (cacheShowCommand) Run(c *console) error {
	info, err := engine.DiskCache()
	if err != nil {
		return err
	}
	return c.print(cacheContent(info))
}

type cacheClearCommand struct{}

func (cacheClearCommand) Run(c *console) error {
	info, err := engine.DiskCache()
	if err != nil {
		return err
	}
	if err := engine.ClearDiskCache(); err != nil {
		return err
	}
	return c.print(cacheCleared{info.Dir, info.Entries, info.Bytes})
}

const noCache = "There is no disk cache. Set REPRISE_CACHE_DIR to a folder to have one."

type cacheContent struct {
	Dir     string `json:"dir"`
	Entries int    `json:"entries"`
	Tunings int    `json:"tunings"`
	Bytes   int64  `json:"bytes"`
	Limit   int64  `json:"limit_bytes"`
}

func (c cacheContent) String() string {
	if c.Dir == "" {
		return noCache
	}
	return fmt.Sprintf("Folder:   %s\nKernels:  %d\nTunings:  %d\nSize:     %.1f of %d MiB",
		c.Dir, c.Entries-c.Tunings, c.Tunings, float64(c.Bytes)/(1<<20), c.Limit>>20)
}

type cacheCleared struct {
	Dir     string `json:"dir"`
	Entries int    `json:"removed_entries"`
	Bytes   int64  `json:"removed_bytes"`
}

func (c cacheCleared) String() string {
	if c.Dir == "" {
		return noCache
	}
	return fmt.Sprintf("Cleared %s, which held %.1f MiB.", c.Dir, float64(c.Bytes)/(1<<20))
}
