package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"

	"github.com/x448/float16"

	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/ggufwriter"
)

// llama1B is Llama 3.2 1B's shape.
var llama1B = llamaConfig{
	Type: "llama", Vocabulary: 128256, Positions: 8192, Width: 2048, FeedWidth: 8192,
	Layers: 16, Heads: 32, KeyHeads: 8, Epsilon: 1e-5, Theta: 5e5, Tied: true,
}

// A ggufType is how a tensor's blocks are stored. A seeded block is random bytes, but for its
// scales, which give the weights a mean of 0 and about a trained model's size.
type ggufType struct {
	*quant.Format
	scales map[int]float32 // float16s, by offset
}

var (
	ggufQ80 = ggufType{quant.Q80, map[int]float32{0: 3e-4}}
	ggufQ4K = ggufType{quant.Q4K, map[int]float32{0: 1e-4, 2: 7.5e-4}}
	ggufQ6K = ggufType{quant.Q6K, map[int]float32{208: 2e-5}}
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

// seed writes a GGUF file of random weights, for Reprise and llama.cpp to load.
func (c llamaConfig) seed(m *mixture, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(ggufwriter.Write(file, c.ggufKeys(), c.tensors(m)), file.Close())
}

// ggufKeys returns a model's. The workloads give ids, so the tokens only need to differ.
func (c llamaConfig) ggufKeys() map[string]any {
	tokens := make([]string, c.Vocabulary)
	for id := range tokens {
		if tokens[id] = fmt.Sprint("t", id); id < 256 {
			tokens[id] = fmt.Sprintf("<0x%02X>", id)
		}
	}
	return map[string]any{
		"general.architecture":                   c.Type,
		"llama.context_length":                   uint32(c.Positions),
		"llama.embedding_length":                 uint32(c.Width),
		"llama.feed_forward_length":              uint32(c.FeedWidth),
		"llama.block_count":                      uint32(c.Layers),
		"llama.attention.head_count":             uint32(c.Heads),
		"llama.attention.head_count_kv":          uint32(c.KeyHeads),
		"llama.attention.layer_norm_rms_epsilon": float32(c.Epsilon),
		"llama.rope.freq_base":                   float32(c.Theta),
		"tokenizer.ggml.model":                   "llama",
		"tokenizer.ggml.tokens":                  tokens,
		"tokenizer.ggml.bos_token_id":            uint32(256),
		"tokenizer.ggml.eos_token_id":            uint32(257),
	}
}

// tensors lists a model's, with the finer type where llama-quantize puts it.
func (c llamaConfig) tensors(m *mixture) (all []ggufwriter.Tensor) {
	random, keys := rand.NewChaCha8([32]byte{}), c.Width/c.Heads*c.KeyHeads
	matrix := func(name string, t ggufType, rows, columns int) {
		size := rows * columns / t.Block * t.GGUFBytes
		all = append(all, ggufwriter.Tensor{
			Name: name + ".weight", Type: t.GGUFType(), Shape: []int{rows, columns}, Size: size, Data: func() []byte { return t.seeded(random, size) },
		})
	}
	const gain = 0.125 // with more, random layers magnify the differences between engines' roundings
	gains := bytes.Repeat(binary.LittleEndian.AppendUint32(nil, math.Float32bits(gain)), c.Width)
	norm := func(name string) { // of type 0, which is F32
		all = append(all, ggufwriter.Tensor{Name: name + ".weight", Shape: []int{c.Width}, Size: len(gains), Data: func() []byte { return gains }})
	}
	matrix("token_embd", m.fine, c.Vocabulary, c.Width)
	norm("output_norm")
	for i := range c.Layers {
		at, sensitive := fmt.Sprintf("blk.%d.", i), m.usual
		if i < c.Layers/8 || i >= 7*c.Layers/8 || (i-c.Layers/8)%3 == 2 {
			sensitive = m.fine
		}
		norm(at + "attn_norm")
		matrix(at+"attn_q", m.usual, c.Width, c.Width)
		matrix(at+"attn_k", m.usual, keys, c.Width)
		matrix(at+"attn_v", sensitive, keys, c.Width)
		matrix(at+"attn_output", m.usual, c.Width, c.Width)
		norm(at + "ffn_norm")
		matrix(at+"ffn_gate", m.usual, c.FeedWidth, c.Width)
		matrix(at+"ffn_up", m.usual, c.FeedWidth, c.Width)
		matrix(at+"ffn_down", sensitive, c.Width, c.FeedWidth)
	}
	return all
}

func (t ggufType) seeded(random *rand.ChaCha8, size int) []byte {
	data := make([]byte, size)
	_, _ = random.Read(data) // it cannot fail
	for offset, scale := range t.scales {
		for at, bits := offset, float16.Fromfloat32(scale).Bits(); at < len(data); at += t.GGUFBytes {
			binary.LittleEndian.PutUint16(data[at:], bits)
		}
	}
	return data
}
