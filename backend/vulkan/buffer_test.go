package vulkan_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/internal/test/vktest"
)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestBuffersKeepWhatIsWrittenAndCopied(t *testing.T) {
	onEachPath(t, func(t *testing.T, d backend.Device) {
		for _, size := range []int{1, 257, vulkan.MaxStaged + 3} {
			data := noise(1, size)
			original := upload(t, d, data)
			duplicate, err := d.Alloc(size)
			require.NoError(t, err)
			require.NoError(t, duplicate.CopyFrom(original))
			require.NoError(t, original.Write([]byte{^data[0]}))

			assert.True(t, bytes.Equal(data, download(t, duplicate, size)), size)
			data[0] = ^data[0]
			assert.True(t, bytes.Equal(data, download(t, original, size)), size)
			assert.ErrorContains(t, original.Write(append(data, 0)), "are needed")
			assert.ErrorContains(t, original.Read(append(data, 0)), "are needed")
		}
	})
}

func TestABufferCanBeFilledInPieces(t *testing.T) {
	onEachPath(t, func(t *testing.T, d backend.Device) {
		const offset = 64 << 10
		want, piece := noise(1, 2*offset+5), noise(2, offset+3)
		b := upload(t, d, want)
		n, err := b.WriteAt(piece, offset)
		require.NoError(t, err)
		assert.Equal(t, copy(want[offset:], piece), n)
		assert.True(t, bytes.Equal(want, download(t, b, len(want))))
		_, err = b.WriteAt(piece, 2*offset)
		assert.ErrorContains(t, err, "are needed")
	})
}

func TestBuffersNeverOverlapAndBlocksGoBack(t *testing.T) {
	type held struct {
		buffer backend.Buffer
		data   []byte
	}
	d, rng := vktest.Open(t, vktest.Config{}), rand.New(rand.NewPCG(9, 10))
	var live []held
	var total, peak int64
	free := func(i int) {
		h := live[i]
		require.True(t, bytes.Equal(h.data, download(t, h.buffer, len(h.data))))
		h.buffer.Free()
		total -= int64(len(h.data))
		live = slices.Delete(live, i, i+1)
	}
	for i := range 1000 {
		if len(live) > 0 && rng.IntN(5) < 2 {
			free(rng.IntN(len(live)))
			continue
		}
		data := noise(byte(i), 1+rng.IntN(1<<rng.IntN(22)))
		live = append(live, held{upload(t, d, data), data})
		total += int64(len(data))
		peak = max(peak, total)
		require.Equal(t, total, d.Stats().Live)
	}
	for len(live) > 0 {
		free(0)
	}
	assert.Equal(t, peak, d.Stats().Peak)
	assert.Equal(t, vulkan.Spare(d), vulkan.Reserved(d), "only the spare block is left")
	d.Trim()
	assert.Zero(t, vulkan.Reserved(d))
}

func TestThousandsOfSmallBuffersShareOneSmallBlock(t *testing.T) {
	d := vktest.Open(t, vktest.Config{})
	for range 4000 {
		_, err := d.Alloc(100)
		require.NoError(t, err)
	}
	assert.Equal(t, vulkan.MinBlock, vulkan.Reserved(d))
}

func TestRunningOutOfMemoryLosesNothing(t *testing.T) {
	const limit = 4 << 20
	d := vktest.Open(t, vktest.Config{MaxMemory: limit})
	r := capture(t, chain(3, 0).load(t, d), nil)
	for _, size := range []int{limit, math.MaxInt} {
		_, err := d.Alloc(size)
		assert.ErrorIs(t, err, backend.ErrOutOfMemory)
	}
	huge := chain(3, limit).load(t, d)
	assert.ErrorIs(t, huge.Run(t.Context(), host(words(1, 2)), host(words(0, 0))), backend.ErrOutOfMemory)
	_, err := huge.Capture([]backend.Buffer{nil})
	assert.ErrorIs(t, err, backend.ErrOutOfMemory)
	assert.Equal(t, words(4, 8), apply(t, r.Replay))

	// All of the memory can still be had, though not in blocks of the usual size.
	d.Trim()
	for _, size := range []int{limit - 1024, 512, 512} {
		_, err := d.Alloc(size)
		assert.NoError(t, err)
	}
	assert.EqualValues(t, limit, d.Stats().Live)
}

func TestTheArenaMayUseWhatASmallBufferLeavesOfItsBlock(t *testing.T) {
	d := vktest.Open(t, vktest.Config{MaxMemory: vulkan.MinBlock})
	small := upload(t, d, words(5))
	assert.Equal(t, words(4, 8), apply(t, chain(3, vulkan.MinBlock/8).load(t, d).Run))
	assert.Equal(t, words(5), download(t, small, 4))
}

func TestTransfersAndLoadsDoNotTakeTheRunsLock(t *testing.T) {
	onEachPath(t, func(t *testing.T, d backend.Device) {
		vulkan.Running(d).Lock()
		defer vulkan.Running(d).Unlock()
		b := upload(t, d, words(5))
		assert.Equal(t, words(5), download(t, b, 4))
		b.Free()
		chain(1, 0).load(t, d).Release()
		assert.EqualValues(t, 4, d.Stats().Uploaded)
	})
}
