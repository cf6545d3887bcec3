package diskcache

import (
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/atomicfile"
)

func put(c *Cache, name string) {
	c.Put(KeyOf(Kernel, name), []byte("value of "+name), func(error) {})
	c.Wait()
}

func has(c *Cache, name string) bool {
	value, ok := c.Get(KeyOf(Kernel, name))
	return ok && string(value) == "value of "+name
}

func age(t *testing.T, path string, by time.Duration) {
	t.Helper()
	then := time.Now().Add(-by)
	require.NoError(t, os.Chtimes(path, then, then))
}

func TestPartsOfAKeyDoNotRunTogether(t *testing.T) {
	assert.NotEqual(t, KeyOf(Kernel, "ab", "c"), KeyOf(Kernel, "a", "bc"))
}

func TestAnyDamageIsAMiss(t *testing.T) {
	c := New(t.TempDir())
	put(c, "a")
	sound, err := os.ReadFile(c.path(KeyOf(Kernel, "a")))
	require.NoError(t, err)

	damaged := [][]byte{append(slices.Clone(sound), 0)}
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 1
		damaged = append(damaged, sound[:i], flipped)
	}
	for _, data := range damaged {
		require.NoError(t, os.WriteFile(c.path(KeyOf(Kernel, "a")), data, 0o600))
		_, ok := c.Get(KeyOf(Kernel, "a"))
		assert.False(t, ok, "%q", data)
	}
	put(c, "a")
	assert.True(t, has(c, "a"))

	require.NoError(t, os.WriteFile(c.path(KeyOf(Kernel, "b")), sound, 0o600))
	_, ok := c.Get(KeyOf(Kernel, "b"))
	assert.False(t, ok, "another key's entry")
}

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	const fit, count = 16, 24
	c := New(t.TempDir())
	c.limit = fit * onDisk(1)
	for i := range count {
		put(c, strconv.Itoa(i))
		age(t, c.path(KeyOf(Kernel, strconv.Itoa(i))), time.Duration(count-i)*time.Minute)
		require.True(t, has(c, "0"))
		_, bytes, err := c.Size()
		require.NoError(t, err)
		require.LessOrEqual(t, bytes, c.limit)
	}
	for i := 1; i <= count-fit; i++ {
		assert.False(t, has(c, strconv.Itoa(i)), i)
	}
	for i := count - fit + 2; i < count; i++ {
		assert.True(t, has(c, strconv.Itoa(i)), i)
	}

	c.Put(KeyOf(Kernel, "huge"), make([]byte, c.limit), func(err error) { assert.Error(t, err) })
	c.Wait()
	assert.NoFileExists(t, c.path(KeyOf(Kernel, "huge")))
	assert.True(t, has(c, "0"))
}

func TestOnlyOurFilesAreCountedOrRemoved(t *testing.T) {
	dir := t.TempDir()
	c := New(dir)
	c.limit = 16 * onDisk(1)
	foreign := []string{
		filepath.Join(dir, filepath.Base(c.path(KeyOf(Kernel, "above")))),
		filepath.Join(c.path(KeyOf(Kernel, "folder")), "inside"),
		filepath.Join(c.dir, "notes.entry"),
		filepath.Join(c.dir, ".notes.tmp"),
		c.path(KeyOf(Kernel, "a")) + ".bak",
	}
	for _, path := range foreign {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, make([]byte, c.limit), 0o600))
		age(t, path, 100*time.Hour)
	}
	put(c, "a")
	put(c, "folder")
	assert.False(t, has(c, "folder"))
	entries, bytes, err := c.Size()
	require.NoError(t, err)
	assert.Equal(t, []any{map[Kind]int{Kernel: 1}, int64(4096)}, []any{entries, bytes})

	require.NoError(t, c.Clear())
	assert.False(t, has(c, "a"))
	for _, path := range foreign {
		assert.FileExists(t, path)
	}
}

func TestAKilledWritersFileIsRemovedOnceItIsOld(t *testing.T) {
	dir := t.TempDir()
	c := New(dir)
	require.NoError(t, os.Mkdir(c.dir, 0o700))
	var left []string
	require.NoError(t, atomicfile.Write(c.path(KeyOf(Kernel, "a")), func(io.Writer) (err error) {
		left, err = filepath.Glob(filepath.Join(c.dir, "*"))
		return err
	}))
	require.Len(t, left, 1)
	require.NoError(t, os.WriteFile(left[0], nil, 0o600))

	put(New(dir), "b")
	assert.FileExists(t, left[0])
	age(t, left[0], 2*abandonedAfter)
	put(New(dir), "c")
	assert.NoFileExists(t, left[0])
}

func TestOnlyAPublishedVersionIsTakenOnTrust(t *testing.T) {
	published := debug.Module{Path: module, Version: "v1.0.0", Sum: "h1:abc"}
	replaced := published
	replaced.Replace = &debug.Module{Path: "../reprise"}
	for name, c := range map[string]struct {
		info debug.BuildInfo
		want string // "" for an error
	}{
		"a dependency":   {debug.BuildInfo{Deps: []*debug.Module{{Path: "other", Sum: "h1:xyz"}, &published}}, "h1:abc"},
		"installed":      {debug.BuildInfo{Main: published}, "h1:abc"},
		"replaced":       {debug.BuildInfo{Deps: []*debug.Module{&replaced}}, "executable"},
		"vendored":       {debug.BuildInfo{Deps: []*debug.Module{{Path: module, Version: "v1.0.0"}}}, "executable"},
		"a working tree": {debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.0.0+dirty"}}, "executable"},
		"unknown":        {debug.BuildInfo{}, "executable"},
		"a library":      {debug.BuildInfo{Settings: []debug.BuildSetting{{Key: "-buildmode", Value: "c-shared"}}}, ""},
	} {
		got, err := identify(&c.info, func() (string, error) { return "executable", nil })
		assert.Equal(t, c.want == "", err != nil, name)
		assert.Contains(t, got, c.want, name)
	}
}
