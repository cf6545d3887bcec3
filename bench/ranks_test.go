package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/test/vktest"
)

func TestRanksAreCheckedAgainstOneAndTimed(t *testing.T) {
	vktest.SkipUnlessLong(t)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		t.Setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
		t.Setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
		t.Setenv("OMPI_MCA_rmaps_base_oversubscribe", "1")
		out, err := command(t, "ranks", "gpt", "--mpiexec", l.Path, "--rounds=1", "--round-time=0s", "--json")
		require.NoError(t, err)
		rows, err := readLines[scaling](strings.NewReader(out))
		require.NoError(t, err)
		require.Len(t, rows, 2)
		assert.Equal(t, 2, rows[1].Ranks)
		assert.InEpsilon(t, rows[0].Median/rows[1].Median, rows[1].SpeedUp, 1e-9)
	})
}
