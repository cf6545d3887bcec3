package finetune

import "encoding/binary"

// row is one sequence of a batch. Every token but the last is an input, and
// every token but the first is a target.
type row struct {
	ids    []int32
	learnt []bool // which of ids count in the loss; nil for all
}

func (r row) counts(i int) bool { return r.learnt == nil || r.learnt[i] }

// packedRow is a row as it waits for its step. Each token is a varint of its id
// and whether it counts, which for most vocabularies is two or three bytes.
type packedRow string

func (r row) pack() packedRow {
	packed := make([]byte, 0, 3*len(r.ids))
	for i, id := range r.ids {
		token := uint64(id) << 1
		if r.counts(i) {
			token |= 1
		}
		packed = binary.AppendUvarint(packed, token)
	}
	return packedRow(packed)
}

func (p packedRow) unpack() (r row) {
	for rest := []byte(p); len(rest) > 0; {
		token, size := binary.Uvarint(rest)
		r.ids, r.learnt, rest = append(r.ids, int32(token>>1)), append(r.learnt, token&1 == 1), rest[size:]
	}
	return r
}
