//go:build !windows

package model

import (
	"os"
	"path/filepath"
)

// realPath returns an absolute path with no links. Cleaning it first would misplace a ".." that follows one.
func realPath(path string) (string, error) {
	if filepath.IsAbs(path) {
		return filepath.EvalSymlinks(path)
	}
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(current + "/" + path)
}
