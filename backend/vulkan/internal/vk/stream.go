package vk

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/internal/device"
)

// queue is locked to submit, but not to wait, so streams can share it.
type queue struct {
	mu     sync.Mutex
	handle uintptr
}

// Stream is a way to one queue: a command pool and a fence. A stream and its
// Commands are used by one goroutine at a time.
type Stream struct {
	device      *Device
	queue       *queue
	pool, fence uintptr
	batch       []uintptr // command buffers to submit next
	info        submitInfo

	accepted  int
	running   bool // work was submitted without the fence
	signalled bool // the fence was submitted, and has not been reset
}

// NewStream makes a stream to one of the queues that the device was opened with.
func (d *Device) NewStream(id QueueID) (*Stream, error) {
	s := &Stream{device: d, queue: d.queues[id]}
	var err error
	s.pool, err = create(&d.createCommandPool, d.handle, &commandPoolCreateInfo{
		SType:            structureTypeCommandPoolCreateInfo,
		Flags:            commandPoolCreateResetCommandBufferBit,
		QueueFamilyIndex: uint32(id.Family),
	})
	if err != nil {
		return nil, err
	}
	s.fence, err = create(&d.createFence, d.handle, &fenceCreateInfo{SType: structureTypeFenceCreateInfo})
	if err != nil {
		s.Destroy()
		return nil, err
	}
	return s, nil
}

// NewCommands allocates a command buffer.
func (s *Stream) NewCommands() (*Commands, error) {
	c := &Commands{device: s.device}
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

// Add puts commands in the next submission.
func (s *Stream) Add(c *Commands) { s.batch = append(s.batch, c.handle) }

// Submit submits what was added. Finish must follow, unless it fails.
func (s *Stream) Submit() error { return s.submit(0) }

// Finish submits what was added, and waits for that and all before it.
func (s *Stream) Finish() error {
	if err := s.submit(s.fence); err != nil {
		return err
	}
	s.signalled = true
	const all, forever = 1, ^uintptr(0)
	p := &s.device.waitForFences
	err := p.check(p.quick(s.device.handle, 1, uintptr(unsafe.Pointer(&s.fence)), all, forever))
	if err == nil {
		return nil
	}
	if err := s.drain(err); !errors.Is(err, device.ErrOutOfMemory) {
		return err
	}
	return nil // only the wait lacked memory, and the work is done
}

// Accepted counts the submissions that the queue has taken. One that fails for
// lack of memory has no effect.
func (s *Stream) Accepted() int { return s.accepted }

func (s *Stream) submit(fence uintptr) error {
	s.info = submitInfo{
		SType:              structureTypeSubmitInfo,
		CommandBufferCount: uint32(len(s.batch)),
		PCommandBuffers:    unsafe.SliceData(s.batch),
	}
	s.batch = s.batch[:0]
	if p := &s.device.resetFences; s.signalled {
		if err := p.check(p.quick(s.device.handle, 1, uintptr(unsafe.Pointer(&s.fence)))); err != nil {
			return err
		}
		s.signalled = false
	}
	p := &s.device.submit
	s.queue.mu.Lock()
	err := p.check(p.quick(s.queue.handle, 1, uintptr(unsafe.Pointer(&s.info)), fence))
	s.queue.mu.Unlock()
	if err != nil {
		return s.drain(err)
	}
	s.accepted++
	s.running = fence == 0
	return nil
}

// drain waits out earlier submissions after a failure, so that the caller may
// free what they use, and returns that failure. A device whose work cannot be
// seen to end is as good as lost.
func (s *Stream) drain(failure error) error {
	if !s.running && !s.signalled {
		return failure
	}
	s.running = false
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	if err := s.device.queueWaitIdle.try(s.queue.handle); err != nil && !errors.Is(failure, device.ErrLost) {
		return fmt.Errorf("%w: %s, and then %s", device.ErrLost, failure.Error(), err.Error())
	}
	return failure
}

// Destroy frees the stream and its command buffers.
func (s *Stream) Destroy() {
	d := s.device
	d.destroyFence.call(d.handle, s.fence, 0)
	d.destroyCommandPool.call(d.handle, s.pool, 0)
}
