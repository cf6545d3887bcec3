package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os/exec"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/speech"
	"github.com/reprise/reprise/tensor"
)

var whisperWorkload = workload{name: "whisper", unit: "seconds heard", variants: []variant{
	{rivals: inPyTorch, runsOn: onHardware, task: whisperTask{
		Model: "openai/whisper-tiny", Seconds: 30,
		Speak: []string{"espeak-ng", "-v", "en-us", "-s", "160", "--stdout", "" +
			"The lighthouse keeper climbed the stairs each evening, and wrote the weather in a book. " +
			"One winter a storm took the boat, two goats and most of the garden wall. " +
			"He noted only that it had been windy. In the spring his sister came to visit from the city. " +
			"She brought coffee, a radio and a great many questions. " +
			"They sat in the kitchen until midnight, and talked about their mother. " +
			"The next morning she walked along the beach, and found the boat behind the rocks."},
	}},
}}

// whisperTask is transcribing English with timestamps, from the samples to the text. The
// language is given, since transformers runs its encoder a second time to detect it.
type whisperTask struct {
	Model   string   `json:"model"`
	Speak   []string `json:"speak"`   // the command that makes the speech
	Seconds int      `json:"seconds"` // to which that is cut or padded
}

func (t whisperTask) amount() float64 { return float64(t.Seconds) }

func (t whisperTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	model, err := speech.Load(ctx, t.Model)
	if err != nil {
		return job{}, fmt.Errorf("%w (bench sets HF_HUB_OFFLINE unless it is given --download)", err)
	}
	sound, err := t.speak(ctx)
	if err != nil {
		return job{}, err
	}
	transcriber := speech.NewTranscriber(eng, model)
	call := func(ctx context.Context) (*tensor.Tensor, error) {
		transcript, err := transcriber.Transcribe(ctx, sound, speech.Options{Language: "en"})
		if err != nil {
			return nil, err
		}
		var tokens []int32
		for _, s := range transcript.Segments {
			tokens = append(tokens, s.Tokens...)
		}
		return tensor.From(tokens).Cast(tensor.Float32), nil
	}
	return job{call: call, plans: transcriber.Plans}, nil
}

// speak returns the speech at the model's rate. It interpolates linearly, so that the peer can have the same samples.
func (t whisperTask) speak(ctx context.Context) (*speech.Sound, error) {
	const header, spokenRate, rate = 44, 22050, 16000
	wav, err := exec.CommandContext(ctx, t.Speak[0], t.Speak[1:]...).Output()
	if err != nil {
		return nil, fmt.Errorf("%w; install %s, which makes the speech", err, t.Speak[0])
	}
	spoken := func(i int) float64 {
		if header+2*i+2 > len(wav) {
			return 0
		}
		return float64(int16(binary.LittleEndian.Uint16(wav[header+2*i:]))) / (1 << 15)
	}
	samples := make([]float32, t.Seconds*rate)
	for i := range samples {
		at := float64(i) * spokenRate / rate
		before, after := spoken(int(at)), spoken(int(at)+1)
		samples[i] = float32(before + (after-before)*(at-float64(int(at))))
	}
	return speech.NewSound(samples, rate)
}
