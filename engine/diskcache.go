package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/internal/diskcache"
)

// CacheDir sets the folder in which a Vulkan device keeps its compiled kernels
// for later runs; "" is for none. The folder is created when it is first needed,
// and any number of processes may share it. A fault in it only costs time.
//
// The default is the environment variable REPRISE_CACHE_DIR, where "off" or an
// empty value is for none, or else "reprise" in [os.UserCacheDir].
func CacheDir(dir string) Option { return func(o *options) { o.cacheDir = &dir } }

func defaultCacheDir() string {
	if dir, set := os.LookupEnv("REPRISE_CACHE_DIR"); set {
		if dir = strings.TrimSpace(dir); strings.EqualFold(dir, "off") {
			return ""
		}
		return dir
	}
	base, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(base, "reprise")
}

// cacheFolder returns the disk cache's folder, or "". The path is absolute, since
// the program may change its directory.
func (o options) cacheFolder() string {
	dir := defaultCacheDir()
	if o.cacheDir != nil {
		dir = *o.cacheDir
	}
	if abs, err := filepath.Abs(dir); err == nil && dir != "" {
		return abs
	}
	return dir
}

func cacheFolderOf(opts []Option) string {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	return o.cacheFolder()
}

// DiskCacheInfo describes a disk cache. It is zero if there is none.
type DiskCacheInfo struct {
	Dir     string
	Entries int   // one for each kernel and each tuning, on each device and build of the engine
	Tunings int   // those of them that are tunings
	Bytes   int64 // that they take
	Limit   int64 // of Bytes; the least recently used entries go first
}

// DiskCache describes the cache that [Open] would use with these options.
func DiskCache(opts ...Option) (DiskCacheInfo, error) {
	dir := cacheFolderOf(opts)
	if dir == "" {
		return DiskCacheInfo{}, nil
	}
	entries, bytes, err := diskcache.New(dir).Size()
	if err != nil {
		return DiskCacheInfo{}, fmt.Errorf("reading the disk cache: %w", err)
	}
	tunings := entries[diskcache.Tuning]
	return DiskCacheInfo{Dir: dir, Entries: entries[diskcache.Kernel] + tunings, Tunings: tunings, Bytes: bytes, Limit: diskcache.Limit}, nil
}

// ClearDiskCache empties the cache that [Open] would use with these options.
// Other files in its folder stay. Engines may be using it meanwhile.
func ClearDiskCache(opts ...Option) error {
	dir := cacheFolderOf(opts)
	if dir == "" {
		return nil
	}
	if err := diskcache.New(dir).Clear(); err != nil {
		return fmt.Errorf("clearing the disk cache: %w", err)
	}
	return nil
}
