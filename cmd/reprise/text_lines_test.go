package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinesAreTheSameHoweverTheyArrive(t *testing.T) {
	for _, content := range []string{
		"é\n \nb", "\ufeffé\r\n\r\nb\r\n", "é\r\rb\r", "\xff\xfe\xe9\x00\r\x00\n\x00\n\x00b\x00\n\x00",
	} {
		for _, r := range []io.Reader{strings.NewReader(content), iotest.OneByteReader(strings.NewReader(content))} {
			var got []textLine
			require.NoError(t, scanLines("a text", r, func(line textLine) bool { got = append(got, line); return true }))
			assert.Equal(t, []textLine{{1, "é"}, {3, "b"}}, got, "%q", content)
		}
	}
}

func TestALivePipeIsAnsweredAsItsLinesCome(t *testing.T) {
	for _, args := range [][]string{
		{"embed", "--model", tinyModels + "bert"},
		{"generate", "--model", tinyModels + "llama", "--chat", "--max-tokens=2"},
	} {
		t.Run(args[0], func(t *testing.T) {
			stdin, input, err := os.Pipe()
			require.NoError(t, err)
			defer input.Close()
			withStdin(t, stdin)
			output, stdout := io.Pipe()
			defer time.AfterFunc(time.Minute, func() { output.Close() }).Stop()
			var stderr bytes.Buffer
			status := make(chan int, 1)
			go func() { status <- run(t.Context(), append(args, "--json", "--device=cpu"), stdout, &stderr) }()

			results := bufio.NewScanner(output)
			// The first is shorter than a byte order mark, and the last result is due before an error.
			for _, piece := range []string{"a\n", "\nb\r\nunfin", "ished\r", "\nc\ncaf\xe9\n"} {
				_, err := input.WriteString(piece)
				require.NoError(t, err)
				require.True(t, results.Scan(), "no result for %q", piece)
			}
			assert.Equal(t, exitFailed, <-status)
			assert.Contains(t, stderr.String(), "standard input:6: it is not UTF-8")
		})
	}
}

func TestLinesThatAreReadyAreEmbeddedTogether(t *testing.T) {
	for live, want := range map[bool][]int{true: {groupLines, 5, 1}, false: {groupLines, 6}} {
		synctest.Test(t, func(t *testing.T) {
			r, w := io.Pipe()
			go func() {
				_, _ = io.WriteString(w, strings.Repeat("a\n", groupLines+5))
				time.Sleep(time.Second)
				_, _ = io.WriteString(w, "late\n")
				w.Close()
			}()
			feed := feedLines(t.Context(), "a pipe", r)
			var sizes []int
			for {
				texts, _, err := nextGroup(t.Context(), feed, live)
				require.NoError(t, err)
				if len(texts) == 0 {
					break
				}
				sizes = append(sizes, len(texts))
			}
			assert.Equal(t, want, sizes)
		})
	}
}

func TestAPathKeepsItsBytes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems' names are Unicode")
	}
	path := filepath.Join(t.TempDir(), "caf\xe9.txt")
	require.NoError(t, os.WriteFile(path, []byte("a\n"), 0o600))
	assert.Len(t, printed[embedded](t, embed(t, "--json", path)), 1)
}
