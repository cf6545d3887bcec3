package speech_test

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/speech"
)

func ExampleTranscriber_Transcribe() {
	ctx := context.Background()
	e, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		panic(err)
	}
	defer e.Close()
	model, err := speech.Load(ctx, "testdata/english") // or "openai/whisper-base"
	if err != nil {
		panic(err)
	}
	sound, err := speech.NewSound(make([]float32, 3*44100), 44100) // or speech.OpenWAV("talk.wav")
	if err != nil {
		panic(err)
	}
	defer sound.Close()

	transcript, err := speech.NewTranscriber(e, model).Transcribe(ctx, sound, speech.Options{})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%v of silence: %q, in %d segments\n", sound.Duration(), transcript.Text, len(transcript.Segments))
	// Output: 3s of silence: "", in 0 segments
}
