package quant

// Layout describes a format whose weights are small integers times a scale, perhaps
// plus an offset. It is enough for a backend to derive its fast kernels from.
//
// The first plane has Bits words for each 32 weights. Think of those as eight vectors
// of four bytes: byte b of vector v is weight 8·(v/2) + 2b + v%2. A field's parts come
// one after another, the low part first, and each is packed so that one shift and one
// mask give a vector:
//
//	4 bits: word v/2, from bit 8b + 4·(v%2); so the nibbles are simply in order
//	2 bits: word v/4, from bit 8b + 2·(v%4)
//	1 bit:  one word, at bit 8b + v
//
// A field of 3 bits has parts of 2 and 1; of 5 bits, 4 and 1; of 6 bits, 4 and 2.
// Fields of 8 bits are bytes in order.
//
// The second plane has each block's scale, and then its offset if there are Offsets.
// With Multiples, a block has 256 weights. It always has those two floats, and then a
// signed byte for each group to multiply the scale by, and then one for the offset.
type Layout struct {
	Bits   int       // of a field
	Signed bool      // a field is in two's complement
	Zero   int       // is subtracted from a field that is not
	Levels *[16]int8 // if not nil, a field is an index in it

	Group   int  // weights that share a scale: 16 or 32
	Scale   Type // of the floats: Float16 or BFloat16
	Offsets bool

	// Multiples is the bits of a group's multiple, or 0. If it is 4 they have no sign,
	// and the offset's is the high half of the scale's byte.
	Multiples int
}

// SuperBlock is the block of a layout that has Multiples.
const SuperBlock = 256

// format returns the row of the table for a layout.
func (l Layout) format(id int, name string, ggufBytes int) *Format {
	block, floats := MinBlock, 1
	if l.Offsets {
		floats = 2
	}
	scales := Plane{l.Scale, floats}
	if l.Multiples > 0 {
		block = SuperBlock
		scales = Plane{Int32, 1 + floats*block/l.Group*l.Multiples/32}
	}
	f := &Format{ID: id, Name: name, Block: block, GGUFBytes: ggufBytes, Planes: []Plane{{Int32, block / 32 * l.Bits}, scales}, Layout: &l}
	f.Decode = func(i Value) Value {
		weight := l.integer(i).Float().Mul(l.factor(i, scales.PerBlock, 0))
		if l.Offsets {
			return weight.Add(l.factor(i, scales.PerBlock, 1))
		}
		return weight
	}
	return f
}

// integer returns what the scale of weight i multiplies.
func (l Layout) integer(i Value) Value {
	if l.Signed {
		return i.Shr(3-l.Bits/8).Load(0, Int32).Signed(i.Mul(l.Bits).And(31), l.Bits)
	}
	first, vector := i.Shr(5).Mul(l.Bits), i.Shr(2).And(6).Add(i.And(1))
	part := func(word, bits int) Value {
		position := vector.Mul(bits)
		return first.Add(word).Add(position.Shr(3)).Load(0, Int32).Unsigned(position.And(7).Add(i.And(6).Mul(4)), bits)
	}
	low := 2 + l.Bits/4*2
	field := part(0, low)
	if l.Bits > low {
		field = field.Add(part(low, l.Bits-low).Mul(1 << low))
	}
	if l.Levels == nil {
		return field.Sub(l.Zero)
	}
	var words [4]int // of four levels each
	for j, level := range l.Levels {
		words[j/4] |= int(int32(uint8(level)) << (j % 4 * 8))
	}
	return field.IfLess(8, field.IfLess(4, words[0], words[1]), field.IfLess(12, words[2], words[3])).Signed(field.And(3).Mul(8), 8)
}

// factor returns the scale (0) or the offset (1) of weight i.
func (l Layout) factor(i Value, perBlock, which int) Value {
	if l.Multiples == 0 {
		return i.Shr(5).Mul(perBlock).Add(which).Load(1, l.Scale)
	}
	block, groups := i.Shr(8).Mul(perBlock), SuperBlock/l.Group
	at := block.Mul(4).Add(4).Add(i.Shr(4 + l.Group/32).And(groups - 1))
	var multiple Value
	if l.Multiples == 4 {
		multiple = at.Load(1, Uint8).Unsigned(4*which, 4)
	} else {
		multiple = at.Add(which*groups).Load(1, Uint8).Signed(0, 8)
	}
	return block.Mul(2).Add(which).Load(1, l.Scale).Mul(multiple.Float())
}
