package serve

import (
	"context"
	"encoding/binary"
	"math"
	"net/http"
)

// embed is POST /v1/embeddings.
func (h *handler) embed(o *object) answer {
	m := h.takeModel(o, true)
	if o.failed() {
		return nil
	}
	texts := takeTexts(o, "input", maxInputs, m.embedding.Tokenizer.Size())
	var dimensions int
	takeWithin(o, "dimensions", &dimensions, 1, math.MaxInt32)
	format := "float"
	if o.take("encoding_format", &format); format != "float" && format != "base64" {
		o.invalid("encoding_format", "is %.40q, and must be float or base64", format)
	}
	o.ignore("user")
	o.end()

	inputs, tokens := make([][]int32, len(texts)), 0
	for i := 0; i < len(texts) && !o.failed(); i++ {
		inputs[i] = m.embedding.encodeInput(o, texts[i])
		if tokens += len(inputs[i]); tokens > maxInputTokens {
			o.invalid("input", "is over the limit of %d tokens in all; send it in parts", maxInputTokens)
		}
	}
	return func(ctx context.Context, out *response) error {
		var vectors [][]float32
		if err := holding(ctx, h.slots, func() (err error) {
			vectors, err = m.embedding.embedder.EmbedIDs(ctx, inputs)
			return err
		}); err != nil {
			return err
		}
		if width := len(vectors[0]); dimensions != 0 && dimensions != width { // which depends on the pooling
			o.unsupported("dimensions", "is supported only as %d, the model's own", width)
			return o.err()
		}
		data := make([]embeddingJSON, len(vectors))
		for i, vector := range vectors {
			if data[i] = (embeddingJSON{"embedding", i, vector}); format == "base64" {
				data[i].Embedding = littleEndian(vector)
			}
		}
		usage := map[string]int{"prompt_tokens": tokens, "total_tokens": tokens}
		return out.send(http.StatusOK, map[string]any{"object": "list", "model": m.name, "data": data, "usage": usage})
	}
}

type embeddingJSON struct {
	Object    string `json:"object"`
	Index     int    `json:"index"`
	Embedding any    `json:"embedding"` // numbers, or bytes, which are written in base64
}

func littleEndian(vector []float32) []byte {
	data := make([]byte, 0, 4*len(vector))
	for _, x := range vector {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
	}
	return data
}

// encodeInput returns an input's tokens. A long one is refused, since the response could not say that it was cut.
func (m *embeddingModel) encodeInput(o *object, t text) []int32 {
	ids, cut := t.ids, len(t.ids) > m.MaxLength() || len(t.value) > maxTokenBytes*m.MaxLength()
	switch {
	case cut:
	case ids != nil:
		// Some clients send the tokens of OpenAI's vocabulary, which would give a vector of nonsense.
		if around := m.Tokenizer.Encode(""); len(around) == 2 && (ids[0] != around[0] || ids[len(ids)-1] != around[1]) {
			o.invalid(t.param, "is not this model's tokens, which begin with %d and end with %d; send the text instead", around[0], around[1])
		}
	case t.value == "":
		o.invalid(t.param, "is empty")
	default:
		ids, cut = m.embedder.Encode(t.value)
	}
	if cut {
		tooLong(o, t.param, m.MaxLength())
	}
	return ids
}
