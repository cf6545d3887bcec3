package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/reprise/reprise/models/speech"
)

// maxPipedSound limits what is copied to a temporary file. It is the most that a WAV file can state.
const maxPipedSound = 4 << 30

type transcribeCommand struct {
	inferenceFlags `embed:""`

	Language  string `placeholder:"CODE" help:"The language that is spoken, such as de or German. The default is to detect it."`
	Translate bool   `help:"Write the text in English, whatever is spoken."`
	Greedy    bool   `help:"Keep the likeliest tokens, as transformers does, even in silence or where the model loops."`
	File      string `arg:"" help:"A WAV file, or - for standard input."`
}

// transcript is the result in JSON. People get each segment as it comes.
type transcript struct {
	Text     string    `json:"text"`
	Language string    `json:"language"`
	Segments []segment `json:"segments"`
}

func (t transcript) String() string { return t.Text }

type segment struct {
	Start float64 `json:"start"` // in seconds
	End   float64 `json:"end"`
	Text  string  `json:"text"`
}

func (t *transcribeCommand) Run(ctx context.Context, c *console) (err error) {
	sound, closeSound, err := openSound(ctx, t.File)
	if err != nil {
		return err
	}
	defer closeSound()
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	model, err := loadModel(ctx, c, eng, t.Model, t.loadOptions(), speech.Load)
	if err != nil {
		return err
	}

	result := transcript{Segments: []segment{}}
	whole, err := speech.NewTranscriber(eng, model).Transcribe(ctx, sound, speech.Options{
		Language: t.Language, Translate: t.Translate, Greedy: t.Greedy,
		OnSegment: func(s speech.Segment) (err error) {
			result.Segments = append(result.Segments, segment{inSeconds(s.Start), inSeconds(s.End), s.Text})
			if !c.JSON {
				_, err = fmt.Fprintf(c.stdout, "[%s - %s] %s\n", clock(s.Start), clock(s.End), printable(s.Text))
			} else if isTerminal(c.stderr) {
				c.notef("%s of %s", clock(s.End), clock(sound.Duration()))
			}
			return err
		},
	})
	switch {
	case err != nil:
		return err
	case c.JSON:
		result.Text, result.Language = whole.Text, whole.Language
		return c.print(result)
	case whole.Text == "":
		c.notef("no speech was heard")
	default:
		c.notef("language: %s", printable(whole.Language))
	}
	return nil
}

func inSeconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func clock(d time.Duration) string {
	return fmt.Sprintf("%02d:%02d:%02d.%02d", d/time.Hour, d/time.Minute%60, d/time.Second%60, d.Milliseconds()/10%100)
}

// openSound opens a WAV file. A sound is read twice, so one from a pipe is copied to a temporary file.
func openSound(ctx context.Context, path string) (_ *speech.Sound, closeSound func(), err error) {
	if info, err := os.Stat(path); path != standardInput && (err != nil || info.IsDir() || info.Mode().IsRegular()) {
		sound, err := speech.OpenWAV(path)
		return sound, func() { sound.Close() }, err
	}
	spool, err := createSpool()
	if err != nil {
		return nil, nil, err
	}
	discard := func() { spool.Close() }
	sound, err := await(ctx, func() (*speech.Sound, error) { return spoolSound(path, spool) })
	if err != nil {
		discard()
	}
	return sound, discard, err
}

func spoolSound(path string, spool *os.File) (*speech.Sound, error) {
	in, err := openText(path)
	if err != nil {
		return nil, err
	}
	defer in.close()
	// Its first bytes are judged alone, so that a long stream of something else is refused at once.
	const start = 12
	size, err := io.Copy(spool, io.LimitReader(in.file, start))
	if err != nil {
		return nil, err
	}
	if _, err := speech.ReadWAV(spool, size); errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	rest, err := io.Copy(spool, io.LimitReader(in.file, maxPipedSound))
	if err != nil {
		return nil, err
	} else if rest == maxPipedSound {
		return nil, fmt.Errorf("%s has over 4 GiB of sound, which is the limit for a pipe; give a file", in.name)
	}
	sound, err := speech.ReadWAV(spool, size+rest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return sound, nil
}
