// Package filetest helps the tests of files to run on every system.
package filetest

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// NeedLinks skips a test on a Windows that makes no symbolic links.
func NeedLinks(tb testing.TB) {
	tb.Helper()
	link := filepath.Join(tb.TempDir(), "link")
	err := os.Symlink("target", link)
	if err == nil {
		_, err = os.Readlink(link) // Wine makes none, and reports success
	}
	if err != nil && runtime.GOOS == "windows" {
		tb.Skip("this test needs symbolic links; turn on Developer Mode")
	}
	require.NoError(tb, err)
}
