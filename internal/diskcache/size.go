package diskcache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// ourName matches an entry, and a file that atomicfile has yet to rename.
var ourName = regexp.MustCompile(`^([0-9a-f]{64}\.(kernel|tuning)|\.[A-Z2-7]{26}\.tmp)$`)

// abandonedAfter is the age at which an unfinished file has surely lost its writer.
const abandonedAfter = time.Hour

// onDisk rounds a size up to the usual block, so that the limit bounds the
// number of files too.
func onDisk(size int64) int64 {
	const block = 4 << 10
	return (size + block - 1) / block * block
}

// slack is the room that trimming leaves, and so the size of the largest entry.
// A process measures the folder after its first write, and then once in so many bytes.
func (c *Cache) slack() int64 { return c.limit / 16 }

// list returns the files that are ours, and no others.
func (c *Cache) list() (entries, unfinished []fs.FileInfo, err error) {
	files, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	for _, file := range files {
		if !file.Type().IsRegular() || !ourName.MatchString(file.Name()) {
			continue
		}
		switch info, err := file.Info(); {
		case err != nil: // another process has removed it
		case filepath.Ext(file.Name()) == ".tmp":
			unfinished = append(unfinished, info)
		default:
			entries = append(entries, info)
		}
	}
	return entries, unfinished, err
}

func (c *Cache) remove(file fs.FileInfo) error {
	if err := os.Remove(filepath.Join(c.dir, file.Name())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// grew notes a new entry, and trims the cache if it may be over its limit.
func (c *Cache) grew(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room -= size; c.room >= 0 {
		return
	}
	c.room = c.slack()

	entries, unfinished, _ := c.list()
	for _, file := range unfinished {
		if time.Since(file.ModTime()) > abandonedAfter {
			_ = c.remove(file)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range entries {
		if total += onDisk(file.Size()); total > c.limit-c.slack() {
			_ = c.remove(file)
		}
	}
}

// Size returns the number of entries of each kind, and the bytes that count against the limit.
func (c *Cache) Size() (entries map[Kind]int, bytes int64, err error) {
	files, _, err := c.list()
	entries = map[Kind]int{}
	for _, file := range files {
		entries[Kind(filepath.Ext(file.Name())[1:])]++
		bytes += onDisk(file.Size())
	}
	return entries, bytes, err
}

// Clear removes all the entries that it can, and returns the first failure.
func (c *Cache) Clear() error {
	entries, unfinished, err := c.list()
	for _, file := range slices.Concat(entries, unfinished) {
		if failure := c.remove(file); err == nil {
			err = failure
		}
	}
	return err
}
