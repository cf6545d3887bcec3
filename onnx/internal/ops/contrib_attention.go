package ops

import (
	"cmp"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Domain: Microsoft, Name: "Attention", Since: 1, Inputs: 6, Outputs: 2, Multi: projectedAttention,
			Attrs: Attrs{
				"num_heads": Int, "scale": Float, "mask_filter_value": Float, "unidirectional": Int, "qkv_hidden_sizes": Ints,
				"do_rotary": Int, "past_present_share_buffer": Int,
			},
			Check: func(n *Node) { n.Require("num_heads"); refuseFlags(n, "do_rotary", "past_present_share_buffer") },
		},
		Row{
			Domain: Microsoft, Name: "MultiHeadAttention", Since: 1, Inputs: 8, Outputs: 3, Multi: multiHeadAttention,
			Attrs: Attrs{"num_heads": Int, "scale": Float, "mask_filter_value": Float, "unidirectional": Int},
			Check: func(n *Node) { n.Require("num_heads") },
		},
		Row{
			Domain: Microsoft, Name: "GroupQueryAttention", Since: 1, Inputs: 12, Outputs: 3, Host: []int{6}, Multi: groupQueryAttention,
			Attrs: Attrs{
				"num_heads": Int, "kv_num_heads": Int, "scale": Float, "softcap": Float, "local_window_size": Int,
				"do_rotary": Int, "rotary_interleaved": Int, "smooth_softmax": Int, "qk_output": Int,
			},
			Check: func(n *Node) {
				n.Require("num_heads", "kv_num_heads")
				if refuseFlags(n, "qk_output"); n.Int("local_window_size", -1) == 0 {
					n.Refuse("local_window_size 0 is not supported")
				}
			},
		},
	)
}

// refuseFlags refuses n if any of some attributes is other than 0.
func refuseFlags(n *Node, names ...string) {
	for _, name := range names {
		if n.Flag(name, false) {
			n.Refuse("%s %d is not supported", name, n.Int(name, 0))
		}
	}
}

// projectedAttention is com.microsoft's Attention, which has the weights of its queries, keys and values.
func projectedAttention(c *Call) []Value {
	all, heads := plusOptional(c.In(0).MatMul(c.In(1)), c.Optional(2)), c.Int("num_heads", 0)
	third := all.Dim(-1) / 3
	parts := all.Split(-1, perAxis(c, "qkv_hidden_sizes", 3, third)...)
	a := newAttending(c, splitHeads(c, parts[0], heads), splitHeads(c, parts[1], heads), splitHeads(c, parts[2], heads))
	if past := c.Optional(4); past != nil {
		a.follow(c, past.Select(0, 0), past.Select(0, 1))
	}
	y := a.withPadding(c, c.Optional(3), c.Optional(5))
	if !c.Wants(1) {
		return Tensors(y)
	}
	return Tensors(y, tensor.Stack(0, a.k, a.v))
}

func multiHeadAttention(c *Call) []Value {
	parts := []*tensor.Tensor{c.In(0), c.Optional(1), c.Optional(2)}
	switch { // packed as [batch, length, heads, 3 or 2, width]
	case parts[0].Rank() == 5 && parts[0].Dim(3) == 3 && parts[1] == nil && parts[2] == nil:
		parts = convertEach(parts[0].Unbind(3), func(t *tensor.Tensor) *tensor.Tensor { return t.Flatten(2) })
	case c.In(1).Rank() == 5 && parts[1].Dim(3) == 2 && parts[2] == nil:
		parts[1], parts[2] = parts[1].Select(3, 0).Flatten(2), parts[1].Select(3, 1).Flatten(2)
	default:
		parts[2] = c.In(2)
	}
	bias, features := c.Optional(3), parts[0].Dim(-1)
	for i, part := range parts {
		if bias != nil && part.Rank() == 3 { // those that are in heads come from a cache, and have had theirs
			part = part.Add(bias.Slice(0, i*features, i*features+part.Dim(2)))
		}
		parts[i] = splitHeads(c, part, c.Int("num_heads", 0))
	}
	a := newAttending(c, parts[0], parts[1], parts[2])
	if queries, keys := a.q.Dim(2), a.k.Dim(2); c.Flag("unidirectional", false) && queries > 1 && queries != keys {
		c.Failf("it has %d queries and %d new keys; if it is unidirectional, they must be as many", queries, keys)
	}
	a.follow(c, c.Optional(6), c.Optional(7))
	return Tensors(a.withPadding(c, c.Optional(4), c.Optional(5)), a.k, a.v)
}

// withPadding returns the joined heads of Attention or MultiHeadAttention. Either tensor may be nil.
// Padding is not hidden, but has mask_filter_value added to its scores.
func (a *attending) withPadding(c *Call, mask, bias *tensor.Tensor) *tensor.Tensor {
	a.causal, a.bias = c.Flag("unidirectional", false) && a.q.Dim(2) > 1, bias
	if mask != nil {
		penalty := tensor.Where(a.unpadded(c, mask), tensor.Scalar[float32](0), tensor.Scalar(c.Float("mask_filter_value", -10000)))
		a.bias = plusOptional(penalty, bias)
	}
	return joinHeads(a.flash())
}

// unpadded returns which keys a mask keeps, as bools that broadcast to the scores.
func (a *attending) unpadded(c *Call, mask *tensor.Tensor) *tensor.Tensor {
	batch, keys := a.q.Dim(0), tensor.Arange(a.k.Dim(2)).Cast(mask.DType())
	part := func(i int) *tensor.Tensor { return alongAxis(mask.Slice(0, i*batch, (i+1)*batch), 0, 4) }
	switch kept := mask.Greater(tensor.FullLike(mask, 0)); {
	case mask.Rank() == 1 && mask.Len() == batch: // the ends
		return keys.Less(part(0))
	case mask.Rank() == 1 && mask.Len() == 2*batch: // and then the starts
		return keys.Less(part(0)).And(keys.GreaterEqual(part(1)))
	case mask.Rank() == 2:
		return kept.Unsqueeze(1).Unsqueeze(1)
	case mask.Rank() == 3:
		return kept.Unsqueeze(1)
	}
	c.Failf("the mask is %v; it must be [batch], [2 × batch], [batch, keys] or [batch, queries, keys]", mask.Shape())
	return nil
}

func groupQueryAttention(c *Call) []Value {
	a, total := groupedHeads(c), c.HostInt(6)
	steps, pastKeys := a.q.Dim(2), c.Optional(3)
	if total < steps || a.k.Dim(2) != steps {
		c.Failf("it has %d queries, %d new keys and a total length of %d; the first two must be equal, and at most the last", steps, a.k.Dim(2), total)
	}
	prompt, room := steps == total, total
	if pastKeys != nil {
		room = max(total, pastKeys.Dim(2))
	}
	a.keyLength = checkedBelow(c, c.In(5).Reshape(a.q.Dim(0)), "seqlens_k", room).Cast(tensor.Int32).AddScalar(1)
	if a.offset = tensor.Full(tensor.Int32, 0, 1); !prompt { // a prompt may be padded at its end
		a.offset = checkedBelow(c, a.keyLength.AddScalar(float64(-steps)), "past length", c.In(3).Dim(2)+1).Cast(tensor.Int32)
	}
	if c.Flag("do_rotary", false) {
		positions := c.Optional(9)
		if positions == nil {
			positions = positionsFrom(a.offset, steps)
		} else if prompt { // only the first counts
			positions = positionsFrom(positions.Reshape(-1).Slice(0, 0, 1), steps)
		}
		r, interleaved := rotationAt(c.In(7), c.In(8), positions), c.Flag("rotary_interleaved", false)
		a.q, a.k = r.turn(c, a.q, interleaved), r.turn(c, a.k, interleaved)
	}
	if prompt {
		a.k, a.v = a.k.Pad(2, 0, room-steps), a.v.Pad(2, 0, room-steps)
	} else {
		a.k, a.v = afterPast(pastKeys, a.k, a.offset, room), afterPast(c.In(4), a.v, a.offset, room)
	}
	a.causal, a.window = true, max(c.Int("local_window_size", -1), 0)
	if bias := c.Optional(10); bias != nil {
		a.bias = bias.Pad(-1, 0, room-bias.Dim(-1))
	}
	if !c.HasInput(11) && c.Int("smooth_softmax", -1) != 1 {
		return Tensors(joinHeads(a.flash()), a.k, a.v)
	}

	// A sink is one more score in each softmax, which has no value.
	sinks, scores := cmp.Or(c.Optional(11), tensor.Zeros(1)).Cast(tensor.Float32), a.masked(a.capped(a.scores()))
	scores = tensor.Concat(3, scores, alongAxis(sinks, 1, 4).BroadcastTo(a.q.Dim(0), a.q.Dim(1), steps, 1))
	return Tensors(joinHeads(a.mix(attentionWeights(scores).Slice(3, 0, room))), a.k, a.v)
}

// groupedHeads returns the first three inputs of GroupQueryAttention, which may all be in the first.
func groupedHeads(c *Call) *attending {
	heads, keyHeads := c.Int("num_heads", 0), c.Int("kv_num_heads", 0)
	if c.HasInput(1) || c.HasInput(2) {
		return newAttending(c, splitHeads(c, c.In(0), heads), splitHeads(c, c.In(1), keyHeads), splitHeads(c, c.In(2), keyHeads))
	}
	parts := splitHeads(c, c.In(0), heads+2*keyHeads).Split(1, heads, keyHeads, keyHeads)
	return newAttending(c, parts[0], parts[1], parts[2])
}

// afterPast returns a cache with some room: each sequence's past up to its start, then what is fresh, then zeros.
func afterPast(past, fresh, starts *tensor.Tensor, room int) *tensor.Tensor {
	steps := fresh.Dim(2)
	place := tensor.Arange(room).Unsqueeze(1).Sub(alongAxis(starts, 0, 4)) // among the fresh
	if steps > 1 {
		fresh = fresh.Gather(2, place.Clamp(0, float64(steps-1)))
	}
	fresh = tensor.Where(place.Less(tensor.FullLike(place, float64(steps))), fresh, tensor.Full(fresh.DType(), 0))
	return tensor.Where(place.Less(tensor.FullLike(place, 0)), past.Pad(2, 0, room-past.Dim(2)), fresh)
}
