// Package diskcache keeps, between runs, what can always be made again.
//
// An entry is one file, named for the hash of its key, that is replaced whole.
// So any number of processes share a folder with no lock: at worst two make the
// same entry, or one removes an entry that another then misses.
package diskcache

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/atomicfile"
)

// Limit is the most bytes that a cache keeps.
const Limit = 256 << 20

// maxWriters bounds the files that are open. With several, the file system
// serves their syncs together.
const maxWriters = 16

// Kind is what an entry holds, and the extension of its file.
type Kind string

// The kinds.
const (
	Kernel Kind = "kernel"
	Tuning Kind = "tuning"
)

// Key names an entry.
type Key struct {
	kind Kind
	sum  [sha256.Size]byte
}

// KeyOf returns the key of an entry that depends on nothing but parts.
func KeyOf(kind Kind, parts ...string) Key {
	var all []byte
	for _, part := range parts {
		all = append(binary.AppendUvarint(all, uint64(len(part))), part...)
	}
	return Key{kind, sha256.Sum256(all)}
}

// String returns the name of the entry's file.
func (k Key) String() string { return hex.EncodeToString(k.sum[:]) + "." + string(k.kind) }

// checksum begins a file. It covers the key, so that a sound entry under the
// wrong name is damage too.
func (k Key) checksum(value []byte) []byte {
	h := sha256.New()
	h.Write([]byte(k.String()))
	h.Write(value)
	return h.Sum(nil)
}

// Cache is a folder of entries. It is safe for many goroutines.
type Cache struct {
	dir     string // of the entries
	limit   int64
	writers chan struct{}
	pending sync.WaitGroup

	mu   sync.Mutex
	room int64 // bytes that may be added before the folder is measured again
}

// New returns the cache in a folder, which is created by the first Put. The
// entries have a folder of their own within it, since the user may choose one
// that holds other things.
func New(dir string) *Cache {
	return &Cache{dir: filepath.Join(dir, "kernels"), limit: Limit, writers: make(chan struct{}, maxWriters)}
}

func (c *Cache) path(k Key) string {
	return filepath.Join(c.dir, k.String())
}

// Get returns an entry's value, or false if it is absent, unreadable or damaged.
func (c *Cache) Get(k Key) ([]byte, bool) {
	path := c.path(k)
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > c.slack() {
		return nil, false
	}
	data, err := atomicfile.ReadFile(path)
	if err != nil || len(data) < sha256.Size {
		return nil, false
	}
	sum, value := data[:sha256.Size], data[sha256.Size:]
	if !bytes.Equal(sum, k.checksum(value)) {
		return nil, false
	}
	now := time.Now()
	_ = os.Chtimes(path, now, now) // a read-only cache still serves
	return value, true
}

// Put stores a value in the background, if it can: the cost of a failure is a
// later miss. It calls done with the outcome. The caller must not change the value.
func (c *Cache) Put(k Key, value []byte, done func(error)) {
	size := onDisk(int64(sha256.Size + len(value)))
	if size > c.slack() {
		done(errors.New("it is too large"))
		return
	}
	c.pending.Go(func() {
		c.writers <- struct{}{}
		defer func() { <-c.writers }()
		// Only the owner may write here: a driver trusts what it is given.
		err := os.MkdirAll(c.dir, 0o700)
		if err == nil {
			err = atomicfile.WriteFile(c.path(k), append(k.checksum(value), value...))
		}
		if err == nil {
			c.grew(size)
		}
		done(err)
	})
}

// Wait returns when every Put so far has ended. No Put may begin meanwhile.
func (c *Cache) Wait() { c.pending.Wait() }
