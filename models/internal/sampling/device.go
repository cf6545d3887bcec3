package sampling

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/reprise/reprise/tensor"
)

// This file is the device's half of sampling. A step applies the repetition penalty, and
// returns each row's shortlist. The row's logits stay on the device unless they are asked for.

// shortlistLength covers the top-k that models commonly recommend.
const shortlistLength = 64

// shortlist is the likeliest tokens of a row of logits.
type shortlist struct {
	ids        []int32
	logits     []float32 // the greatest first, and NaN before that; ties are in the order of their ids
	normaliser float32   // the sum, over the whole row, of exp((logit − logits[0]) · scale)
	vocabulary int
}

// A Prediction is what a step says of one text's next token.
type Prediction struct {
	shortlist shortlist // after the repetition penalty

	// Logits returns the model's own, which it fetches once. They must not be changed.
	Logits func() ([]float32, error)
	// Release frees them on the device.
	Release func()
}

// HasNaN reports whether any logit is NaN.
func (p Prediction) HasNaN() bool { return math.IsNaN(float64(p.shortlist.logits[0])) }

// A Row is one of a step's texts, and how its next token is to be chosen.
type Row struct {
	IDs     []int32
	Options Options
}

// Input is the input of a step that concerns sampling.
type Input struct {
	Options *tensor.Tensor // [rows, 2]: the penalty and the scale

	// Seen [rows, words] has a bit for each token that the penalty applies to: for the token t,
	// bit t / words of word t % words. They are floats, which divide quickly on every device.
	Seen *tensor.Tensor
}

// seenBits is how many bits a float32 holds exactly, rounded down to a power of two.
const seenBits = 16

// Inputs makes them. It keeps the last Seen that had no bit set, since most steps need another like it.
type Inputs struct{ blank *tensor.Tensor }

// Make returns the input for some texts, which are padded to so many rows.
func (m *Inputs) Make(texts []Row, rows, vocabulary int) Input {
	words, options := (vocabulary+seenBits-1)/seenBits, slices.Repeat([]float32{1}, 2*rows)
	var seen []float32
	for row, text := range texts {
		penalty := text.Options.repetitionPenalty()
		options[2*row], options[2*row+1] = penalty, text.Options.scale()
		if penalty == 1 {
			continue
		}
		if seen == nil {
			seen = make([]float32, rows*words)
		}
		for _, id := range text.IDs {
			word := &seen[row*words+int(id)%words]
			*word = float32(int32(*word) | 1<<(int(id)/words))
		}
	}
	if seen != nil {
		return Input{tensor.From(options, rows, 2), tensor.From(seen, rows, words)}
	}
	if m.blank == nil || m.blank.Dim(0) != rows || m.blank.Dim(1) != words {
		m.blank = tensor.From(make([]float32, rows*words), rows, words)
	}
	return Input{tensor.From(options, rows, 2), m.blank}
}

// seen unpacks the bits, as [rows, vocabulary].
func (in Input) seen(vocabulary int) *tensor.Tensor {
	shifts := make([]float32, seenBits)
	for bit := range shifts {
		shifts[bit] = 1 / float32(int(2)<<bit)
	}
	shifted := in.Seen.Unsqueeze(1).Mul(tensor.From(shifts, seenBits, 1)) // the bit is just after the point
	return shifted.Sub(shifted.Floor()).GreaterEqual(tensor.Scalar(float32(0.5))).Flatten(1).Slice(1, 0, vocabulary)
}

// Output has a row for each of a step's.
type Output struct {
	IDs, Likeliest, Normalisers *tensor.Tensor   // the shortlists
	Logits                      []*tensor.Tensor // before the penalty
}

// Shortlists returns a step's output for its logits, [rows, vocabulary].
func (in Input) Shortlists(logits *tensor.Tensor) Output {
	own := logits.Cast(tensor.Float32)
	vocabulary, penalty, scale := own.Dim(1), in.Options.Slice(1, 0, 1), in.Options.Slice(1, 1, 2)
	penalised := tensor.Where(own.Greater(tensor.Scalar(float32(0))), own.Div(penalty), own.Mul(penalty))
	logits = tensor.Where(in.seen(vocabulary), penalised, own)

	likeliest, ids := logits.TopK(min(shortlistLength, vocabulary), 1)
	return Output{ids, likeliest, logits.Sub(likeliest.Slice(1, 0, 1)).Mul(scale).Exp().Sum(1), own.Unbind(0)}
}

// Read returns the predictions of the first so many rows, and releases the rest.
func (out Output) Read(rows int) ([]Prediction, error) {
	ids, idsErr := tensor.Values[int32](out.IDs)
	likeliest, likeliestErr := tensor.Values[float32](out.Likeliest)
	normalisers, err := tensor.Values[float32](out.Normalisers)
	if err = cmp.Or(idsErr, likeliestErr, err); err != nil {
		rows = 0
	}
	predictions, k := make([]Prediction, rows), out.IDs.Dim(1)
	for i, row := range out.Logits {
		if i >= rows {
			row.Release()
			continue
		}
		predictions[i] = Prediction{
			shortlist{ids[i*k:][:k], likeliest[i*k:][:k], normalisers[i], row.Len()},
			sync.OnceValues(func() ([]float32, error) { return tensor.Values[float32](row) }),
			row.Release,
		}
	}
	return predictions, err
}
