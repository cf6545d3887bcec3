package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// createSpool makes a temporary file that is gone once it is closed, however the process ends.
func createSpool() (*os.File, error) {
	path := filepath.Join(os.TempDir(), "reprise-"+rand.Text())
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

// expandWildcards replaces a name that has * or ? with the files that it matches, if any.
// Windows' shells leave that to the program.
func expandWildcards(names []string) (files []string) {
	for _, name := range names {
		matches, _ := filepath.Glob(strings.ReplaceAll(name, "[", "[[]")) // a bracket is only a letter here
		if matches == nil {
			matches = []string{name}
		}
		files = append(files, matches...)
	}
	return files
}
