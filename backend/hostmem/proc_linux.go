package hostmem

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// linux reads limits and usage from /proc and from the cgroup file systems.
type linux struct {
	root fs.FS

	// The directories of the process's memory cgroup and of its ancestors, in each version.
	v1, v2 []string
}

func newLinux(root fs.FS) *linux {
	l := &linux{root: root}
	for line := range strings.Lines(l.text("proc/self/cgroup")) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			l.v2 = l.ancestry("cgroup2", fields[2])
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			l.v1 = l.ancestry("cgroup", fields[2])
		}
	}
	return l
}

// ancestry returns the directories from a cgroup's up to where its file system is
// mounted. A container often has only its own part of the hierarchy mounted.
func (l *linux) ancestry(fileSystem, group string) []string {
	var dirs []string
	for line := range strings.Lines(l.text("proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, kind := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(kind) < 3 || kind[0] != fileSystem ||
			fileSystem == "cgroup" && !slices.Contains(strings.Split(kind[2], ","), "memory") {
			continue
		}
		top, point := strings.TrimSuffix(mount[3], "/"), strings.TrimPrefix(mount[4], "/")
		below, within := strings.CutPrefix(group+"/", top+"/")
		if !within || strings.HasPrefix(below, "../") {
			continue
		}
		for below = path.Clean(below); below != "." && below != "/"; below = path.Dir(below) {
			dirs = append(dirs, path.Join(point, below))
		}
		return append(dirs, point)
	}
	return nil
}

// physical returns the machine's memory, or the least of the cgroups' limits on it.
func (l *linux) physical() int64 {
	most := l.table("proc/meminfo").limit("MemTotal")
	for _, dir := range l.v2 {
		most = min(most, l.limit(dir+"/memory.max"))
	}
	for _, dir := range l.v1 {
		most = min(most, l.table(dir+"/memory.stat").limit("hierarchical_memory_limit"))
	}
	return most
}

// occupiable returns how much more memory and swap the process may occupy, given
// what it has allocated. Cached files do not count, since they make way.
func (l *linux) occupiable(allocated int64) int64 {
	machine, own := l.table("proc/meminfo"), l.table("proc/self/status")
	memory, swap, both := machine.limit("MemTotal")-machine["AnonPages"]-machine["Shmem"], machine["SwapFree"], int64(unlimited)
	for _, dir := range l.v2 {
		stat := l.table(dir + "/memory.stat")
		swapped, _ := l.number(dir + "/memory.swap.current")
		memory = min(memory, l.limit(dir+"/memory.max")-stat["anon"]-stat["shmem"])
		swap = min(swap, l.limit(dir+"/memory.swap.max")-swapped)
	}
	for _, dir := range l.v1 {
		stat := l.table(dir + "/memory.stat")
		used := stat["total_rss"] + stat["total_shmem"]
		memory = min(memory, stat.limit("hierarchical_memory_limit")-used)
		both = min(both, stat.limit("hierarchical_memsw_limit")-used-stat["total_swap"])
	}
	// The kernel counts a page only once it is written.
	resident := cmp.Or(own["RssAnon"], own["VmRSS"]) // gVisor has only the second
	untouched := max(allocated-resident-own["VmSwap"], 0)
	return min(memory+swap, both) - untouched
}

// mappable returns how much more the process may map, given its RLIMIT_DATA and RLIMIT_AS.
func (l *linux) mappable(data, addresses int64) int64 {
	room := int64(unlimited)
	if min(data, addresses) < unlimited {
		own := l.table("proc/self/status")
		room = min(data-own["VmData"], addresses-own["VmSize"])
	}
	const strict = 2
	if mode, _ := l.number("proc/sys/vm/overcommit_memory"); mode == strict {
		machine := l.table("proc/meminfo")
		room = min(room, machine.limit("CommitLimit")-machine["Committed_AS"])
	}
	return room
}

// text returns a file's contents, or nothing if it cannot be read.
func (l *linux) text(name string) string {
	data, _ := fs.ReadFile(l.root, name)
	return string(data)
}

func (l *linux) number(name string) (int64, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(l.text(name)), 10, 64)
	return n, err == nil
}

// limit returns the number in a file, unless that is missing or says "max".
func (l *linux) limit(name string) int64 {
	if n, ok := l.number(name); ok {
		return min(n, unlimited)
	}
	return unlimited
}

// table has the bytes on each line of a file, such as "anon 4096" or "VmData: 4 kB".
type table map[string]int64

func (l *linux) table(name string) table {
	t := table{}
	for line := range strings.Lines(l.text(name)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		if n, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			if fields[len(fields)-1] == "kB" {
				n <<= 10
			}
			t[strings.TrimSuffix(fields[0], ":")] = n
		}
	}
	return t
}

func (t table) limit(key string) int64 {
	if n, ok := t[key]; ok {
		return min(n, unlimited)
	}
	return unlimited
}
