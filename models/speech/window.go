package speech

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/models/internal/seq2seq"
	"github.com/reprise/reprise/tensor"
)

// transcription is the state of one call of Transcribe.
type transcription struct {
	*Transcriber
	language    string // empty until a window with speech has shown it
	task        string
	greedy      bool
	spectrogram *spectrogram
	cache       *seq2seq.Cache
}

// temperatures are those that the paper tries in turn, until the model does not loop.
var temperatures = []float64{0, 0.2, 0.4, 0.6, 0.8, 1}

// window transcribes the one that starts at a frame. Its results are those of [Model.split].
func (j *transcription) window(ctx context.Context, start int) (segments []Segment, settled int, err error) {
	g, sound := &j.model.generation, j.spectrogram
	if err := sound.seek(ctx, start); err != nil {
		return nil, 0, err
	}
	frames := sound.inWindow()
	if silent := silentStart(sound.recorded()); !j.greedy && silent > 0 {
		return nil, silent, nil
	}
	if err := j.listen(ctx); err != nil {
		return nil, 0, err
	}

	// What follows the start token tells the language, and whether anyone speaks.
	logits, err := j.predict(ctx, 0, g.Start)
	if err != nil {
		return nil, 0, err
	}
	doubtful := !j.greedy && math.Exp(float64(logits[g.noSpeech()])-logSumExp(logits)) > g.NoSpeechThreshold
	if doubtful && steady(sound.recorded()) {
		return nil, frames, nil
	}
	language, prompt := j.language, []int32{g.Start}
	if g.Multilingual {
		if language == "" {
			language = g.likeliestLanguage(logits)
		}
		prompt = append(prompt, g.Languages[languageToken(language)], g.Tasks[j.task])
	}
	for at := 1; at < len(prompt); at++ {
		if logits, err = j.predict(ctx, at, prompt[at]); err != nil {
			return nil, 0, err
		}
	}

	random := rand.New(rand.NewPCG(0, uint64(start)))
	for _, temperature := range temperatures {
		tokens, logProb, err := j.write(ctx, len(prompt), slices.Clone(logits), temperature, random, doubtful)
		if err != nil {
			return nil, 0, err
		}
		segments, settled = j.model.split(tokens, frames)
		loops := runaway(segments, min(settled, sound.heard()-start))
		if doubtful && (loops || logProb < g.LogProbThreshold) {
			return nil, frames, nil
		}
		if j.greedy || !loops {
			break
		}
	}
	if !j.greedy {
		startAfterNoise(&segments[0], sound.recorded())
	}
	j.language = language
	return segments, settled, nil
}

// listen runs the encoder on the spectrogram's window.
func (j *transcription) listen(ctx context.Context) error {
	s := j.spectrogram
	_, err := j.encode.Call(ctx, encoderInput{s.logMel, tensor.Scalar(s.peak), tensor.Scalar(int32(s.inWindow())), j.cache.Source()})
	return err
}

// write returns the tokens that follow a prompt, which is in the KV cache and has given some logits.
// It leaves out the end token. If scored is set, it also returns their mean log-probability, with that token's.
func (j *transcription) write(ctx context.Context, prompt int, logits []float32, temperature float64, random *rand.Rand, scored bool) (
	tokens []int32, logProb float64, _ error,
) {
	g := &j.model.generation
	for room := g.room(j.model.config, prompt); ; {
		g.restrict(logits, tokens)
		id, err := choose(logits, temperature, random)
		if err != nil {
			return nil, 0, err
		}
		if scored {
			logProb += float64(logits[id]) - logSumExp(logits)
		}
		if id == g.End {
			return tokens, logProb / float64(len(tokens)+1), nil
		}
		if tokens = append(tokens, id); len(tokens) == room {
			return tokens, logProb / float64(room), nil
		}
		if logits, err = j.predict(ctx, prompt+len(tokens)-1, id); err != nil {
			return nil, 0, err
		}
	}
}

// predict puts a token at a position, and returns the logits of the next.
func (j *transcription) predict(ctx context.Context, position int, id int32) ([]float32, error) {
	step, err := j.cache.Step(position, id)
	if err != nil {
		return nil, err
	}
	out, err := j.decode.Call(ctx, step)
	if err != nil {
		return nil, err
	}
	defer out.Release()
	logits, err := tensor.Values[float32](out)
	if slices.ContainsFunc(logits, func(x float32) bool { return !(x >= -math.MaxFloat32 && x <= math.MaxFloat32) }) {
		return nil, errors.New("the model's logits are not finite: its weights are damaged")
	}
	return logits, err
}
