package quantize

import (
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// Sources returns the two planes of some blocks in a file. Each reads and repacks them a
// piece at a time, as it is poured, so they are never all in memory. done is called
// once both have been released.
func (f FileBlock) Sources(file io.ReaderAt, blocks int, done func()) (sources [2]exec.Source) {
	var released atomic.Int32
	for i, p := range f.Format.Planes {
		sources[i] = &plane{
			file: file, blocks: blocks, from: f.Format.GGUFBytes, to: p.PerBlock * ir.DTypeOf(p.Type).Size(), repack: f.planes[i],
			release: sync.OnceFunc(func() {
				if int(released.Add(1)) == len(sources) {
					done()
				}
			}),
		}
	}
	return sources
}

// plane is an exec.Source of repacked blocks.
type plane struct {
	file     io.ReaderAt
	blocks   int
	from, to int // a block's bytes in the file, and in the plane
	repack   func(dst, block []byte)
	release  func()
}

// readBytes is how much of the file a thread takes at a time. It stays in the L2 cache.
const readBytes = 128 << 10

// These keep loading from leaving garbage.
var (
	reads  = sync.Pool{New: func() any { return new([readBytes]byte) }}
	pieces = sync.Pool{New: func() any { return new(ir.Bytes) }}
)

func (p *plane) Pieces(size int, use func(int, []byte) error) error {
	room := pieces.Get().(*ir.Bytes)
	defer pieces.Put(room)
	if most := size + 2*p.to; len(*room) < most { // a piece may start and end inside a block
		*room = ir.NewBytes(most)
	}
	for start, total := 0, p.blocks*p.to; start < total; start += size {
		end := min(start+size, total)
		if err := p.fill(*room, start/p.to, (end+p.to-1)/p.to); err != nil {
			return err
		}
		if err := use(start, (*room)[start%p.to:][:end-start]); err != nil {
			return err
		}
	}
	return nil
}

// fill repacks a range of blocks, on all threads.
func (p *plane) fill(dst []byte, first, end int) error {
	var (
		group errgroup.Group
		taken atomic.Int64
	)
	step := readBytes / p.from
	for range min(runtime.GOMAXPROCS(0), (end-first+step-1)/step) {
		group.Go(func() error {
			read := reads.Get().(*[readBytes]byte)
			defer reads.Put(read)
			for {
				at := first + int(taken.Add(1)-1)*step
				n := min(step, end-at)
				if n <= 0 {
					return nil
				}
				if got, err := p.file.ReadAt(read[:n*p.from], int64(at)*int64(p.from)); got < n*p.from {
					return err
				}
				for i := range n {
					p.repack(dst[(at-first+i)*p.to:], read[i*p.from:])
				}
			}
		})
	}
	return group.Wait()
}

func (p *plane) Release() { p.release() }
