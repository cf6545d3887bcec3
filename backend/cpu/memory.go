package cpu

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/backend/hostmem"
)

// Freed blocks are kept for reuse, because a training step asks for the same
// sizes each time and the runtime would clear, and often map, each one anew.
const (
	minSpare  = 16 << 10 // smaller blocks are left to the runtime
	maxSpares = 1024
)

// minMapped is the least size of a block that is mapped outside Go's heap, where
// hostmem.PreferMapped.
const minMapped = 256 << 10

// heap hands out aligned blocks of memory, and counts them.
type heap struct {
	mu         sync.Mutex
	live, peak int64
	spares     [][]byte // the oldest first
	spareBytes int
	mapped     map[*byte][]byte // by its start, each block that is not Go memory
}

var preferMapped = sync.OnceValue(hostmem.PreferMapped)

// spareLimit is the most bytes that are kept in spare blocks.
func spareLimit() int { return int(min(cmp.Or(hostmem.Total()/8, 1<<30), 1<<30)) }

func (h *heap) alloc(bytes int) ([]byte, error) {
	h.mu.Lock()
	block := h.takeSpare(bytes)
	h.mu.Unlock()
	if block == nil {
		var err error
		if block, err = h.fresh(bytes); err != nil {
			return nil, fmt.Errorf("cpu: %w", err)
		}
		hostmem.PreferHugePages(block)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live += int64(bytes)
	h.peak = max(h.peak, h.live)
	return block, nil
}

// fresh gets a block from the host.
func (h *heap) fresh(bytes int) ([]byte, error) {
	if bytes < minMapped || !preferMapped() {
		if err := hostmem.Check(int64(bytes)); err != nil {
			return nil, err
		}
		return tile.Aligned(bytes), nil
	}
	block, err := hostmem.Map(bytes)
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.mapped[&block[0]] = block
	}
	return block, err
}

// discard gives a block back to the host, with h locked.
func (h *heap) discard(block []byte) {
	if start := unsafe.SliceData(block); h.mapped[start] != nil {
		delete(h.mapped, start)
		hostmem.Unmap(block)
	}
}

// close frees the blocks that the collector would not, even those in use.
func (h *heap) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, block := range h.mapped {
		h.discard(block)
	}
}

func (h *heap) takeSpare(bytes int) []byte {
	if bytes < minSpare {
		return nil
	}
	for i, block := range slices.Backward(h.spares) {
		if len(block) == bytes {
			h.spares = slices.Delete(h.spares, i, i+1)
			h.spareBytes -= bytes
			return block
		}
	}
	return nil
}

func (h *heap) free(block []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live -= int64(len(block))
	if len(block) < minSpare || len(block) > spareLimit() {
		h.discard(block)
		return
	}
	h.spares = append(h.spares, block)
	h.spareBytes += len(block)
	for h.spareBytes > spareLimit() || len(h.spares) > maxSpares {
		h.spareBytes -= len(h.spares[0])
		h.discard(h.spares[0])
		h.spares = slices.Delete(h.spares, 0, 1)
	}
}

// disown frees a block whose size will not be wanted again.
func (h *heap) disown(block []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live -= int64(len(block))
	h.discard(block)
}

// trim gives up the spare blocks.
func (h *heap) trim() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, block := range h.spares {
		h.discard(block)
	}
	h.spares, h.spareBytes = nil, 0
}

func (h *heap) usage() (live, peak int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.live, h.peak
}

// buffer is a backend.Buffer.
type buffer struct {
	dev  *cpuDevice
	data []byte // nil once freed
}

// WriteAt makes a buffer an io.WriterAt, so that it can be filled in pieces.
func (b *buffer) WriteAt(data []byte, offset int64) (int, error) {
	if offset < 0 || offset > int64(len(b.data)-len(data)) {
		return 0, fmt.Errorf("cpu: writing %d bytes at %d to a buffer of %d", len(data), offset, len(b.data))
	}
	b.dev.uploaded.Add(int64(len(data)))
	return copy(b.data[offset:], data), nil
}

func (b *buffer) Write(data []byte) error {
	_, err := b.WriteAt(data, 0)
	return err
}

func (b *buffer) Read(data []byte) error {
	if len(data) > len(b.data) {
		return fmt.Errorf("cpu: reading %d bytes from a buffer of %d", len(data), len(b.data))
	}
	b.dev.downloaded.Add(int64(copy(data, b.data)))
	return nil
}

func (b *buffer) CopyFrom(src backend.Buffer) error {
	from, ok := src.(*buffer)
	if !ok || len(from.data) != len(b.data) {
		return fmt.Errorf("cpu: copying to a buffer of %d bytes from one of another size or device", len(b.data))
	}
	copy(b.data, from.data)
	return nil
}

func (b *buffer) Free() {
	b.dev.heap.free(b.data)
	b.data = nil
}
