package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressLines is how many lines stand in for the bar, where there is no terminal.
const progressLines = 10

// progress shows how training is going.
type progress struct {
	out   io.Writer
	bar   *progressbar.ProgressBar // nil unless out is a terminal
	steps int
	unit  string  // of what a step counts; empty for tokens
	loss  float64 // a running mean, since one batch's is too jumpy to read

	// The first step compiles, so speeds are measured from its end.
	start        time.Time
	done, tokens int
}

func newProgress(out io.Writer, steps int) *progress {
	p := &progress{out: out, steps: steps}
	if isTerminal(out) {
		p.bar = progressbar.NewOptions(steps,
			progressbar.OptionSetWriter(out),
			progressbar.OptionSetDescription("compiling"),
			progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetWidth(15),
			progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionThrottle(100*time.Millisecond),
		)
	}
	return p
}

// step records a step that has ended.
func (p *progress) step(loss float64, tokens int) {
	p.done++
	p.loss += (loss - p.loss) / (1 + float64(p.done-1)/16) // chiefly the last sixteenth of the steps
	status := fmt.Sprintf("loss %.3f", p.loss)
	if p.done == 1 {
		p.start = time.Now()
	} else {
		p.tokens += tokens
		left := time.Since(p.start) / time.Duration(p.done-1) * time.Duration(p.steps-p.done)
		status += fmt.Sprintf(", %.0f %s/s, %v left", p.tokensPerSecond(), cmp.Or(p.unit, "tokens"), left.Round(time.Second))
	}

	if p.bar != nil {
		p.bar.Describe(status)
		_ = p.bar.Add(1) // a terminal that has gone away is no reason to stop
	} else if p.done == 1 || p.done == p.steps || p.done%(1+(p.steps-1)/progressLines) == 0 {
		fmt.Fprintf(p.out, "step %d/%d: %s\n", p.done, p.steps, status)
	}
}

// tokensPerSecond returns the speed so far, or 0 before the second step.
func (p *progress) tokensPerSecond() float64 {
	return float64(p.tokens) / max(time.Since(p.start), time.Microsecond).Seconds()
}

// close leaves the bar as it stands, and moves to the next line.
func (p *progress) close() {
	if p.bar != nil {
		fmt.Fprintln(p.out)
	}
}

const megabyte = 1_000_000

// readingProgress shows how much of the data has been read, once that is more than a moment's work.
type readingProgress struct {
	byteBar
	total int64 // bytes; 0 for a pipe

	done, shown int64
}

// add records a read, which may be the last.
func (p *readingProgress) add(bytes int, last bool) {
	p.done += int64(bytes)
	switch {
	case last:
		p.close()
	case p.done < megabyte:
	case isTerminal(p.out):
		p.show("reading", p.done, cmp.Or(p.total, -1))
	case p.shown == 0 || p.done-p.shown >= 10*megabyte:
		if p.shown = p.done; p.total > 0 {
			fmt.Fprintf(p.out, "read %d of %d MB\n", p.done/megabyte, p.total/megabyte)
		} else {
			fmt.Fprintf(p.out, "read %d MB\n", p.done/megabyte)
		}
	}
}

// A byteBar shows, on a terminal, how much of a file has come.
type byteBar struct {
	out io.Writer
	bar *progressbar.ProgressBar // nil until it is shown
}

// show moves the bar, or begins one. The total is −1 if it is unknown.
func (b *byteBar) show(description string, done, total int64) {
	if b.bar == nil {
		b.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(b.out),
			progressbar.OptionSetDescription(description),
			progressbar.OptionSetWidth(15),
			progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
		)
	}
	_ = b.bar.Set64(done) // a terminal that has gone away is no reason to stop
}

// close leaves the bar as it stands, and moves to the next line.
func (b *byteBar) close() {
	if b.bar != nil {
		_ = b.bar.Exit()
		fmt.Fprintln(b.out)
		b.bar = nil
	}
}
