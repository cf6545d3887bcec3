package seq2seq

import (
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/tensor"
)

// leastSlots is the room that a KV cache starts with. It holds the longest text of Whisper, and most of T5's.
const leastSlots = 512

// slotsFor returns the room for so many tokens. Attention's work follows the tokens and
// not the room, so there are few sizes of it, and so few plans.
func slotsFor(tokens int) int {
	slots := leastSlots
	for slots < tokens {
		slots *= 2
	}
	return slots
}

// KV is one layer's keys and values, each float32 [1, heads, slots, head width].
type KV struct{ Keys, Values *tensor.Variable }

func newKV(a *Attention, slots int) KV {
	empty := tensor.Zeros(1, a.Heads, slots, a.HeadWidth)
	return KV{tensor.NewVariable(empty), tensor.NewVariable(empty)}
}

func (kv KV) slots() int { return kv.Keys.Shape()[2] }

// write stores keys and values from a slot on, and returns all that the layer has.
func (kv KV) write(s *tensor.Scope, start, k, v *tensor.Tensor) (keys, values *tensor.Tensor) {
	keys, values = kv.Keys.Get(s).UpdateSlice(2, start, k), kv.Values.Get(s).UpdateSlice(2, start, v)
	kv.Keys.Set(s, keys)
	kv.Values.Set(s, values)
	return keys, values
}

func release(layers []KV) {
	for _, kv := range layers {
		kv.Keys.Release()
		kv.Values.Release()
	}
}

// Step is the input of a decoder. All that varies is a tensor, so one plan serves every position.
type Step struct {
	IDs          *tensor.Tensor // int32 [1, length]
	Start        *tensor.Tensor // the position of the first of them, an int32 scalar
	SourceLength *tensor.Tensor // without padding, an int32 scalar
	Text, Source []KV           // for each block: of self-attention, and of cross-attention
}

// Positions returns those of the step's tokens, as int32 [length].
func (s Step) Positions() *tensor.Tensor { return tensor.Arange(s.IDs.Dim(1)).Add(s.Start) }

// KeyPositions returns those of self-attention's keys, in use or not, as int32 [slots].
func (s Step) KeyPositions() *tensor.Tensor { return tensor.Arange(s.Text[0].slots()) }

// Cache is a decoder's KV cache, for one source and one text. It is for one goroutine at a time.
type Cache struct {
	text, source []KV
	sourceLength int
}

// Source returns where [Stack.Remember] stores, which must be part of its compiled function's input.
func (c *Cache) Source() []KV { return c.source }

// Step returns the input that puts tokens at a position. The cache must have those before it;
// any later ones are forgotten, so a text can be written again for the same source.
func (c *Cache) Step(start int, ids ...int32) (Step, error) {
	if end := start + len(ids); end > c.text[0].slots() {
		if err := c.grow(slotsFor(end)); err != nil {
			return Step{}, err
		}
	}
	return Step{
		IDs: tensor.From(ids, 1, len(ids)), Start: tensor.Scalar(int32(start)), SourceLength: tensor.Scalar(int32(c.sourceLength)),
		Text: c.text, Source: c.source,
	}, nil
}

func (c *Cache) grow(slots int) error {
	grown := slices.Clone(c.text)
	for i := range grown {
		for _, v := range []**tensor.Variable{&grown[i].Keys, &grown[i].Values} {
			old, err := (*v).Load()
			if err != nil {
				return err
			}
			if *v, err = tensor.Try(func() *tensor.Variable { return tensor.NewVariable(old.Pad(2, 0, slots-old.Dim(2))) }); err != nil {
				return err
			}
		}
	}
	release(c.text)
	c.text = grown
	return nil
}

// Release frees the cache's memory now, rather than when it is collected.
func (c *Cache) Release() {
	release(c.text)
	release(c.source)
}

// Pool keeps one decoder's last cache for the next source, which then finds its memory
// allocated and its plans captured. The zero value is ready, and safe for many goroutines.
type Pool struct{ idle atomic.Pointer[Cache] }

// Get returns a cache for a source of some length, whose encoder's result may be padded to another.
func (p *Pool) Get(decoder *Stack, length, padded int) *Cache {
	c := p.idle.Swap(nil)
	if c != nil && (c.source[0].slots() != slotsFor(padded) || len(c.source) != len(decoder.Blocks)) {
		c.Release()
		c = nil
	}
	if c == nil {
		c = new(Cache)
		for _, b := range decoder.Blocks {
			c.text, c.source = append(c.text, newKV(b.Self, leastSlots)), append(c.source, newKV(b.Cross, slotsFor(padded)))
		}
	}
	c.sourceLength = length
	return c
}

// Put takes back a cache. One in which a call has failed may be spoiled, so release that instead.
// Putting nil frees the cache that is kept.
func (p *Pool) Put(c *Cache) {
	if old := p.idle.Swap(c); old != nil {
		old.Release()
	}
}
