package gpt

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// Continue returns the count bytes that a model of 256 tokens draws after a prompt.
//
// The window that the model sees slides along, and keeps the prompt's length.
// So every byte is a replay of one recording.
func (m *Model) Continue(ctx context.Context, eng *engine.Engine, prompt []byte, count int, temperature float64) ([]byte, error) {
	draw := engine.Compile(eng, func(s *tensor.Scope, window *tensor.Tensor) *tensor.Tensor {
		logits := m.Forward(s, window.Cast(tensor.Int32)).Select(1, window.Dim(1)-1)
		return s.Categorical(logits.DivScalar(temperature))
	}, engine.TraceOnce())
	text := append([]byte(nil), prompt...)
	for start := range count {
		out, err := draw.Call(ctx, tensor.From(text[start:], 1, len(prompt)))
		if err != nil {
			return nil, err
		}
		next, err := out.Item()
		if err != nil {
			return nil, err
		}
		text = append(text, byte(next))
	}
	return text[len(prompt):], nil
}
