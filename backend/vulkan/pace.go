package vulkan

import (
	"math"
	"time"
)

const (
	// partTime is how long a submission should take. It may drift to twice that,
	// and the strictest watchdogs, Panfrost's and msm's, allow 500 ms.
	partTime = 50 * time.Millisecond

	// maxPartDispatches bounds the dispatches of a submission, however quick they have
	// been. A dispatch counts as 1 + Latency/dispatchLatency of them.
	maxPartDispatches = 2048
	dispatchLatency   = 128

	// One measurement multiplies a pace by at least minGrowth, or leaves it. The factor
	// is at most maxGrowth, since later workgroups may be slower: in causal attention
	// the first see the fewest keys. The new pace is at most maxReach times the work
	// that was measured, since a quick submission can hide a slow but tiny dispatch.
	minGrowth = 1.25
	maxGrowth = 4
	maxReach  = 1024

	// A pace never falls below Policy.FirstPace divided by maxSlowdown.
	maxSlowdown = 16

	// byteWork is the Dispatch.Work of copying a byte.
	byteWork = 16
)

// pace is the Dispatch.Work of one pipeline that is thought to take partTime.
// Each has its own, since a driver may compile just one of them badly.
type pace struct {
	work  float64 // 0 until it has been measured
	share int     // its index in the shares of the workload that it was last added to

	// overran says that the pipeline took too long in a submission of its own. Only
	// another such submission can raise its pace again: a mixed one may be quick
	// thanks to the other pipelines.
	overran bool
}

// workload is what one submission asks of the device.
type workload struct {
	shares     []share
	work       float64 // the sum of the shares
	certain    float64 // the same, without dispatches that may do less (Dispatch.MayDoLess)
	fill       float64 // the time that they should take, in partTimes
	dispatches int     // as maxPartDispatches counts them
}

// share is a pipeline's work in a workload, and its pace at the time.
type share struct {
	of         *pace
	work, pace float64
}

// pacer sizes submissions by how long earlier ones took, so that a slow GPU is
// safe from its watchdog and a fast one is not held up. The device's lock guards
// it and every pace.
type pacer struct {
	first    int64 // the pace of whatever has not been measured
	measures bool

	copies      pace // of a call's inputs and results
	maxAttached int  // the bytes of inputs, or of results, that may share a submission with kernels

	generation int // changes with any pipeline's pace
}

func newPacer(policy Policy) pacer {
	p := pacer{first: policy.FirstPace, measures: policy.Watchdog, maxAttached: math.MaxInt}
	if policy.Watchdog {
		p.maxAttached = 4 * maxCopied
	}
	return p
}

// current returns the work that fills a submission at a pace.
func (p *pacer) current(of *pace) float64 {
	if of.work == 0 {
		return float64(p.first)
	}
	return of.work
}

// admits reports whether a workload has room for some of a dispatch's work.
func (p *pacer) admits(l *workload, d *dispatch, work float64) bool {
	return l.fill+work/p.current(d.pace) <= 1 && (l.dispatches < maxPartDispatches || !p.measures)
}

// add puts some of a dispatch's work in a workload.
func (p *pacer) add(l *workload, d *dispatch, work float64) {
	of := d.pace
	if of.share >= len(l.shares) || l.shares[of.share].of != of {
		of.share, l.shares = len(l.shares), append(l.shares, share{of: of, pace: p.current(of)})
	}
	l.shares[of.share].work += work
	l.work, l.fill = l.work+work, l.fill+work/p.current(of)
	if !d.mayDoLess {
		l.certain += work
	}
	l.dispatches += 1 + d.latency/dispatchLatency
}

// learn revises the paces of a workload, given the time of its submission and the
// bytes that were copied there. One time gives only the pipelines' joint pace, so
// each moves towards that. Small errors move none, so a steady replay need not be
// recorded again.
func (p *pacer) learn(l *workload, copied int, took time.Duration) {
	if !p.measures {
		return
	}
	moves := share{&p.copies, byteWork * float64(copied), p.current(&p.copies)}
	parts := float64(max(took, time.Microsecond)) / float64(partTime)

	// The time of a short submission is mostly the driver's and the host's.
	slow := took > partTime/4 && parts > 2*(l.fill+moves.work/moves.pace)
	joint := (l.work + moves.work) / parts
	if !slow { // work that may not have been done cannot justify more than the first pace
		joint = max((l.certain+moves.work)/parts, min(joint, float64(p.first)))
	}
	if copied > 0 {
		p.revise(moves, joint, slow, false)
	}
	for _, s := range l.shares {
		if p.revise(s, joint, slow, len(l.shares) == 1 && l.certain == l.work) {
			p.generation++
		}
	}
}

// revise moves a share's pace towards the joint one, and reports whether it has changed.
// A share is alone if the time was all its own, and all its work was surely done.
func (p *pacer) revise(s share, joint float64, slow, alone bool) bool {
	was := p.current(s.of)
	switch raised := min(joint, maxGrowth*s.pace, maxReach*s.work); {
	case slow:
		s.of.work = min(was, max(joint, float64(p.first)/maxSlowdown))
		// Work beyond its pace fills a submission next time too, which clears a passing stall.
		s.of.overran = s.of.overran || alone && s.work > s.of.work
	case s.of.overran && !alone:
	case raised >= minGrowth*was && was >= s.pace: // unless a slow submission has lowered it since this one was sized
		s.of.work, s.of.overran = raised, false
	}
	return p.current(s.of) != was
}
