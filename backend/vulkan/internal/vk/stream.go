package vk

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/backend"
)

// MaxPending is the most submissions that a stream has in flight. Two keep the
// device busy. More would be at risk on i915, whose timeout starts when a
// submission is queued, and not when it begins to run.
const MaxPending = 2

// queue is locked to submit, but not to wait, so streams can share it.
type queue struct {
	mu     sync.Mutex
	handle uintptr
}

// Stream submits to one queue. A stream and its Commands are used by one
// goroutine at a time. After any error, nothing is pending.
type Stream struct {
	device   *Device
	queue    *queue
	pool     uintptr
	receipts receipts

	batch   []*Commands // to submit next
	handles []uintptr   // arguments, kept here to save allocating them
	info    submitInfo

	flights        [MaxPending]flight // a ring
	oldest, queued int
	accepted       int
}

// flight is a submission that has not been waited for.
type flight struct {
	fence  uintptr
	used   bool // the fence was submitted, and has not been reset
	serial uint32
	slots  []int // of its command buffers' receipts
}

// NewStream makes a stream to one of the queues that the device was opened with.
// It takes a little memory of the given type, which is host-visible and coherent.
func (d *Device) NewStream(id QueueID, memoryType int) (*Stream, error) {
	s := &Stream{device: d, queue: d.queues[id]}
	var err error
	s.pool, err = create(&d.createCommandPool, d.handle, &commandPoolCreateInfo{
		SType:            structureTypeCommandPoolCreateInfo,
		Flags:            commandPoolCreateResetCommandBufferBit,
		QueueFamilyIndex: uint32(id.Family),
	})
	for i := 0; i < MaxPending && err == nil; i++ {
		s.flights[i].fence, err = create(&d.createFence, d.handle, &fenceCreateInfo{SType: structureTypeFenceCreateInfo})
	}
	if err == nil {
		s.receipts, err = d.newReceipts(memoryType)
	}
	if err != nil {
		s.Destroy()
		return nil, err
	}
	return s, nil
}

// NewCommands allocates a command buffer that leaves its receipt in a slot below
// ReceiptSlots. Those that are pending together must have different slots.
func (s *Stream) NewCommands(slot int) (*Commands, error) {
	c := &Commands{device: s.device, receipts: s.receipts, slot: slot}
	info := commandBufferAllocateInfo{SType: structureTypeCommandBufferAllocateInfo, CommandPool: s.pool, CommandBufferCount: 1}
	if err := s.device.allocateCommands.try(s.device.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&c.handle))); err != nil {
		return nil, err
	}
	return c, nil
}

// FreeCommands frees a command buffer.
func (s *Stream) FreeCommands(c *Commands) {
	s.device.freeCommands.call(s.device.handle, s.pool, 1, uintptr(unsafe.Pointer(&c.handle)))
}

// Add puts commands in the next submission, unless they are nil.
func (s *Stream) Add(c *Commands) {
	if c != nil {
		s.batch = append(s.batch, c)
	}
}

// Pending counts the submissions that have not been waited for.
func (s *Stream) Pending() int { return s.queued }

// Accepted counts the submissions that the queue has taken. One that fails for
// lack of memory has no effect.
func (s *Stream) Accepted() int { return s.accepted }

// Submit submits what was added. Fewer than MaxPending may be pending.
func (s *Stream) Submit() error {
	if s.queued == 0 {
		s.oldest = 0
	}
	f := &s.flights[(s.oldest+s.queued)%MaxPending]
	if p := &s.device.resetFences; f.used {
		if err := p.check(p.quick(s.device.handle, 1, uintptr(unsafe.Pointer(&f.fence)))); err != nil {
			return s.Abandon(err)
		}
		f.used = false
	}

	f.serial, f.slots, s.handles = uint32(s.accepted+1), f.slots[:0], s.handles[:0]
	for _, c := range s.batch {
		s.receipts.expect(c.slot, f.serial)
		f.slots, s.handles = append(f.slots, c.slot), append(s.handles, c.handle)
	}
	s.batch = s.batch[:0]
	s.info = submitInfo{
		SType:              structureTypeSubmitInfo,
		CommandBufferCount: uint32(len(s.handles)),
		PCommandBuffers:    unsafe.SliceData(s.handles),
	}
	p := &s.device.submit
	s.queue.mu.Lock()
	err := p.check(p.quick(s.queue.handle, 1, uintptr(unsafe.Pointer(&s.info)), f.fence))
	s.queue.mu.Unlock()
	if err != nil {
		return s.Abandon(err)
	}
	f.used = true
	s.queued++
	s.accepted++
	return nil
}

// Wait waits for the oldest pending submission, and sees that all of it has run.
func (s *Stream) Wait() error {
	const all, forever = 1, ^uintptr(0)
	f, p := &s.flights[s.oldest], &s.device.waitForFences
	if err := p.check(p.quick(s.device.handle, 1, uintptr(unsafe.Pointer(&f.fence)), all, forever)); err != nil {
		// If only the wait lacked memory, the work is now done.
		if err := s.idle(err); !errors.Is(err, backend.ErrOutOfMemory) {
			s.queued = 0
			return err
		}
	}
	s.oldest, s.queued = (s.oldest+1)%MaxPending, s.queued-1
	if slices.ContainsFunc(f.slots, func(slot int) bool { return s.receipts.read(slot) != f.serial }) {
		return s.Abandon(errDropped)
	}
	return nil
}

// Finish submits what was added, when nothing is pending, and waits for it.
func (s *Stream) Finish() error {
	if err := s.Submit(); err != nil {
		return err
	}
	return s.Wait()
}

// Abandon forgets what was added, and waits out what is pending, so that the
// caller may free what that uses. It returns the failure that was the reason.
func (s *Stream) Abandon(failure error) error {
	if s.batch = s.batch[:0]; s.queued == 0 {
		return failure
	}
	s.queued = 0
	return s.idle(failure)
}

// idle waits for the queue after a failure, and returns that failure. A device
// whose work cannot be seen to end is as good as lost.
func (s *Stream) idle(failure error) error {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	if err := s.device.queueWaitIdle.try(s.queue.handle); err != nil && !errors.Is(failure, backend.ErrLost) {
		return fmt.Errorf("%w: %s, and then %s", backend.ErrLost, failure.Error(), err.Error())
	}
	return failure
}

// Destroy frees the stream and its command buffers.
func (s *Stream) Destroy() {
	d := s.device
	for _, f := range s.flights {
		d.destroyFence.call(d.handle, f.fence, 0)
	}
	d.destroyCommandPool.call(d.handle, s.pool, 0)
	if s.receipts.buffer != nil {
		s.receipts.buffer.Destroy()
	}
}
