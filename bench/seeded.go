package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"

	"github.com/x448/float16"
)

// llama1B is Llama 3.2 1B's shape.
var llama1B = llamaConfig{
	Type: "llama", Vocabulary: 128256, Positions: 8192, Width: 2048, FeedWidth: 8192,
	Layers: 16, Heads: 32, KeyHeads: 8, Epsilon: 1e-5, Theta: 5e5, Tied: true,
}

// A ggufType is how a tensor's blocks are stored. A seeded block is random bytes, but for its
// scales, which give the weights a mean of 0 and about a trained model's size.
type ggufType struct {
	id             uint32
	weights, bytes int             // in a block
	scales         map[int]float32 // float16s, by offset
}

var (
	ggufF32 = ggufType{0, 1, 4, nil} // for norms
	ggufQ80 = ggufType{8, 32, 34, map[int]float32{0: 3e-4}}
	ggufQ4K = ggufType{12, 256, 144, map[int]float32{0: 1e-4, 2: 7.5e-4}}
	ggufQ6K = ggufType{14, 256, 210, map[int]float32{208: 2e-5}}
)

// A mixture is a kind of GGUF file. It has a finer type for the matrices that suffer most from rounding.
type mixture struct {
	name        string
	usual, fine ggufType
}

var (
	mixtureQ4KM = &mixture{"Q4_K_M", ggufQ4K, ggufQ6K}
	mixtureQ80  = &mixture{"Q8_0", ggufQ80, ggufQ80}
)

type ggufTensor struct {
	name string
	ggufType
	dims []uint64 // the innermost first
}

func (t ggufTensor) blocks() int {
	n := 1
	for _, d := range t.dims {
		n *= int(d)
	}
	return n / t.weights
}

// tensors lists a model's, with the finer type where llama-quantize puts it.
func (c llamaConfig) tensors(m *mixture) []ggufTensor {
	width, feed, keys := uint64(c.Width), uint64(c.FeedWidth), uint64(c.Width/c.Heads*c.KeyHeads)
	var all []ggufTensor
	add := func(name string, t ggufType, dims ...uint64) {
		all = append(all, ggufTensor{name + ".weight", t, dims})
	}
	add("token_embd", m.fine, width, uint64(c.Vocabulary))
	add("output_norm", ggufF32, width)
	for i := range c.Layers {
		at, sensitive := fmt.Sprintf("blk.%d.", i), m.usual
		if i < c.Layers/8 || i >= 7*c.Layers/8 || (i-c.Layers/8)%3 == 2 {
			sensitive = m.fine
		}
		add(at+"attn_norm", ggufF32, width)
		add(at+"attn_q", m.usual, width, width)
		add(at+"attn_k", m.usual, width, keys)
		add(at+"attn_v", sensitive, width, keys)
		add(at+"attn_output", m.usual, width, width)
		add(at+"ffn_norm", ggufF32, width)
		add(at+"ffn_gate", m.usual, width, feed)
		add(at+"ffn_up", m.usual, width, feed)
		add(at+"ffn_down", sensitive, feed, width)
	}
	return all
}

// The types of a GGUF file's values.
const (
	ggufUint32  uint32 = 4
	ggufFloat32 uint32 = 6
	ggufString  uint32 = 8
	ggufArray   uint32 = 9
)

// ggufKeys returns each key with its type and value. The workloads give ids, so the tokens only need to differ.
func (c llamaConfig) ggufKeys() [][]any {
	tokens := []any{"tokenizer.ggml.tokens", ggufArray, ggufString, uint64(c.Vocabulary)}
	for id := range c.Vocabulary {
		if id < 256 {
			tokens = append(tokens, fmt.Sprintf("<0x%02X>", id))
		} else {
			tokens = append(tokens, fmt.Sprint("t", id))
		}
	}
	return [][]any{
		{"general.architecture", ggufString, c.Type},
		{"llama.context_length", ggufUint32, uint32(c.Positions)},
		{"llama.embedding_length", ggufUint32, uint32(c.Width)},
		{"llama.feed_forward_length", ggufUint32, uint32(c.FeedWidth)},
		{"llama.block_count", ggufUint32, uint32(c.Layers)},
		{"llama.attention.head_count", ggufUint32, uint32(c.Heads)},
		{"llama.attention.head_count_kv", ggufUint32, uint32(c.KeyHeads)},
		{"llama.attention.layer_norm_rms_epsilon", ggufFloat32, float32(c.Epsilon)},
		{"llama.rope.freq_base", ggufFloat32, float32(c.Theta)},
		{"tokenizer.ggml.model", ggufString, "llama"},
		{"tokenizer.ggml.scores", ggufArray, ggufFloat32, uint64(c.Vocabulary), make([]float32, c.Vocabulary)},
		{"tokenizer.ggml.bos_token_id", ggufUint32, uint32(256)},
		{"tokenizer.ggml.eos_token_id", ggufUint32, uint32(257)},
		tokens,
	}
}

// ggufHeader returns what comes before the tensors, whose sizes are all multiples of GGUF's alignment.
func ggufHeader(keys [][]any, tensors []ggufTensor) ([]byte, error) {
	const version, alignment = uint32(3), 32
	values := []any{[]byte("GGUF"), version, uint64(len(tensors)), uint64(len(keys))}
	for _, key := range keys {
		values = append(values, key...)
	}
	offset := uint64(0)
	for _, t := range tensors {
		values = append(values, t.name, uint32(len(t.dims)), t.dims, t.id, offset)
		offset += uint64(t.blocks() * t.bytes)
	}
	var header []byte
	for _, v := range values {
		var err error
		if text, ok := v.(string); ok {
			header = append(binary.LittleEndian.AppendUint64(header, uint64(len(text))), text...)
		} else if header, err = binary.Append(header, binary.LittleEndian, v); err != nil {
			return nil, err
		}
	}
	return append(header, make([]byte, -len(header)&(alignment-1))...), nil
}

// seed writes a GGUF file of random weights, for Reprise and llama.cpp to load.
func (c llamaConfig) seed(m *mixture, path string) error {
	tensors := c.tensors(m)
	header, err := ggufHeader(c.ggufKeys(), tensors)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, random := bufio.NewWriterSize(file, 1<<20), rand.NewChaCha8([32]byte{})
	_, _ = out.Write(header) // Flush reports a failure
	for _, t := range tensors {
		_, _ = out.Write(t.seeded(random))
	}
	return errors.Join(out.Flush(), file.Close())
}

func (t ggufTensor) seeded(random *rand.ChaCha8) []byte {
	if t.id == ggufF32.id {
		const gain = 0.125 // with more, random layers magnify the differences between engines' roundings
		return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, math.Float32bits(gain)), t.blocks())
	}
	data := make([]byte, t.blocks()*t.bytes)
	_, _ = random.Read(data) // it cannot fail
	for offset, scale := range t.scales {
		for at, bits := offset, float16.Fromfloat32(scale).Bits(); at < len(data); at += t.bytes {
			binary.LittleEndian.PutUint16(data[at:], bits)
		}
	}
	return data
}
