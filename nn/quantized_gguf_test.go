package nn_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/internal/quantize"
	"github.com/reprise/reprise/tensor"
)

// Package models checks the weights themselves, against the gguf package's.
func TestALargeMatrixIsReadAsItsRowsAre(t *testing.T) {
	const columns, rows = 3 * 256, 6000 // several pieces, which end inside blocks
	words := func(q *nn.Quantized) []int32 {
		value, err := q.Words.Load()
		require.NoError(t, err)
		words, err := tensor.Values[int32](value)
		require.NoError(t, err)
		return words
	}
	for _, f := range quantize.FileBlocks {
		row, done := make([]byte, columns/f.Format.Block*f.Format.GGUFBytes), 0
		_, _ = rand.NewChaCha8([32]byte{}).Read(row)
		one, err := nn.ReadQuantized(f.Format.Name, 1, columns, bytes.NewReader(row), nil)
		require.NoError(t, err)
		all, err := nn.ReadQuantized(f.Format.Name, rows, columns, bytes.NewReader(bytes.Repeat(row, rows)), func() { done++ })
		require.NoError(t, err)
		assert.Equal(t, []int{rows, columns}, all.Shape())
		assert.True(t, slices.Equal(slices.Repeat(words(one), rows), words(all)), f.Format)

		for i, plane := range []*tensor.Variable{all.Words, all.Scales} {
			plane.Release()
			assert.Equal(t, i, done)
		}
	}
}

func TestReadQuantizedSaysWhyItFails(t *testing.T) {
	for want, format := range map[string]string{`"IQ1_S" is not`: "IQ1_S", "whole blocks of 256": "Q4_K"} {
		done := false
		_, err := nn.ReadQuantized(format, 1, 32, nil, func() { done = true })
		assert.ErrorContains(t, err, want)
		assert.True(t, done)
	}
	short, err := nn.ReadQuantized("Q8_0", 2, 32, bytes.NewReader(make([]byte, 67)), nil)
	require.NoError(t, err)
	_, err = short.Words.Load()
	assert.ErrorIs(t, err, io.EOF)
}

func ExampleReadQuantized() {
	// A block of Q8_0 is a float16 scale, here 0.5, and then 32 signed bytes.
	block := append([]byte{0x00, 0x38}, bytes.Repeat([]byte{6}, 32)...)
	q, err := nn.ReadQuantized("Q8_0", 1, 32, bytes.NewReader(block), nil)
	if err != nil {
		panic(err)
	}
	fmt.Println(q.Format, q.Shape())
	// Output: Q8_0 [1 32]
}

func BenchmarkReadQuantized(b *testing.B) {
	const size = 4096
	for _, f := range quantize.FileBlocks {
		b.Run(f.Format.Name, func(b *testing.B) {
			blocks := size * size / f.Format.Block
			file := bytes.NewReader(bytes.Repeat([]byte{1}, blocks*f.Format.GGUFBytes))
			b.SetBytes(file.Size())
			for b.Loop() {
				for _, plane := range f.Sources(file, blocks, func() {}) {
					require.NoError(b, plane.Pieces(1<<20, func(int, []byte) error { return nil }))
				}
			}
		})
	}
}
