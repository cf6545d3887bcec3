package speech

import (
	"context"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/seq2seq"
	"github.com/reprise/reprise/tensor"
)

// narrow stores in float16 those of the decoder's matrices that it holds exactly. OpenAI's models were
// trained in float16, and published in float32. A token's time goes in reading these matrices, so this
// nearly halves it, and changes no result.
func (w *whisper) narrow(ctx context.Context) error {
	layers := []seq2seq.Layer{w.Output}
	for _, b := range w.Decoder.Blocks {
		layers = append(layers, b.Self.Query, b.Self.Key, b.Self.Value, b.Self.Out, b.Cross.Query, b.Cross.Out, b.Feed.Up, b.Feed.Down)
	}
	for _, layer := range layers {
		p := layer.(*models.Projection)
		if p.Weight == nil || p.Weight.DType() != tensor.Float32 {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		half, err := exactHalf(p.Weight)
		if half == nil { // a model that was tuned in float32 has no more of them
			return err
		}
		if w.Tokens.Weight == p.Weight {
			w.Tokens.Weight = half
		}
		p.Weight.Release()
		p.Weight = half
	}
	return nil
}

// exactHalf returns a float16 variable with the same values, or nil if there can be none.
func exactHalf(v *tensor.Variable) (*tensor.Variable, error) {
	value, err := v.Load()
	if err != nil {
		return nil, err
	}
	defer value.Release()
	half := value.Cast(tensor.Float16)
	if exact, err := half.Cast(tensor.Float32).Equal(value).All().Item(); exact == 0 {
		return nil, err
	}
	narrowed := tensor.NewVariable(tensor.FullLike(half, 0))
	if err := narrowed.Store(half); err != nil {
		return nil, err
	}
	return narrowed, nil
}
