package dist

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/reprise/reprise/dist/internal/mpi"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// launch is how the process was started.
type launch struct {
	launcher  string
	size      int      // 0 if only the library knows it
	rank      string   // as the launcher gives it, if it does
	libraries []string // to try
	silent    bool     // it gives no reason when it ends a job for a rank that has exited
	advice    string   // if the library does not know the launcher
}

// launchOf reads a launch from the environment. An mpiexec inside a Slurm job
// passes Slurm's variables on, so its own come first. A batch script has
// SLURM_NTASKS too, so only the variable of a step counts.
func launchOf(getenv func(string) string) (launch, error) {
	const sameMPI = "use the mpiexec of the library's own MPI, or name the right library in REPRISE_MPI_LIBRARY"
	const plugin = "give srun --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH, or name the right library in REPRISE_MPI_LIBRARY"
	open, mpich := mpi.Libraries(mpi.OpenMPI), mpi.Libraries(mpi.MPICH)
	l, variable := launch{size: 1}, ""
	switch slurm := getenv("SLURM_STEP_NUM_TASKS") != ""; {
	case getenv("OMPI_COMM_WORLD_SIZE") != "":
		l, variable = launch{launcher: "Open MPI's mpiexec", libraries: open, advice: sameMPI}, "OMPI_COMM_WORLD_SIZE"
	case getenv("PMI_SIZE") != "" && (getenv("PMI_SIZE") != getenv("SLURM_STEP_NUM_TASKS") || getenv("MPI_LOCALNRANKS") != ""): // srun may set PMI_SIZE too
		l, variable = launch{launcher: "MPICH's mpiexec", libraries: mpich, silent: true, advice: sameMPI}, "PMI_SIZE"
	case slurm && getenv("PMIX_RANK") != "":
		l, variable = launch{launcher: "Slurm", libraries: append(open, mpich...), advice: plugin}, "SLURM_STEP_NUM_TASKS"
	case slurm:
		l, variable = launch{launcher: "Slurm", libraries: append(mpich, open...), advice: plugin}, "SLURM_STEP_NUM_TASKS"
	case getenv("PMIX_RANK") != "":
		l = launch{launcher: "a PMIx launcher", libraries: append(open, mpich...), advice: sameMPI}
	case cmp.Or(getenv("PMI_RANK"), getenv("PMI_ID")) != "":
		l = launch{launcher: "a PMI launcher", libraries: append(mpich, open...), silent: true, advice: sameMPI}
	default:
		return l, nil
	}
	l.rank = cmp.Or(getenv("PMIX_RANK"), getenv("PMI_RANK"), getenv("PMI_ID"))
	if variable != "" {
		var err error
		if l.size, err = strconv.Atoi(getenv(variable)); err != nil || l.size < 1 {
			return l, fmt.Errorf("%s is %q, which is no number of ranks; leave it to the launcher", variable, getenv(variable))
		}
	}
	if name := getenv("REPRISE_MPI_LIBRARY"); name != "" {
		l.libraries = []string{name}
	}
	return l, nil
}

// connect joins the other ranks. A library that does not know the launcher makes
// each process a world of one, and they would all train alone and overwrite each other's files.
func (l launch) connect() (ranks.Transport, error) {
	left := func() {}
	if l.silent { // before MPI starts, since some networks do not survive a fork
		left = reportEarlyExit("rank " + l.rank + " has exited without closing its dist.World, so the job ends")
	}
	comm, err := mpi.Init(l.libraries)
	if err != nil {
		left()
		return nil, fmt.Errorf("there is no usable MPI library; install the launcher's MPI (on Debian, openmpi-bin or mpich), "+
			"or name its library in REPRISE_MPI_LIBRARY: %w", err)
	}
	c := connection{comm, left}
	if size := c.Size(); l.size > 0 && size != l.size || size == 1 && l.rank != "0" {
		c.Close()
		return nil, fmt.Errorf("the MPI library finds %d; %s", size, l.advice)
	}
	return c, nil
}

// connection is a ranks.Transport.
type connection struct {
	*mpi.Comm
	left func()
}

func (c connection) Close() {
	c.left()
	c.Comm.Close()
}
