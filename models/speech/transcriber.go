// Package speech turns speech into text, with Whisper.
//
// [Load] gives a model, and [OpenWAV] or [NewSound] a recording. A [Transcriber] finds the
// recording's language, and writes down what is said and when, or translates it into English.
package speech

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/seq2seq"
	"github.com/reprise/reprise/tensor"
)

// Transcriber writes down speech. It is safe for many goroutines.
type Transcriber struct {
	model  *Model
	logMel *engine.Func[melInput, melOutput]
	encode *engine.Func[encoderInput, struct{}]
	decode *engine.Func[seq2seq.Step, *tensor.Tensor]
	caches seq2seq.Pool
}

// NewTranscriber returns a transcriber that runs on an engine.
func NewTranscriber(e *engine.Engine, m *Model) *Transcriber {
	once := engine.TraceOnce() // nothing can change a Model's layers
	return &Transcriber{
		model:  m,
		logMel: engine.Compile(e, logMel(m.config.Bins), engine.Name("speech.logMel"), once),
		encode: engine.Compile(e, m.layers.encode, engine.Name("speech.encode"), once),
		decode: engine.Compile(e, m.layers.decode, engine.Name("speech.decode"), once),
	}
}

// Plans describes its plans, which serve every sound: the spectrogram's, the encoder's and the decoder's.
func (t *Transcriber) Plans() []engine.PlanInfo {
	return append(append(t.logMel.Plans(), t.encode.Plans()...), t.decode.Plans()...)
}

// Options say how a sound is transcribed. The zero value does what the model's
// generation_config.json says, which for most is to detect the language and write in it.
type Options struct {
	// Language is that of the speech, as a code such as "de" or a name such as "German".
	Language string
	// Translate gives the text in English, whatever the speech is in.
	Translate bool
	// Greedy keeps the likeliest tokens of every window, as transformers does by default. Otherwise
	// a window with no speech gives no text, and one in which the model loops is decoded again.
	Greedy bool
	// OnSegment, unless it is nil, is called with each segment as soon as it is known.
	// Its error ends the transcription.
	OnSegment func(Segment) error
}

// Transcript is what was said in a sound.
type Transcript struct {
	Text     string
	Language string // of the speech, as a code such as "en"; empty if there was none to detect it from
	Segments []Segment
}

// Segment is a phrase or a sentence, and when it was said.
type Segment struct {
	Start, End time.Duration // from the start of the sound
	Text       string        // with no space around it
	Tokens     []int32       // of the text, without the timestamps
}

// Transcribe writes down a sound of any length. The model hears 30 seconds at a time, and each such
// window starts where the last whole segment ended. The same sound always gives the same transcript.
func (t *Transcriber) Transcribe(ctx context.Context, sound *Sound, o Options) (_ *Transcript, err error) {
	j := &transcription{Transcriber: t, greedy: o.Greedy}
	if j.language, j.task, err = t.model.generation.settle(o); err != nil {
		return nil, err
	}
	if j.spectrogram, err = newSpectrogram(ctx, t.logMel, sound, t.model.config.window()); err != nil {
		return nil, err
	}
	positions := t.model.config.SoundPositions
	j.cache = t.caches.Get(t.model.layers.Decoder, positions, positions)
	defer func() {
		if j.spectrogram.release(); err != nil {
			j.cache.Release()
		} else {
			t.caches.Put(j.cache)
		}
	}()

	var result Transcript
	var text strings.Builder
	for start := 0; start < j.spectrogram.heard(); {
		segments, settled, err := j.window(ctx, start)
		if err != nil {
			return nil, err
		}
		for _, s := range segments {
			offset, spaced := time.Duration(start)*frameDuration, s.Text
			s.Start, s.End, s.Text = offset+s.Start, min(offset+s.End, sound.Duration()), strings.TrimSpace(s.Text)
			if s.Text == "" || s.Start >= s.End { // the latter was imagined in the padding
				continue
			}
			text.WriteString(spaced) // the model knows whether its language has spaces
			if result.Segments = append(result.Segments, s); o.OnSegment != nil {
				if err := o.OnSegment(s); err != nil {
					return nil, err
				}
			}
		}
		start += settled
	}
	result.Text, result.Language = strings.TrimSpace(text.String()), j.language
	return &result, nil
}

// settle returns the code of the language, or nothing if it is to be detected, and the task.
func (g *generationConfig) settle(o Options) (language, task string, err error) {
	if task = g.Task; o.Translate {
		task = "translate"
		if _, ok := g.Tasks[task]; !ok {
			return "", "", errors.New("the model cannot translate; use a multilingual one, such as openai/whisper-base")
		}
	}
	language, err = g.languageCode(cmp.Or(o.Language, g.Language))
	return language, task, err
}
