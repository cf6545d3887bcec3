package hostmem

import (
	"fmt"
	"maps"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

const mb = 1 << 20

type files map[string]string

// machine has 8,000 MB of memory with 1,000 in use, 100 of them this process's.
func machine(more files) *linux {
	all := files{
		"proc/meminfo":     "MemTotal: 8192000 kB\nSwapFree: 0 kB\nAnonPages: 1024000 kB\nCommitLimit: 4096000 kB\nCommitted_AS: 3072000 kB\n",
		"proc/self/status": "Name:\ttest\nVmSize:\t 1228800 kB\nRssAnon:\t 102400 kB\nVmData:\t 204800 kB\n",
	}
	maps.Copy(all, more)
	root := fstest.MapFS{}
	for name, text := range all {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return newLinux(root)
}

func TestTheTightestCgroupLimitsMemory(t *testing.T) {
	const (
		unified = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
		swap    = "MemTotal: 8192000 kB\nSwapFree: 2048000 kB\n"
	)
	size := func(n int64) string { return fmt.Sprintln(n * mb) }
	for name, c := range map[string]struct {
		files       files
		total, room int64
	}{
		"none": {nil, 8000, 7000},
		"v2 in a container": {files{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unified,
			"sys/fs/cgroup/memory.max": size(2000), "sys/fs/cgroup/memory.stat": "anon " + size(300) + "file " + size(1500),
		}, 2000, 1700},
		"v2 with a full parent": {files{
			"proc/self/cgroup": "0::/a/b/c\n", "proc/self/mountinfo": unified,
			"sys/fs/cgroup/a/b/c/memory.max": "max\n",
			"sys/fs/cgroup/a/b/memory.max":   size(2000), "sys/fs/cgroup/a/b/memory.stat": "anon " + size(100),
			"sys/fs/cgroup/a/memory.max": size(3000), "sys/fs/cgroup/a/memory.stat": "anon " + size(2400) + "shmem " + size(100),
		}, 2000, 500},
		"v2 with some swap": {files{
			"proc/meminfo": swap, "proc/self/cgroup": "0::/a\n", "proc/self/mountinfo": unified,
			"sys/fs/cgroup/a/memory.max": size(1000), "sys/fs/cgroup/a/memory.swap.max": size(500), "sys/fs/cgroup/a/memory.swap.current": size(100),
		}, 1000, 1400},
		"v1 mounted from the container's own group": {files{
			"proc/meminfo": swap, "proc/self/cgroup": "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x/job\n0::/\n",
			"proc/self/mountinfo": "39 30 0:33 /docker/x /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n" +
				"40 30 0:34 /docker/x /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
			"sys/fs/cgroup/memory/job/memory.stat": "hierarchical_memory_limit " + size(1000) + "hierarchical_memsw_limit 9223372036854771712\n",
			"sys/fs/cgroup/memory/memory.stat":     "hierarchical_memory_limit " + size(1000) + "hierarchical_memsw_limit " + size(1500) + "total_rss " + size(200),
		}, 1000, 1300},
	} {
		t.Run(name, func(t *testing.T) {
			l := machine(c.files)
			assert.Equal(t, c.total*mb, l.physical())
			assert.Equal(t, c.room*mb, l.occupiable(100*mb))
			assert.Equal(t, (c.room-400)*mb, l.occupiable(500*mb), "with pages that are yet to be written")
		})
	}
}

func TestMappingsAreLimitedByRlimitsAndByStrictOvercommit(t *testing.T) {
	assert.EqualValues(t, unlimited, machine(nil).mappable(unlimited, unlimited))
	assert.EqualValues(t, 1800*mb, machine(nil).mappable(2000*mb, unlimited))
	assert.EqualValues(t, 800*mb, machine(nil).mappable(2000*mb, 2000*mb))
	assert.EqualValues(t, 1000*mb, machine(files{"proc/sys/vm/overcommit_memory": "2\n"}).mappable(unlimited, unlimited))
}
