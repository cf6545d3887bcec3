package vulkan

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

// clock is how to read the timestamps of a queue.
type clock struct {
	bits   int     // after which it wraps around; 0 if the queue has no timestamps
	period float64 // nanoseconds in a tick
}

// clockOf returns that of a family of queues. MoltenVK puts off its timestamps to
// the end of a Metal encoder, which makes them useless for one dispatch.
func clockOf(p *vk.Physical, family int) clock {
	if p.Portability {
		return clock{}
	}
	return clock{p.Families[family].TimestampBits, p.TimestampPeriod}
}

// between returns the time from one reading to another, or 0 if that is earlier.
func (c clock) between(from, to uint64) time.Duration {
	ticks := int64(to-from) << (64 - c.bits) >> (64 - c.bits)
	return time.Duration(math.Round(float64(max(ticks, 0)) * c.period))
}

// lap is when one dispatch ran, on the host's clock.
type lap struct {
	start    time.Time
	duration time.Duration
}

// place turns each dispatch's two timestamps into a lap on the host's clock. The
// laps do not overlap, and are centred in the window in which the host waited.
func (c clock) place(laps []lap, ticks []uint64, window lap) []lap {
	times := make([]time.Duration, len(ticks))
	for i := 1; i < len(ticks); i++ {
		times[i] = times[i-1] + c.between(ticks[i-1], ticks[i])
	}
	// The two clocks may disagree by a little.
	if total := times[len(times)-1]; total > window.duration {
		for i, t := range times {
			times[i] = time.Duration(float64(t) / float64(total) * float64(window.duration))
		}
	}
	origin := window.start.Add((window.duration - times[len(times)-1]) / 2)
	for pair := range slices.Chunk(times, 2) {
		laps = append(laps, lap{origin.Add(pair[0]), pair[1] - pair[0]})
	}
	return laps
}

// stopwatch is the part of a recording that times its dispatches. They then run
// one at a time, even those that could overlap, so that each time is of one alone.
type stopwatch struct {
	stamps vk.Timestamps
	laps   []lap // of the last run
}

// timedByHost reports whether each dispatch is a submission that the host times,
// as on a queue with no timestamps. Otherwise each has a timestamp on either side.
func (r *recording) timedByHost() bool { return r.timed && r.program.gpu.clock.bits == 0 }

func (r *recording) readyStopwatch() error {
	if r.timedByHost() {
		return nil
	}
	return r.program.gpu.vk.ReserveTimestamps(&r.stamps, 2*len(r.program.dispatches))
}

// addLap notes the time of a submission that has one dispatch, or one run of it.
func (s *stopwatch) addLap(from position, l lap) {
	if from.group == 0 {
		s.laps = append(s.laps, l)
	} else {
		s.laps[from.dispatch].duration += l.duration
	}
}

// submitTimed is submit for a recording that is timed. It sets the laps.
func (r *recording) submitTimed(ctx context.Context, head, tail copies) error {
	d := r.program.gpu
	r.laps = r.laps[:0]
	if r.timedByHost() {
		if err := head.runAlone(d.stream); err != nil {
			return err
		}
		if err := r.submit(ctx, copies{}, copies{}); err != nil {
			return err
		}
		return tail.runAlone(d.stream)
	}
	start := d.config.Layer.Now()
	if err := r.submit(ctx, head, tail); err != nil {
		return err
	}
	window := lap{start, d.config.Layer.Now().Sub(start)}
	ticks, err := d.vk.ReadTimestamps(&r.stamps)
	if err == nil {
		r.laps = d.clock.place(r.laps, ticks, window)
	}
	return err
}

func (c copies) runAlone(stream *vk.Stream) error {
	if c.commands == nil {
		return nil
	}
	stream.Add(c.commands)
	return stream.Finish()
}

// describe makes an event for each dispatch, and so has the program timed. A
// step's arithmetic and traffic are credited to its heaviest dispatch.
func (p *program) describe(launches []shader.Launch) {
	heaviest := map[int]*dispatch{}
	for i := range p.dispatches {
		next := &p.dispatches[i]
		for _, step := range next.steps {
			if heaviest[step] == nil || next.work > heaviest[step].work {
				heaviest[step] = next
			}
		}
	}
	p.events = make([]event.Event, len(p.dispatches))
	for i := range p.dispatches {
		next, e := &p.dispatches[i], &p.events[i]
		var names, details []string
		for _, step := range next.steps {
			of := p.plan.Steps[step].Event()
			if config := launches[step].Config; config != "" {
				of.Name += " (" + string(config) + ")"
			}
			if names = append(names, of.Name); of.Detail != "" && !slices.Contains(details, of.Detail) {
				details = append(details, of.Detail)
			}
			if heaviest[step] == next {
				e.FLOPs, e.Bytes = e.FLOPs+of.FLOPs, e.Bytes+of.Bytes
			}
		}
		e.Kind, e.Name, e.Detail = event.Kernel, strings.Join(names, " + "), strings.Join(details, "; ")
	}
}

// publish reports the laps of the last run.
func (r *recording) publish() {
	for i, e := range r.program.events {
		e.Start, e.Duration = r.laps[i].start, r.laps[i].duration
		r.program.gpu.config.Observer.Receive(e)
	}
}
