package dist_test

import (
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/test/vktest"
)

func TestRanksOnTwoMachines(t *testing.T) {
	vktest.SkipUnlessLong(t)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if l.Name != "openmpi" {
			t.Skip("the script drives Open MPI")
		}
		if out, err := exec.Command("unshare", "--map-root-user", "--net", "ip", "link", "add", "type", "veth").CombinedOutput(); err != nil {
			t.Skipf("this needs iproute2, and permission to make network namespaces: %v: %s", err, out)
		}
		l.Path = "testdata/two-machines.sh"
		job := l.Try(t, 3, func(t *testing.T, w *dist.World, dir string) { runChecks(t, w, "cpu", dir) })
		require.NoError(t, job.Err, job.Output)
		sent := regexp.MustCompile(`sent (\d+) bytes`).FindStringSubmatch(job.Output)
		require.NotNil(t, sent, job.Output)
		bytes, err := strconv.Atoi(sent[1])
		require.NoError(t, err)
		assert.Greater(t, bytes, 3*4<<20, "the long sums did not cross the wire")
	})
}
