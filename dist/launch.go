package dist

import (
	"fmt"
	"strconv"

	"github.com/reprise/reprise/dist/internal/mpi"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// launch is how the process was started.
type launch struct {
	launcher  string
	size      int
	libraries []string // to try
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
	case getenv("PMI_SIZE") != "" && (!slurm || getenv("MPI_LOCALNRANKS") != ""):
		l, variable = launch{launcher: "MPICH's mpiexec", libraries: mpich, advice: sameMPI}, "PMI_SIZE"
	case slurm && getenv("PMIX_RANK") != "":
		l, variable = launch{launcher: "Slurm", libraries: append(open, mpich...), advice: plugin}, "SLURM_STEP_NUM_TASKS"
	case slurm:
		l, variable = launch{launcher: "Slurm", libraries: append(mpich, open...), advice: plugin}, "SLURM_STEP_NUM_TASKS"
	default:
		return l, nil
	}
	var err error
	if l.size, err = strconv.Atoi(getenv(variable)); err != nil || l.size < 1 {
		return l, fmt.Errorf("%s is %q, which is no number of ranks; leave it to the launcher", variable, getenv(variable))
	}
	if name := getenv("REPRISE_MPI_LIBRARY"); name != "" {
		l.libraries = []string{name}
	}
	return l, nil
}

// connect joins the other ranks. A library that does not know the launcher makes
// each process a world of one, and they would all train alone and overwrite each other's files.
func (l launch) connect() (ranks.Transport, error) {
	comm, err := mpi.Init(l.libraries)
	if err != nil {
		return nil, fmt.Errorf("there is no usable MPI library; install the launcher's MPI (on Debian, openmpi-bin or mpich), "+
			"or name its library in REPRISE_MPI_LIBRARY: %w", err)
	}
	if size := comm.Size(); size != l.size {
		comm.Close()
		return nil, fmt.Errorf("the MPI library finds %d; %s", size, l.advice)
	}
	return comm, nil
}
