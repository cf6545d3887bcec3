package quantize

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/edsrzf/mmap-go"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
)

// Variable stores a float matrix of whole blocks in words and scales, which have
// the sizes for that many bits.
func Variable(words, scales, matrix *exec.Variable, bits int) error {
	blocks := matrix.Shape().Len() / len(block{})
	if blocks == 0 {
		return nil
	}
	fields, err := newPages(4 * bits * blocks)
	if err != nil {
		return err
	}
	p := &packer{dtype: matrix.DType(), columns: matrix.Shape()[1], bits: bits, fields: fields.data, scales: ir.NewBytes(2 * blocks)}
	if err := trace.Dump(matrix, p, new([]byte)); err != nil {
		fields.Release()
		return err
	}
	return errors.Join(trace.StoreFrom(words, fields), trace.StoreFrom(scales, exec.HostBlob(p.scales)))
}

// packer quantises the blocks that are written to it.
type packer struct {
	dtype          ir.DType
	columns, bits  int
	fields, scales []byte
	done           int // blocks
}

// Write takes whole blocks, as the pieces of a variable are.
func (p *packer) Write(data []byte) (int, error) {
	var b block
	for at := 0; at < len(data); at += len(b) * p.dtype.Size() {
		b.read(data[at:], p.dtype)
		scale, ok := b.pack(p.fields[4*p.bits*p.done:], p.bits)
		if !ok {
			return at, fmt.Errorf("row %d has a weight that is NaN, infinite or beyond %.1e; the weights are damaged, or their training diverged",
				p.done*len(b)/p.columns, tooLarge)
		}
		binary.LittleEndian.PutUint16(p.scales[2*p.done:], scale)
		p.done++
	}
	return len(data), nil
}

func (b *block) read(data []byte, dt ir.DType) {
	switch dt {
	case ir.Float32:
		from := (*[4 * len(b)]byte)(data)
		for i := range b {
			b[i] = math.Float32frombits(binary.LittleEndian.Uint32(from[4*i:]))
		}
	case ir.BFloat16:
		from := (*[2 * len(b)]byte)(data)
		for i := range b {
			b[i] = widen(binary.LittleEndian.Uint16(from[2*i:]))
		}
	default:
		for i := range b {
			b[i] = dt.At(data, i).Float()
		}
	}
}

// pages is an exec.Source outside the Go heap. Its memory goes back to the system
// as soon as the variable is on a device, so a model is never held twice.
type pages struct {
	data    mmap.MMap
	cleanup runtime.Cleanup
}

func newPages(bytes int) (*pages, error) {
	protection := mmap.COPY
	if runtime.GOOS == "windows" { // which would count both the pages and their copies against its limit
		protection = mmap.RDWR
	}
	data, err := mmap.MapRegion(nil, bytes, protection, mmap.ANON, 0)
	if errors.Is(err, errors.ErrUnsupported) { // as in WebAssembly
		data, err = make([]byte, bytes), nil
	}
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}
	p := &pages{data: data}
	p.cleanup = runtime.AddCleanup(p, unmap, data)
	return p, nil
}

func unmap(data mmap.MMap) { _ = data.Unmap() } // it fails only for what is not mapped

func (p *pages) Pieces(size int, use func(int, []byte) error) error {
	defer runtime.KeepAlive(p)
	for at := 0; at < len(p.data); at += size {
		if err := use(at, p.data[at:min(at+size, len(p.data))]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pages) Release() {
	p.cleanup.Stop()
	unmap(p.data)
}
