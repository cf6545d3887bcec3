package vulkan

// area is memory that all plans share, as a list of chunks. Nothing in it
// outlives a run, so a chunk that is too small is simply replaced.
type area struct {
	pool   *pool
	gauges []*gauge // in which it counts
	chunks []span

	// generation changes when a chunk is freed, which spoils what was recorded.
	generation int
}

// reserve makes each chunk at least as large as its entry in sizes.
func (a *area) reserve(sizes []int) error {
	for len(a.chunks) < len(sizes) {
		a.chunks = append(a.chunks, span{})
	}
	// Free first, so that old and new chunks are never held together.
	for i, size := range sizes {
		if a.chunks[i].bytes < size {
			a.drop(i)
		}
	}
	for i, size := range sizes {
		if a.chunks[i].bytes >= size {
			continue
		}
		chunk, err := a.pool.alloc(size, false)
		if err != nil {
			return err
		}
		a.chunks[i] = chunk
		a.count(size)
	}
	return nil
}

func (a *area) release() {
	for i := range a.chunks {
		a.drop(i)
	}
}

func (a *area) drop(i int) {
	if chunk := a.chunks[i]; chunk.block != nil {
		a.pool.free(chunk)
		a.count(-chunk.bytes)
		a.chunks[i] = span{}
		a.generation++
	}
}

func (a *area) count(bytes int) {
	for _, g := range a.gauges {
		g.add(bytes)
	}
}

// slot is a place in an area.
type slot struct {
	chunk, offset int
}

func (a *area) at(s slot, bytes int) span { return a.chunks[s.chunk].slice(s.offset, bytes) }

// packer lays slots end to end, and is the size of each chunk that they need.
type packer []int

// add returns a new slot. It starts a new chunk rather than exceed maxChunk.
func (p *packer) add(bytes, maxChunk int) slot {
	bytes = roundUp(bytes, granule)
	last := len(*p) - 1
	if last < 0 || (*p)[last]+bytes > maxChunk {
		*p = append(*p, 0)
		last++
	}
	s := slot{last, (*p)[last]}
	(*p)[last] += bytes
	return s
}
