//go:build !windows

package main

import (
	"errors"
	"os"
)

// createSpool makes a temporary file that is gone once it is closed, however the process ends.
func createSpool() (*os.File, error) {
	spool, err := os.CreateTemp("", "reprise-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(spool.Name()); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}

// expandWildcards has nothing to do, since the shell has done it.
func expandWildcards(names []string) []string { return names }
