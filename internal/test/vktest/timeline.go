package vktest

import (
	"time"
	"unsafe"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/internal/event"
)

// Dispatched is a dispatch as a driver sees it.
type Dispatched struct {
	Key    string // of its pipeline
	Groups int
}

// timeline notes what each command buffer holds, so that it can be dropped, or
// given a made-up time, when it is submitted. A replay allocates nothing here.
type timeline struct {
	buffers map[uintptr]*commandBuffer
	elapsed time.Duration           // by Takes, in all that was submitted
	stamps  map[query]time.Duration // likewise, when each was written
}

type query struct{ pool, index uintptr }

type commandBuffer struct {
	key        string // of the pipeline that is bound
	dispatches []Dispatched
	stamps     []stamp
}

// stamp is a timestamp that is written after some dispatches.
type stamp struct {
	query
	after int
}

func (l *layer) followsDispatches() bool {
	return l.Takes != nil || l.Driver != nil && l.Driver.Executes != nil
}

var epoch = event.Now()

func (l *layer) Now() time.Time {
	switch {
	case l.Driver != nil && l.Driver.Now != nil:
		return l.Driver.Now()
	case l.Takes == nil:
		return event.Now()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return epoch.Add(l.elapsed)
}

func (l *layer) wrapTimeline(name string, next vulkan.Command) vulkan.Command {
	if !l.followsDispatches() {
		return next
	}
	recording := func(note func(c *commandBuffer, args []uintptr)) vulkan.Command {
		return func(args []uintptr) uintptr {
			l.mu.Lock()
			if l.buffers[args[0]] == nil {
				l.buffers[args[0]] = new(commandBuffer)
			}
			note(l.buffers[args[0]], args)
			l.mu.Unlock()
			return next(args)
		}
	}
	switch name {
	case "vkCreateDevice":
		l.buffers, l.stamps = map[uintptr]*commandBuffer{}, map[query]time.Duration{}
	case "vkBeginCommandBuffer":
		return recording(func(c *commandBuffer, _ []uintptr) { c.dispatches, c.stamps = c.dispatches[:0], c.stamps[:0] })
	case "vkCmdBindPipeline":
		return recording(func(c *commandBuffer, args []uintptr) { c.key = l.keyOfPipeline[args[2]] })
	case "vkCmdDispatch":
		return recording(func(c *commandBuffer, args []uintptr) {
			c.dispatches = append(c.dispatches, Dispatched{c.key, int(args[1] * args[2] * args[3])})
		})
	case "vkCmdWriteTimestamp":
		return recording(func(c *commandBuffer, args []uintptr) {
			c.stamps = append(c.stamps, stamp{query{args[2], args[3]}, len(c.dispatches)})
		})
	case "vkQueueSubmit":
		return func(args []uintptr) uintptr {
			l.submit(at[submitInfo](args[2]))
			return next(args)
		}
	case "vkGetQueryPoolResults":
		return func(args []uintptr) uintptr {
			r, ticks := next(args), unsafe.Slice(at[uint64](args[5]), args[3])
			l.mu.Lock()
			defer l.mu.Unlock()
			for i := 0; l.Takes != nil && i < len(ticks); i++ {
				ticks[i] = uint64(l.stamps[query{args[1], args[2] + uintptr(i)}])
			}
			return r
		}
	}
	return next
}

type submitInfo struct {
	_       header
	_       uint32
	_, _    uintptr
	count   uint32
	buffers *uintptr
}

// submit takes out the command buffers that are dropped, and lets the others' time pass.
func (l *layer) submit(info *submitInfo) {
	handles := unsafe.Slice(info.buffers, info.count)
	info.count = 0
	for _, handle := range handles {
		l.mu.Lock()
		c := l.buffers[handle]
		l.mu.Unlock()
		if l.Driver != nil && l.Driver.Executes != nil && !l.Driver.Executes(c.dispatches) {
			continue
		}
		handles[info.count], info.count = handle, info.count+1
		if l.Takes != nil {
			l.elapse(c)
		}
	}
}

func (l *layer) elapse(c *commandBuffer) {
	ends := make([]time.Duration, len(c.dispatches)+1)
	for i, d := range c.dispatches {
		ends[i+1] = ends[i] + l.Takes(d)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range c.stamps {
		l.stamps[s.query] = l.elapsed + ends[s.after]
	}
	l.elapsed += ends[len(c.dispatches)]
}
