package main

import (
	"bufio"
	"context"
	"io"
)

// watched reads a file, shows how far that has come, and stops waiting when ctx ends.
func watched(ctx context.Context, file io.Reader, bar *readingProgress) io.Reader {
	return bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		n, err := await(ctx, func() (int, error) { return file.Read(p) })
		bar.add(n, err != nil)
		return n, err
	}), headSize)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
