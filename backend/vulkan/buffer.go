package vulkan

import (
	"errors"
	"fmt"
	"sync"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
)

// maxStaged is the most bytes that Write and Read stage at a time.
const maxStaged = 16 << 20

// maxCopied is the most bytes that one submission copies, for the watchdog's sake.
const maxCopied = 64 << 20

// buffer is a span that belongs to the engine.
type buffer struct {
	gpu   *gpu
	tally *tally // in which its transfers count
	span
}

func (d *gpu) Alloc(bytes int) (backend.Buffer, error) {
	s, err := d.local.alloc(max(bytes, 1), true)
	if err != nil {
		return nil, d.report(err)
	}
	d.live.add(s.bytes)
	return &buffer{d, &d.tally, s}, nil
}

// own returns the first bytes of a buffer, if the device has them.
func (d *gpu) own(from backend.Buffer, bytes int) (span, error) {
	b, ok := from.(*buffer)
	switch {
	case !ok || b.gpu != d:
		return span{}, errors.New("the buffer belongs to another device")
	case b.block == nil:
		return span{}, errors.New("the buffer was freed")
	case b.bytes < bytes:
		return span{}, fmt.Errorf("the buffer has %d bytes, and %d are needed", b.bytes, bytes)
	}
	return b.slice(0, bytes), nil
}

func (b *buffer) Free() {
	b.gpu.local.free(b.span)
	b.gpu.live.add(-b.bytes)
	b.span = span{}
}

func (b *buffer) Write(data []byte) error { return b.write(data, 0) }

func (b *buffer) WriteAt(data []byte, offset int64) (int, error) {
	if err := b.write(data, int(offset)); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (b *buffer) write(data []byte, offset int) error {
	d := b.gpu
	s, err := d.own(b, offset+len(data))
	if err != nil || len(data) == 0 {
		return d.report(err)
	}
	s = s.slice(offset, len(data))
	b.tally.uploaded.Add(int64(len(data)))
	if s.mapped {
		return d.report(s.store(data))
	}
	return d.report(d.inPieces(len(data), func(stage span, at int) error {
		if err := stage.store(data[at:][:stage.bytes]); err != nil {
			return err
		}
		return b.copy(s.slice(at, stage.bytes), stage)
	}))
}

func (b *buffer) Read(data []byte) error {
	d := b.gpu
	s, err := d.own(b, len(data))
	if err != nil || len(data) == 0 {
		return d.report(err)
	}
	b.tally.downloaded.Add(int64(len(data)))
	if s.readable {
		return d.report(s.load(data))
	}
	return d.report(d.inPieces(len(data), func(stage span, at int) error {
		if err := b.copy(stage, s.slice(at, stage.bytes)); err != nil {
			return err
		}
		return stage.load(data[at:])
	}))
}

func (b *buffer) CopyFrom(from backend.Buffer) error {
	d := b.gpu
	if _, err := d.own(b, 0); err != nil {
		return d.report(err)
	}
	src, err := d.own(from, b.bytes)
	if err != nil || src == b.span {
		return d.report(err)
	}
	if !src.readable || !b.mapped {
		return d.report(b.copy(b.span, src))
	}
	data, err := src.contents()
	if err == nil {
		err = b.store(data)
	}
	return d.report(err)
}

// inPieces calls move with staging memory for each piece of a transfer, and the
// piece's offset.
func (d *gpu) inPieces(bytes int, move func(stage span, at int) error) error {
	stage, err := d.host.alloc(min(bytes, maxStaged), true)
	if err != nil {
		return err
	}
	defer d.host.free(stage)
	for at := 0; at < bytes && err == nil; at += stage.bytes {
		err = move(stage.slice(0, min(stage.bytes, bytes-at)), at)
	}
	return err
}

// copier makes the copies that are no part of a run.
type copier struct {
	mu       sync.Mutex
	stream   *vk.Stream
	commands *vk.Commands
}

// copy copies src to dst, and waits. Every submission is waited for before its
// memory is used again, so the two queues need no semaphore between them: a fence
// makes one queue's writes available, and the next submission to either makes
// them visible. Buffers are shared between families, so none changes its owner.
func (b *buffer) copy(dst, src span) error {
	c := &b.gpu.copier
	c.mu.Lock()
	defer c.mu.Unlock()
	return copyAndWait(c.stream, c.commands, dst, src, b.tally)
}

// copyAndWait copies src to dst on a stream that has nothing pending.
func copyAndWait(stream *vk.Stream, commands *vk.Commands, dst, src span, t *tally) error {
	for at := 0; at < src.bytes; at += maxCopied {
		if err := commands.Begin(true); err != nil {
			return err
		}
		bytes := min(maxCopied, src.bytes-at)
		commands.Copy(dst.slice(at, bytes).vk(), src.slice(at, bytes).vk())
		if err := commands.End(); err != nil {
			return err
		}
		stream.Add(commands)
		t.submissions.Add(1)
		if err := stream.Finish(); err != nil {
			return err
		}
	}
	return nil
}
