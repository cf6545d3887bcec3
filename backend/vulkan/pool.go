package vulkan

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
)

const (
	// granule is the unit of allocation. The specification caps offset
	// alignments and the non-coherent atom at this, so any allocation can be
	// bound, and flushed without touching its neighbours.
	granule = 256

	// Shared blocks grow with the pool, between these sizes. That keeps a small
	// program small, and a large one within the 4,096 allocations of some drivers.
	minBlock = 1 << 20
	maxBlock = 256 << 20
)

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// block is one allocation from the driver.
type block struct {
	memoryType
	buffer *vk.Buffer
	size   int
	free   freeList
	shared bool
}

// span is a range of a block that starts on a granule. Its owner also has the
// rest of the last granule.
type span struct {
	*block
	offset, bytes int
}

func (s span) slice(offset, bytes int) span { return span{s.block, s.offset + offset, bytes} }

func (s span) vk() vk.Range { return vk.Range{Buffer: s.buffer, Offset: s.offset, Bytes: s.bytes} }

// store copies data to the start of a mapped span.
func (s span) store(data []byte) error {
	copy(s.buffer.Mapped[s.offset:], data)
	if s.coherent {
		return nil
	}
	return s.buffer.Flush(s.offset, roundUp(len(data), granule))
}

// contents returns the bytes of a mapped span, as the device left them.
func (s span) contents() (data []byte, err error) {
	if !s.coherent {
		err = s.buffer.Invalidate(s.offset, roundUp(s.bytes, granule))
	}
	return s.buffer.Mapped[s.offset:][:s.bytes], err
}

// load copies all of a mapped span to data.
func (s span) load(data []byte) error {
	contents, err := s.contents()
	copy(data, contents)
	return err
}

// pool hands out spans of memory.
type pool struct {
	device *vk.Device
	types  []memoryType // best first

	mu       sync.Mutex
	blocks   []*block // in use
	spare    *block   // one empty block, so that a loop does not go to the driver each time round
	reserved int      // bytes in all of those
}

// largest returns the size of the largest span that there can be.
func (p *pool) largest() int {
	size := 0
	for _, t := range p.types {
		size = max(size, t.largest)
	}
	return size
}

// alloc returns a span of at least one byte. One that is not shared gets a block
// to itself, which is freed with it; if the driver has no more, it too takes a gap.
func (p *pool) alloc(bytes int, shared bool) (span, error) {
	if bytes > p.largest() {
		return span{}, fmt.Errorf("%w: %d bytes are needed in one piece, and the device allows %d", backend.ErrOutOfMemory, bytes, p.largest())
	}
	size := roundUp(bytes, granule)
	p.mu.Lock()
	defer p.mu.Unlock()
	if shared {
		if s, ok := p.gap(bytes); ok {
			return s, nil
		}
	}
	b, err := p.emptyBlock(size, shared)
	if errors.Is(err, backend.ErrOutOfMemory) {
		if s, ok := p.gap(bytes); ok {
			return s, nil
		}
	}
	if err != nil {
		return span{}, fmt.Errorf("allocating %d bytes, with %d in use: %w", bytes, p.reserved, err)
	}
	b.shared = shared
	p.blocks = append(p.blocks, b)
	offset, _ := b.free.take(size)
	return span{b, offset, bytes}, nil
}

// gap finds room in a block that is in use.
func (p *pool) gap(bytes int) (span, bool) {
	for _, b := range p.blocks {
		if offset, ok := b.free.take(roundUp(bytes, granule)); ok {
			return span{b, offset, bytes}, true
		}
	}
	return span{}, false
}

// emptyBlock finds a block of at least size bytes. For each type of memory, best
// first, it tries a roomy block and then one of exactly that size.
func (p *pool) emptyBlock(size int, shared bool) (b *block, err error) {
	if shared && p.spare != nil && p.spare.size >= size {
		b, p.spare = p.spare, nil
		return b, nil
	}
	roomy := size
	if shared {
		roomy = max(size, roundUp(min(max(p.reserved/2, minBlock), maxBlock), granule))
	}
	p.dropSpare()
	for _, t := range p.types {
		for _, try := range slices.Compact([]int{roomy, size}) {
			if b, err = p.newBlock(try, t); !errors.Is(err, backend.ErrOutOfMemory) {
				return b, err
			}
		}
	}
	return nil, err
}

func (p *pool) newBlock(size int, t memoryType) (*block, error) {
	if size > t.largest {
		return nil, backend.ErrOutOfMemory
	}
	buffer, err := p.device.NewBuffer(size, t.index)
	if err != nil {
		return nil, err
	}
	if t.mapped {
		if err := buffer.Map(); err != nil {
			buffer.Destroy()
			return nil, err
		}
	}
	p.reserved += size
	return &block{memoryType: t, buffer: buffer, size: size, free: freeList{{0, size}}}, nil
}

// free takes back a span that alloc returned. The zero span is ignored.
func (p *pool) free(s span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := s.block
	if b == nil || b.buffer == nil {
		return
	}
	b.free.give(s.offset, roundUp(s.bytes, granule))
	if b.free[0] != (interval{0, b.size}) {
		return
	}
	p.blocks = slices.DeleteFunc(p.blocks, func(other *block) bool { return other == b })
	if b.shared && b.size <= maxBlock && (p.spare == nil || p.spare.size < b.size) {
		p.dropSpare()
		p.spare = b
	} else {
		p.destroy(b)
	}
}

func (p *pool) destroy(b *block) {
	b.buffer.Destroy()
	b.buffer = nil
	p.reserved -= b.size
}

func (p *pool) dropSpare() {
	if p.spare != nil {
		p.destroy(p.spare)
		p.spare = nil
	}
}

func (p *pool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropSpare()
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropSpare()
	for _, b := range p.blocks {
		p.destroy(b)
	}
	p.blocks = nil
}
