package dist

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// usableCPUs returns those on which the process may run.
func usableCPUs() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return allCPUs()
	}
	if boundUnasked(os.Getenv) {
		unbind(&set)
	}
	var cpus []int
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// boundUnasked reports whether Open MPI bound the process by default. That is to
// one core if there are two ranks, which would leave the rest of the machine idle.
func boundUnasked(getenv func(string) string) bool {
	for _, asked := range []string{"hwloc_base_binding_policy", "hwloc_base_cpu_list", "hwloc_base_cpu_set", "rmaps_base_mapping_policy", "orte_rankfile"} {
		if getenv("OMPI_MCA_"+asked) != "" {
			return false
		}
	}
	size, err := strconv.Atoi(getenv("OMPI_COMM_WORLD_SIZE"))
	return getenv("OMPI_MCA_orte_bound_at_launch") != "" && err == nil && size <= 2
}

// unbind lets every thread run wherever the launcher may, and updates the set if it can.
func unbind(set *unix.CPUSet) {
	var launcher unix.CPUSet
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil || unix.SchedGetaffinity(os.Getppid(), &launcher) != nil {
		return
	}
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil && unix.SchedSetaffinity(id, &launcher) == nil {
			*set = launcher
		}
	}
}
