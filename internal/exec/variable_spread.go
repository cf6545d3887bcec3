package exec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// Spread is how a variable's value lies on the ranks of a job. Whatever it is, a
// [Reader] gives the whole value and a [Writer] takes it, so a file never shows it.
type Spread uint8

const (
	// Local is a value that concerns no other rank.
	Local Spread = iota

	// Replicated is a value that every rank has.
	Replicated

	// Sharded is a value whose elements are cut into equal runs, one for each rank.
	// Zeros fill the last ones. All ranks must read it together.
	Sharded

	// Summed is the sum of the ranks' float32 values. All ranks must read it together.
	Summed
)

var errSharded = errors.New("the variable was sharded after this function was compiled; make the optimizer first, or Reset the function")

// sharded counts the variables that have been sharded. All ranks shard the same ones in the
// same order, so the count tells apart those of one shape, whose shards must not be joined.
var sharded atomic.Int64

// serialText names v among the ranks, for the end of a description, if it is a shard.
func (v *Variable) serialText() string {
	if v.serial == 0 {
		return ""
	}
	return fmt.Sprintf(" from sharded variable %d", v.serial)
}

// Spread returns how v lies on the ranks.
func (v *Variable) Spread() Spread { return v.Actual().spread }

// Storage returns the variable that has v's elements on this rank: a vector if v
// is Sharded, and otherwise what Actual returns.
func (v *Variable) Storage() *Variable {
	if v = v.Actual(); v.shard != nil {
		return v.shard
	}
	return v
}

// SpreadAs gives a spread to a variable that is Local or Replicated, and that has one
// value on all ranks of the current job. It says nothing to them. Any other keeps its own.
func (v *Variable) SpreadAs(spread Spread) error {
	if v = v.Actual(); spread <= v.spread || v.spread > Replicated {
		return nil
	}
	return hold([]*Variable{v}, func() error {
		if spread != Sharded {
			if v.spread = spread; spread == Summed && ranks.Current().Rank > 0 {
				return Writer{}.Store(v, Repeated(v.dtype, v.shape, 0))
			}
			return nil
		}
		value := v.value
		if value == nil {
			data, err := new(Reader).Load(v)
			if err != nil {
				return err
			}
			value = HostBlob(data)
		}
		v.spread, v.value = Sharded, nil
		size := ranks.Current().Size
		v.shard = &Variable{id: v.id, dtype: v.dtype, shape: ir.Shape{(v.shape.Len() + size - 1) / size}, trainable: v.trainable, serial: sharded.Add(1)}
		v.shard.value = v.ownShare(value)
		v.shard.version.Store(v.version.Load())
		v.home.Release()
		v.home = nil
		return nil
	})
}

// ownShare takes over a source of v's whole value, and returns what this rank stores.
func (v *Variable) ownShare(whole Source) Source {
	switch {
	case v.spread == Summed && ranks.Current().Rank > 0:
		whole.Release()
		return Repeated(v.dtype, v.shape, 0)
	case v.spread != Sharded:
		return whole
	}
	size := v.shard.bytes()
	start := min(ranks.Current().Rank*size, v.bytes())
	end := min(start+size, v.bytes())
	if b, ok := whole.(*Blob); ok { // a copy lets the rest be collected
		defer b.Release()
		own := ir.NewBytes(size)
		copy(own, b.host[start:end])
		return HostBlob(own)
	}
	return concatenated{window{whole, start, end}, repeated{v.dtype, 0, size - (end - start)}}
}

// window is some bytes of a source, in pieces of any size, as a part of a concatenated may have them.
type window struct {
	Source
	start, end int
}

func (w window) Pieces(size int, use func(int, []byte) error) error {
	return w.Source.Pieces(size, func(offset int, piece []byte) error {
		if from, to := max(w.start, offset), min(w.end, offset+len(piece)); from < to {
			return use(from-w.start, piece[from-offset:to-offset])
		}
		return nil
	})
}

// dumpSpread is Dump for a variable that is Sharded or Summed. A rank holds its
// own elements, and one piece of the others'.
func (r *Reader) dumpSpread(v *Variable, w io.Writer) error {
	job, what := ranks.Current(), fmt.Sprintf("a read by all ranks of %v%v%s", v.dtype, v.shape, v.Storage().serialText())
	own, err := r.borrow(v.Storage())
	if err = job.Conclude(what, err); err != nil {
		return err
	}
	if v.spread == Summed {
		return job.Conclude(what, writeSum(job, what, own, w))
	}
	whole := concatenated{shards{job, what, own, v.bytes()}} // a shard may end in the middle of a block that w needs whole
	return job.Conclude(what, whole.Pieces(min(pieceBytes, v.bytes()), func(_ int, piece []byte) error {
		_, err := w.Write(piece)
		return err
	}))
}

// shards is the elements that all ranks have of a variable, as a part of a concatenated.
type shards struct {
	job   *ranks.Job
	what  string
	own   []byte
	bytes int // of the whole
}

func (s shards) Pieces(size int, use func(int, []byte) error) error {
	room, offset := pieces.Get().(*ir.Bytes), 0
	defer pieces.Put(room)
	for rank := range s.job.Size {
		for piece := range slices.Chunk(s.own[:min(len(s.own), s.bytes-offset)], size) {
			piece = (*room)[:copy(*room, piece)]
			if err := s.job.Broadcast(s.what, piece, rank); err != nil {
				return err
			}
			if err := use(offset, piece); err != nil {
				return err
			}
			offset += len(piece)
		}
	}
	return nil
}

func (shards) Release() {}

func writeSum(job *ranks.Job, what string, own []byte, w io.Writer) error {
	for piece := range slices.Chunk(own, pieceBytes) {
		terms, err := job.Gather(what, piece)
		if err != nil {
			return err
		}
		const dt = ir.Float32
		for i := range len(piece) / dt.Size() {
			sum := 0.0
			for _, term := range terms {
				sum += dt.Float64(dt.At(term, i))
			}
			dt.Put(terms[0], i, dt.Scalar(sum))
		}
		if _, err := w.Write(terms[0]); err != nil {
			return err
		}
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Replicate gives rank 0's values to those of the variables that are Local, and makes them
// Replicated. Only those that differ are sent, so weights that are still in a file stay there.
func Replicate(job *ranks.Job, vars []*Variable) error {
	vars = slices.DeleteFunc(slices.Clone(vars), func(v *Variable) bool { return v.Spread() != Local })
	shapes := crc32.New(castagnoli)
	for _, v := range vars {
		fmt.Fprint(shapes, v.dtype, v.shape)
	}
	what := fmt.Sprintf("the start of training on %d variables, whose shapes have the checksum %08x", len(vars), shapes.Sum32())
	err := Read(vars, func(r *Reader) error { return r.replicate(job, what, vars) })
	if err = job.Conclude(what, err); err != nil {
		return err
	}
	for _, v := range vars {
		v.Actual().spread = Replicated
	}
	return nil
}

func (r *Reader) replicate(job *ranks.Job, what string, vars []*Variable) error {
	var own []byte
	for _, v := range vars {
		sum := crc32.New(castagnoli)
		if err := r.Dump(v, sum); err != nil {
			return err
		}
		own = binary.LittleEndian.AppendUint32(own, sum.Sum32())
	}
	sums, err := job.Gather(what, own)
	if err != nil {
		return err
	}
	for i, v := range vars {
		sumOf := func(all []byte) []byte { return all[crc32.Size*i:][:crc32.Size] }
		if !slices.ContainsFunc(sums, func(theirs []byte) bool { return !bytes.Equal(sumOf(theirs), sumOf(sums[0])) }) {
			continue
		}
		value, err := r.Load(v)
		if err != nil {
			return err
		}
		first := ir.NewBytes(len(value))
		copy(first, value)
		if err := job.Broadcast(what, first, 0); err != nil {
			return err
		}
		if err := (Writer{}).Store(v, HostBlob(first)); err != nil {
			return err
		}
	}
	return nil
}
