package models

import (
	"cmp"

	"github.com/reprise/reprise/tensor"
)

// This file is the device's half of sampling. A step applies the repetition penalty,
// keeps the logits in a variable, and returns only their shortlist.

// shortlistLength covers the top-k that models commonly recommend.
const shortlistLength = 64

// shortlist is the likeliest tokens of a row of logits.
type shortlist struct {
	ids        []int32
	logits     []float32 // the greatest first, and NaN before that; ties are in the order of their ids
	normaliser float32   // the sum, over the whole row, of exp((logit − logits[0]) · scale)
	vocabulary int
}

// shortlistTensors is a shortlist as a step returns it.
type shortlistTensors struct{ IDs, Logits, Normaliser *tensor.Tensor }

func (t shortlistTensors) read(vocabulary int) (shortlist, error) {
	ids, idsErr := tensor.Values[int32](t.IDs)
	logits, logitsErr := tensor.Values[float32](t.Logits)
	normaliser, err := tensor.Values[float32](t.Normaliser)
	if err := cmp.Or(idsErr, logitsErr, err); err != nil {
		return shortlist{}, err
	}
	return shortlist{ids, logits, normaliser[0], vocabulary}, nil
}

// rowOptions is the part of [GenerateOptions] that the device needs.
type rowOptions struct {
	numbers   *tensor.Tensor // the penalty and the scale
	penalises bool
}

func newRowOptions(o GenerateOptions) *rowOptions {
	penalty := cmp.Or(float32(o.RepetitionPenalty), 1)
	return &rowOptions{tensor.From([]float32{penalty, o.scale()}), penalty != 1}
}

// rowState is what one text keeps on the device for sampling. Each has the vocabulary's length.
type rowState struct {
	Logits *tensor.Variable // those of the last step, after the penalty
	Seen   *tensor.Variable // whether the penalty applies to each token
}

func newRowState(vocabulary int) rowState {
	return rowState{tensor.NewVariable(tensor.Zeros(vocabulary)), tensor.NewVariable(tensor.Full(tensor.Bool, 0, vocabulary))}
}

// mark has the penalty apply to some tokens, and no others.
func (r rowState) mark(ids []int32) error {
	seen := make([]bool, r.Seen.Shape()[0])
	for _, id := range ids {
		seen[id] = true
	}
	return r.Seen.Store(tensor.From(seen))
}

// fetch brings all the logits from the device.
func (r rowState) fetch() ([]float32, error) {
	logits, err := r.Logits.Load()
	if err != nil {
		return nil, err
	}
	return tensor.Values[float32](logits)
}

func (r rowState) release() {
	r.Logits.Release()
	r.Seen.Release()
}

// logitRow is the input of a step that concerns sampling.
type logitRow struct {
	State   rowState
	Options *tensor.Tensor // the numbers of a rowOptions
}

// update marks a text's last token, stores the logits that follow it, and returns their shortlist.
func (r logitRow) update(s *tensor.Scope, logits, last *tensor.Tensor) shortlistTensors {
	logits = logits.Reshape(-1).Cast(tensor.Float32)
	vocabulary, penalty, scale := logits.Dim(0), r.Options.Slice(0, 0, 1), r.Options.Slice(0, 1, 2)
	seen := r.State.Seen.Get(s).Or(tensor.Arange(vocabulary).Equal(last))
	penalised := tensor.Where(logits.Greater(tensor.Scalar(float32(0))), logits.Div(penalty), logits.Mul(penalty))
	r.State.Seen.Set(s, seen)
	r.State.Logits.Set(s, logits)
	logits = tensor.Where(seen, penalised, logits)

	likeliest, ids := logits.TopK(min(shortlistLength, vocabulary), 0)
	return shortlistTensors{ids, likeliest, logits.Sub(likeliest.Slice(0, 0, 1)).Mul(scale).Exp().Sum()}
}
