package mpi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyALibraryWithAKnownABIIsTaken(t *testing.T) {
	for name, tc := range map[string]struct{ own, want string }{
		"Open MPI":             {"ompi_", ""},
		"MPICH":                {"MPIR_", ""},
		"MPI 5's standard ABI": {"MPI_Abi_", "the ABI of neither"},
	} {
		err := new(library).resolve(func(symbol string) uintptr {
			if strings.HasPrefix(symbol, "MPI_") || strings.HasPrefix(symbol, tc.own) {
				return 1
			}
			return 0
		})
		if tc.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, tc.want, name)
		}
	}
}
