// Package timeline writes events to a file in Chrome's JSON trace format, which
// Perfetto opens. It is the form that is a bare array, whose closing bracket is
// optional, so the file of a program that dies opens too.
package timeline

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/event"
)

// Limit is the size in bytes after which events are only counted. It is about a
// million of them, which a browser still opens.
const Limit = 256 << 20

// File is a trace that is being written. It is safe for concurrent use.
type File struct {
	path   string
	shared bool
	start  time.Time

	mu           sync.Mutex
	temp         *os.File // nil once closed
	w            *bufio.Writer
	size, limit  int
	host, device tracks
	dropped      int
	droppedAt    time.Duration
}

// tracks is a group of tracks, which the format calls a process and its threads.
// The slices on a track must not overlap in part, so here they never overlap.
type tracks struct {
	id   int
	name string
	ends []time.Duration // of the last slice on each
}

// record is an entry of the file. Its times are in microseconds.
type record struct {
	Phase    string  `json:"ph"`
	Name     string  `json:"name"`
	Category string  `json:"cat,omitempty"`
	Process  int     `json:"pid"`
	Thread   int     `json:"tid"`
	Time     float64 `json:"ts"`
	Duration float64 `json:"dur,omitempty"`
	Scope    string  `json:"s,omitempty"` // of an instant
	Args     args    `json:"args"`
}

type args struct {
	Name   string `json:"name,omitempty"`
	Detail string `json:"detail,omitempty"`
	FLOPs  int64  `json:"flops,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
}

// Create starts a trace that grows at path + ".partial", and will be at path once
// it is closed. If the path is shared, with other traces of this process or
// another, the later ones are numbered: trace.json, trace-2.json and so on.
func Create(path string, shared bool) (*File, error) {
	abs, err := filepath.Abs(path) // the program may change its directory
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(abs); err == nil && !info.Mode().IsRegular() || os.IsPathSeparator(path[len(path)-1]) {
		return nil, fmt.Errorf("%s is not a regular file; give a name such as trace.json", path)
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	temp, err := createPartial(abs)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", path, errors.Unwrap(err))
	}
	f := &File{
		path: abs, shared: shared, start: event.Now(), temp: temp, w: bufio.NewWriterSize(temp, 64<<10), limit: Limit,
		host: tracks{id: 1000, name: "host"}, device: tracks{id: 2000, name: "device"},
	}
	f.write(record{Phase: "M", Name: "process_name", Process: f.host.id, Args: args{Name: "Reprise"}})
	return f, nil
}

// createPartial replaces no file: one that is there is being written, or is all
// that is left of a run.
func createPartial(path string) (*os.File, error) {
	for n := 1; ; n++ {
		file, err := os.OpenFile(numbered(path, n)+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, os.ErrExist) {
			return file, err
		}
	}
}

func numbered(path string, n int) string {
	if n == 1 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension)
}

// NameDevice gives the kernels' tracks a heading.
func (f *File) NameDevice(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.write(record{Phase: "M", Name: "process_name", Process: f.device.id, Args: args{Name: name}})
	_ = f.w.Flush()
}

// Add writes an event, unless the file is closed or full. Kernels are many, so
// they wait in the buffer for another kind, such as the end of their call.
func (f *File) Add(e event.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	start := max(e.Start.Sub(f.start), 0)
	if f.temp == nil || f.size >= f.limit {
		if f.dropped++; f.dropped == 1 {
			f.droppedAt = start
			_ = f.w.Flush()
		}
		return
	}
	r := record{
		Phase: "X", Name: strings.TrimSpace(string(e.Kind) + " " + e.Name), Category: string(e.Kind),
		Time: microseconds(start), Duration: microseconds(e.Duration), Args: args{Detail: e.Detail, FLOPs: e.FLOPs, Bytes: e.Bytes},
	}
	group := &f.host
	if e.Kind == event.Kernel {
		group, r.Name = &f.device, e.Name
	}
	if e.Duration <= 0 {
		r.Phase, r.Scope, r.Duration = "i", "t", 0
	}
	r.Process, r.Thread = group.id, f.track(group, start, start+e.Duration)
	if f.write(r); e.Kind != event.Kernel {
		_ = f.w.Flush()
	}
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// track returns the first track of a group that is free from start, and takes it.
func (f *File) track(group *tracks, start, end time.Duration) int {
	i := slices.IndexFunc(group.ends, func(last time.Duration) bool { return last <= start })
	if i < 0 {
		i, group.ends = len(group.ends), append(group.ends, 0)
		f.write(record{Phase: "M", Name: "thread_name", Process: group.id, Thread: group.id + i, Args: args{Name: group.name}})
	}
	group.ends[i] = end
	return group.id + i
}

// write leaves any error in the buffer, for Close to find.
func (f *File) write(r record) {
	before := ",\n"
	if f.size == 0 {
		before = "[\n"
	}
	line, _ := json.Marshal(r) // it has only strings and finite numbers
	if f.w.Available() < len(before)+len(line) {
		_ = f.w.Flush() // so that the file ends with a whole record
	}
	_, _ = f.w.WriteString(before)
	_, _ = f.w.Write(line)
	f.size += len(before) + len(line)
}

// Close puts the file in its place, or else leaves the partial one. Later calls
// do nothing, as do those on nil.
func (f *File) Close() error {
	return f.end(func() error {
		if f.dropped > 0 {
			name := fmt.Sprintf("the trace reached its size limit; %d later events are left out", f.dropped)
			f.write(record{Phase: "i", Scope: "g", Name: name, Process: f.host.id, Thread: f.host.id, Time: microseconds(f.droppedAt)})
		}
		_, _ = f.w.WriteString("\n]\n")
		if err := f.w.Flush(); err != nil {
			return fmt.Errorf("write %s: %w", f.path, err)
		}
		if f.shared {
			return f.commitShared()
		}
		return atomicfile.Commit(f.temp, f.path)
	})
}

// Discard is as Close, but leaves no file.
func (f *File) Discard() {
	_ = f.end(func() error { return errors.Join(f.temp.Close(), os.Remove(f.temp.Name())) })
}

func (f *File) end(finish func() error) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	temp := f.temp
	if temp == nil {
		return nil
	}
	defer temp.Close()
	defer func() { f.temp = nil }()
	return finish()
}

// taken has the shared paths that this process has written.
var taken sync.Map

// commitShared takes the first numbered path that is free, or has the trace of
// an earlier run: one from another process, that ended before this one began.
func (f *File) commitShared() error {
	for n := 1; ; n++ {
		path := numbered(f.path, n)
		if info, err := os.Stat(path); err == nil && info.ModTime().After(f.start) {
			continue
		}
		if _, had := taken.LoadOrStore(path, true); !had {
			return atomicfile.Commit(f.temp, path)
		}
	}
}
