package timeline

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/event"
)

func create(t *testing.T, path string, shared bool) *File {
	t.Helper()
	f, err := Create(path, shared)
	require.NoError(t, err)
	return f
}

// entry has the fields that the format names.
type entry struct {
	Ph, Name, S string
	Pid, Tid    int
	TS, Dur     float64
}

func closed(t *testing.T, f *File) []entry {
	t.Helper()
	require.NoError(t, f.Close())
	data, err := os.ReadFile(f.path)
	require.NoError(t, err)
	var trace []entry
	require.NoError(t, json.Unmarshal(data, &trace))
	return trace
}

func TestSlicesOnATrackNeverOverlap(t *testing.T) {
	f, rng := create(t, filepath.Join(t.TempDir(), "trace.json"), false), rand.New(rand.NewPCG(1, 2))
	for i := range 1000 { // at most five are in progress at once
		took := time.Duration(1+rng.IntN(5)) * time.Microsecond
		end := f.start.Add(time.Duration(5+i) * time.Microsecond)
		f.Add(event.Event{Kind: event.Replay, Start: end.Add(-took), Duration: took})
		f.Add(event.Event{Kind: event.Kernel, Name: "map 8", Start: end, Duration: time.Microsecond})
	}
	ends, slices := make(map[[2]int]float64), make(map[[2]int]int)
	for _, e := range closed(t, f) {
		if track := [2]int{e.Pid, e.Tid}; e.Ph == "X" {
			require.GreaterOrEqual(t, e.TS, ends[track])
			ends[track] = e.TS + e.Dur
			slices[track]++
		}
	}
	assert.LessOrEqual(t, len(ends), 5+1)
	assert.Equal(t, 1000, slices[[2]int{f.device.id, f.device.id}], "the kernels have one track")
}

func TestAFullTraceSaysHowMuchIsLeftOut(t *testing.T) {
	f := create(t, filepath.Join(t.TempDir(), "trace.json"), false)
	add := func(count int) {
		for range count {
			f.Add(event.Event{Kind: event.Eviction, Start: time.Now()})
		}
	}
	add(3)
	f.limit = f.size
	add(40)
	entries := closed(t, f)
	assert.Len(t, entries, 2+3+1, "the two headings, the events and the marker")
	assert.Equal(t, "the trace reached its size limit; 40 later events are left out", entries[5].Name)
	add(1)
	assert.NoError(t, f.Close())
}

func TestASharedPathReplacesOnlyAnEarlierRunsTrace(t *testing.T) {
	for want, written := range map[string]time.Duration{"trace.json": -time.Hour, "trace-2.json": time.Second} {
		dir := t.TempDir()
		path := filepath.Join(dir, "trace.json")
		f := create(t, path, true)
		require.NoError(t, os.WriteFile(path, []byte("another process's"), 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, f.start.Add(written)))
		require.NoError(t, f.Close())
		data, err := os.ReadFile(filepath.Join(dir, want))
		require.NoError(t, err)
		assert.True(t, json.Valid(data), want)
	}
}

func TestCloseReportsAFolderThatIsGone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows removes no file that is being written")
	}
	dir := filepath.Join(t.TempDir(), "traces")
	require.NoError(t, os.Mkdir(dir, 0o700))
	f := create(t, filepath.Join(dir, "trace.json"), false)
	require.NoError(t, os.RemoveAll(dir))
	assert.ErrorContains(t, f.Close(), "trace.json")
}

func TestAPartialTraceEndsWithAWholeRecordAndIsNeverReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	dead := create(t, path, false)
	defer dead.Discard()
	for range 2000 { // which overflow the buffer
		dead.Add(event.Event{Kind: event.Kernel, Name: "map 8", Start: dead.start})
	}
	assert.Len(t, closed(t, create(t, path, false)), 1)

	data, err := os.ReadFile(path + ".partial")
	require.NoError(t, err)
	var entries []entry
	require.NoError(t, json.Unmarshal(append(data, ']'), &entries))
	assert.Greater(t, len(entries), 1000)
}
