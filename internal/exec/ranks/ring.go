package ranks

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/graph/ir"
)

// ring is data in as many parts as there are ranks, which go round from each rank to the next.
//
// MPI's own reductions may give each rank other bits, and choose their order of
// sums by library and network. Here each element is summed on one path, whose order
// follows from the sizes alone, and the others get a copy of the result. A rank
// sends less than twice the data, however many there are, and only to its neighbour.
type ring struct {
	Transport
	data  []byte
	dtype ir.DType
}

// part returns that of a rank, which is counted round the ring.
func (r ring) part(rank int) []byte {
	n, size := r.Size(), r.dtype.Size()
	rank, elements := (rank%n+n)%n, len(r.data)/size
	return r.data[elements*rank/n*size : elements*(rank+1)/n*size]
}

// reduceScatter leaves the sum of each part with its rank.
func (r ring) reduceScatter() { r.circulate(r.Rank()-1, adder(r.dtype)) }

// allGather gives each rank's part to all.
func (r ring) allGather() { r.circulate(r.Rank(), func(to, from []byte) { copy(to, from) }) }

// smallSum is the bytes, of all ranks together, below which latency matters more than traffic.
const smallSum = 32 << 10

func (r ring) allReduce() {
	if len(r.data)*r.Size() > min(smallSum, r.Piece()) {
		r.reduceScatter()
		r.allGather()
		return
	}
	all, add := r.AllGather(r.data), adder(r.dtype)
	for part := range slices.Chunk(all[copy(r.data, all):], len(r.data)) {
		add(r.data, part)
	}
}

// circulate sends part first, and then each part that it has received, but for the last.
func (r ring) circulate(first int, merge func(to, from []byte)) {
	longest, piece := len(r.part(-1)), r.Piece()
	for hop := range r.Size() - 1 {
		send, receive := r.part(first-hop), r.part(first-hop-1)
		for at := 0; at < longest; at += piece {
			to := window(receive, at, piece)
			merge(to, r.Shift(window(send, at, piece), len(to)))
		}
	}
}

// window returns as much of data[at:at+length] as there is.
func window(data []byte, at, length int) []byte {
	return data[min(at, len(data)):min(at+length, len(data))]
}

func adder(dt ir.DType) func(to, from []byte) {
	switch dt {
	case ir.Float32:
		return add[float32]
	case ir.Int32:
		return add[int32]
	}
	return add[int64]
}

func add[T float32 | int32 | int64](to, from []byte) {
	n := len(to) / int(unsafe.Sizeof(T(0)))
	sums, terms := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(to))), n), unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(from))), n)
	for i, term := range terms {
		sums[i] += term
	}
}

func (j *Job) broadcast(data []byte, root int) {
	for piece := range slices.Chunk(data, j.transport.Piece()) {
		j.transport.Broadcast(piece, root)
	}
}

// gatherUneven returns every rank's data.
func (j *Job) gatherUneven(data []byte) [][]byte {
	all := make([][]byte, j.Size)
	lengths := j.transport.AllGather(binary.LittleEndian.AppendUint64(nil, uint64(len(data))))
	for rank := range all {
		all[rank] = make([]byte, binary.LittleEndian.Uint64(lengths[8*rank:]))
	}
	copy(all[j.Rank], data)
	for rank, part := range all {
		j.broadcast(part, rank)
	}
	return all
}
