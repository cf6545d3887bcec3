package models

import (
	"cmp"
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// encodedText is an encoder's input: a text or a pair. If types is nil, they are all 0.
type encodedText struct{ ids, types []int32 }

// packedBatch is the inputs of a [batchPlan]. A token's index counts through all the rows.
type packedBatch struct {
	IDs, Types, Positions *tensor.Tensor // [rows, length]
	Starts, Lengths       *tensor.Tensor // [texts]: the index of each one's first token, and how many it has
	Owners                *tensor.Tensor // [tokens]: the text of each, which for padding is one past the last

	// These are nil without tiles.
	Queries               *tensor.Tensor // [tiles, tile]: the tokens of each, which are all of one text
	KeyStarts, KeyLengths *tensor.Tensor // [tiles]: as Starts and Lengths, for that text
	Slots                 *tensor.Tensor // [tokens]: where each is in Queries
}

// pack returns the batch, and the index of each text's first token.
func (c *encoderConfig) pack(plan batchPlan, texts []encodedText) (packedBatch, []int32) {
	tokens, room := plan.rows*plan.length, cmp.Or(plan.tiles, plan.rows)
	ids, types, positions, owners := make([]int32, tokens), make([]int32, tokens), make([]int32, tokens), make([]int32, tokens)
	starts, lengths := make([]int32, room), make([]int32, room)
	for i := range owners {
		owners[i] = int32(room)
	}
	at := 0
	for i, index := range plan.texts {
		text := texts[index]
		if plan.tiles == 0 {
			at = i * plan.length
		}
		starts[i], lengths[i] = int32(at), int32(copy(ids[at:], text.ids))
		copy(types[at:], text.types)
		c.number(positions[at:], text.ids)
		for range text.ids {
			owners[at] = int32(i)
			at++
		}
	}
	matrix := func(values []int32) *tensor.Tensor { return tensor.From(values, plan.rows, plan.length) }
	b := packedBatch{
		IDs: matrix(ids), Types: matrix(types), Positions: matrix(positions),
		Starts: tensor.From(starts), Lengths: tensor.From(lengths), Owners: tensor.From(owners),
	}
	if plan.tiles > 0 {
		b.addTiles(plan, starts, lengths)
	}
	return b, starts
}

// number gives a text's tokens their positions, as [Encoder.Hidden] does on the device.
func (c *encoderConfig) number(positions, ids []int32) {
	next, pad := int32(0), int32(c.Pad)
	if c.family.countsFromPad {
		next = pad + 1
	}
	for i, id := range ids {
		if positions[i] = pad; !c.family.countsFromPad || id != pad {
			positions[i] = next
			next++
		}
	}
}

// addTiles cuts each text into tiles of queries. The tiles that are left over see no key.
func (b *packedBatch) addTiles(plan batchPlan, starts, lengths []int32) {
	queries, slots := make([]int32, plan.tiles*plan.tile), make([]int32, plan.length)
	keyStarts, keyLengths := make([]int32, plan.tiles), make([]int32, plan.tiles)
	tile := 0
	for i, start := range starts {
		for first, end := start, start+lengths[i]; first < end; first, tile = first+int32(plan.tile), tile+1 {
			keyStarts[tile], keyLengths[tile] = start, lengths[i]
			for j := range int32(plan.tile) {
				slot := int32(tile*plan.tile) + j
				if queries[slot] = min(first+j, end-1); first+j < end {
					slots[first+j] = slot
				}
			}
		}
	}
	b.Queries, b.Slots = tensor.From(queries, plan.tiles, plan.tile), tensor.From(slots)
	b.KeyStarts, b.KeyLengths = tensor.From(keyStarts), tensor.From(keyLengths)
}

// tokensFrom maps indices of tokens [n] to those of the length tokens from each, [n, length], as far as the batch goes.
func (b packedBatch) tokensFrom(starts *tensor.Tensor, length int) *tensor.Tensor {
	return starts.Unsqueeze(1).Add(tensor.Arange(length)).Clamp(0, float64(b.IDs.Len()-1))
}

// sums maps [tokens, width] to the sum of each text's, which it adds in order.
func (b packedBatch) sums(x *tensor.Tensor) *tensor.Tensor {
	texts := b.Starts.Len()
	return tensor.Zeros(texts+1, x.Dim(1)).ScatterAdd(0, b.Owners.Unsqueeze(1), x).Slice(0, 0, texts)
}

// tiledTexts is the layout in which texts lie end to end. Attention takes each tile of queries as a sequence of
// its own, and reads the keys of its text where they lie, as pages of one token. So the work follows that text's length.
type tiledTexts struct {
	packedBatch
	keys int // the most that a text has
}

func (t tiledTexts) attend(q, k, v *tensor.Tensor, heads int, opts ...nn.AttentionOption) *tensor.Tensor {
	tokens := t.IDs.Len()
	pages := func(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(tokens, heads, 1, -1) }
	opts = append(opts, nn.KeyLength(t.KeyLengths), nn.PageTable(t.tokensFrom(t.KeyStarts, t.keys)))
	tiles := nn.Attention(splitHeads(q.Squeeze(0).Take(0, t.Queries), heads), pages(k), pages(v), opts...)
	return joinHeads(tiles).Reshape(t.Queries.Len(), -1).Take(0, t.Slots).Unsqueeze(0)
}

func (t tiledTexts) distances() *tensor.Tensor {
	return tensor.Arange(t.keys).Sub(t.Queries.Sub(t.KeyStarts.Unsqueeze(1)).Unsqueeze(2))
}

// longest returns the most tokens that a text of a batch can have. It keeps
// its special tokens however low the limit, and a pair has up to twice as many.
func (m *Encoder) longest(b packedBatch) int {
	return min(b.IDs.Dim(1), max(m.MaxLength(), 2*len(m.Tokenizer.Encode(""))))
}

// packedHidden returns a vector for each token of a batch, [tokens, width].
func (m *Encoder) packedHidden(s *tensor.Scope, b packedBatch) *tensor.Tensor {
	var layout textLayout = paddedRows{b.Lengths, b.IDs.Dim(1)}
	if b.Queries != nil {
		layout = tiledTexts{b, m.longest(b)}
	}
	return m.encode(s, b.IDs, b.Types, b.Positions, layout).Reshape(b.IDs.Len(), -1)
}

// packedFunc runs a function of an encoder on any number of texts.
type packedFunc struct {
	*watch.Func[packedBatch, *tensor.Tensor]
	packer packer
}

func newPackedFunc(e *engine.Engine, model quantizable, name string, fn func(*tensor.Scope, packedBatch) *tensor.Tensor) packedFunc {
	// There is room for a plan for every shape that a batch can have.
	return packedFunc{newModelFunc(e, model, fn, engine.Name(name), engine.MaxPlans(128)), packerFor(e.Device())}
}

// resultRows is what the function's result has a row for.
type resultRows bool

const perText, perToken resultRows = false, true

// run hands each text's index to use, in no particular order, with its rows of the result.
func (f packedFunc) run(ctx context.Context, m *Encoder, texts []encodedText, rows resultRows, use func(int, []float32)) error {
	lengths := make([]int, len(texts))
	for i, text := range texts {
		lengths[i] = len(text.ids)
	}
	for plan := range f.packer.batches(lengths) {
		batch, starts := m.config.pack(plan, texts)
		result, err := f.Current().Call(ctx, batch)
		if err != nil {
			return err
		}
		width := result.Dim(1)
		values, err := tensor.Values[float32](result)
		if result.Release(); err != nil {
			return err
		}
		for i, text := range plan.texts {
			first, end := i, i+1
			if rows == perToken {
				first, end = int(starts[i]), int(starts[i])+lengths[text]
			}
			use(text, values[first*width:end*width:end*width])
		}
	}
	return nil
}
