package exec

import (
	"errors"
	"fmt"
	"sync"

	"github.com/reprise/reprise/graph/ir"
)

// Concat returns a matrix that has the rows of some variables, in order. They have one
// type and one shape, of any rank above 0, and no engine has used them. It takes over
// their values, which it does not read, and so releases them.
func Concat(parts []*Variable) (*Variable, error) {
	first := parts[0]
	whole, columns := append(ir.Shape{len(parts)}, first.shape...), first.shape[len(first.shape)-1]
	if !whole.Possible() {
		return nil, fmt.Errorf("%v is over the limit of %d elements", whole, ir.MaxElements)
	}
	var sources concatenated
	err := hold(parts, func() error {
		for _, v := range parts {
			if v.value == nil {
				return errors.New("a variable that is on a device, or has been released, cannot be joined to others")
			}
			sources, v.value = append(sources, v.value), nil
		}
		return nil
	})
	if err != nil {
		sources.Release()
		return nil, err
	}
	return NewVariable(first.dtype, ir.Shape{whole[:len(whole)-1].Len(), columns}, false, sources), nil
}

// concatenated is a Source that is several others, one after another.
type concatenated []Source

// pieces holds room for a piece, so that moving many variables leaves no garbage.
var pieces = sync.Pool{New: func() any {
	room := ir.NewBytes(pieceBytes)
	return &room
}}

// Pieces copies the parts' pieces into its own, since a part may end anywhere.
// The size is at most pieceBytes.
func (c concatenated) Pieces(size int, use func(int, []byte) error) error {
	room := pieces.Get().(*ir.Bytes)
	defer pieces.Put(room)
	piece, filled, offset := (*room)[:size], 0, 0
	add := func(_ int, data []byte) error {
		for len(data) > 0 {
			n := copy(piece[filled:], data)
			if data, filled = data[n:], filled+n; filled == size {
				if err := use(offset, piece); err != nil {
					return err
				}
				filled, offset = 0, offset+size
			}
		}
		return nil
	}
	for _, part := range c {
		if err := part.Pieces(size, add); err != nil {
			return err
		}
	}
	if filled == 0 {
		return nil
	}
	return use(offset, piece[:filled])
}

func (c concatenated) Release() {
	for _, part := range c {
		part.Release()
	}
}
