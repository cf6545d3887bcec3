package dist

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/exec/ranks"
)

func environment(settings string) func(string) string {
	return func(name string) string {
		for setting := range strings.FieldsSeq(settings) {
			if value, ok := strings.CutPrefix(setting, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestTheEnvironmentSaysWhoLaunchedTheProcess(t *testing.T) {
	for settings, want := range map[string]launch{
		"":                                  {size: 1},
		"SLURM_NTASKS=8 SLURM_JOB_ID=5":     {size: 1}, // a batch script
		"OMPI_COMM_WORLD_SIZE=3":            {launcher: "Open MPI's mpiexec", size: 3},
		"PMI_PORT=a:1 PMI_ID=0":             {launcher: "a PMI launcher"},
		"PMIX_RANK=1":                       {launcher: "a PMIx launcher"},
		"PMI_SIZE=4":                        {launcher: "MPICH's mpiexec", size: 4},
		"SLURM_STEP_NUM_TASKS=16":           {launcher: "Slurm", size: 16},
		"SLURM_STEP_NUM_TASKS=2 PMI_SIZE=2": {launcher: "Slurm", size: 2},
		"SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=8":       {launcher: "Open MPI's mpiexec", size: 8},
		"SLURM_STEP_NUM_TASKS=2 PMI_SIZE=8 MPI_LOCALNRANKS=4": {launcher: "MPICH's mpiexec", size: 8},
		"SLURM_STEP_NUM_TASKS=2 PMI_SIZE=8":                   {launcher: "MPICH's mpiexec", size: 8},
	} {
		got, err := launchOf(environment(settings))
		require.NoError(t, err)
		assert.Equal(t, want, launch{launcher: got.launcher, size: got.size}, settings)
	}
	_, err := launchOf(environment("PMI_SIZE=many"))
	assert.ErrorContains(t, err, `PMI_SIZE is "many"`)
}

func TestTheRanksOfAMachineShareItsCores(t *testing.T) {
	six := []int{0, 1, 2, 3, 4, 5}
	for name, tc := range map[string]struct {
		seats []seat
		want  ranks.Placement // of the last
	}{
		"unbound":          {[]seat{{"a", six}, {"a", six}, {"a", six}}, ranks.Placement{LocalRank: 2, LocalSize: 3, Threads: 2}},
		"bound":            {[]seat{{"a", six[:2]}, {"a", six[2:]}}, ranks.Placement{LocalRank: 1, LocalSize: 2, Threads: 4}},
		"bound to sockets": {[]seat{{"a", six[:2]}, {"a", six[2:]}, {"a", six[2:]}}, ranks.Placement{LocalRank: 2, LocalSize: 3, Threads: 2}},
		"on two machines":  {[]seat{{"a", six}, {"b", six}, {"a", six}, {"b", six}}, ranks.Placement{LocalRank: 1, LocalSize: 2, Threads: 3}},
		"oversubscribed":   {[]seat{{"a", six[:1]}, {"a", six[:1]}}, ranks.Placement{LocalRank: 1, LocalSize: 2, Threads: 1}},
	} {
		assert.Equal(t, tc.want, placementOf(len(tc.seats)-1, tc.seats), name)
	}
}
