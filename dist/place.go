package dist

import (
	"os"
	"runtime"

	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/exec/ranks/gather"
)

// seat is where a rank may run.
type seat struct {
	Host string
	CPUs []int
}

// place finds the rank's share of its machine.
func place(job *ranks.Job) (ranks.Placement, error) {
	limit, limited := runtime.GOMAXPROCS(0), runtime.GOMAXPROCS(0) < runtime.NumCPU()
	host, err := os.Hostname()
	if err != nil {
		return ranks.Placement{}, err
	}
	seats, err := gather.Values(job, "Join", seat{host, usableCPUs()})
	if err != nil {
		return ranks.Placement{}, err
	}
	p := placementOf(job.Rank, seats)
	switch {
	case os.Getenv("GOMAXPROCS") != "":
		p.Threads = min(p.Threads, limit)
	case limited: // by a container's quota, which its ranks share
		p.Threads = min(p.Threads, max(limit/p.LocalSize, 1))
	}
	// The thread that talks to MPI must not wait for a turn behind those that compute.
	runtime.GOMAXPROCS(max(limit, p.Threads+1))
	return p, nil
}

// placementOf divides each CPU among the ranks that may run on it.
func placementOf(rank int, seats []seat) (p ranks.Placement) {
	sharers := make(map[int]int)
	for other, s := range seats {
		if s.Host != seats[rank].Host {
			continue
		}
		if p.LocalSize++; other < rank {
			p.LocalRank++
		}
		for _, cpu := range s.CPUs {
			sharers[cpu]++
		}
	}
	share := 1e-6 // so that thirds add up to a whole
	for _, cpu := range seats[rank].CPUs {
		share += 1 / float64(sharers[cpu])
	}
	p.Threads = max(int(share), 1)
	return p
}

// allCPUs is for a system that binds no process.
func allCPUs() []int {
	cpus := make([]int, runtime.NumCPU())
	for i := range cpus {
		cpus[i] = i
	}
	return cpus
}
