package vk

import (
	"encoding/binary"
	"fmt"

	"github.com/reprise/reprise/backend"
)

// ReceiptSlots is the most command buffers that a stream may have pending.
const ReceiptSlots = 4

// receiptStride keeps what the host writes and what the device writes in
// different cache lines.
const receiptStride = 256

// errDropped is a loss of the device, since whatever was queued behind the
// dropped commands has run on their missing results.
var errDropped = fmt.Errorf("%w: the driver dropped a submission and reported it finished, as it may after a timeout", backend.ErrLost)

// receipts prove that command buffers ran to their ends. A fence does not: i915
// signals that of a submission which it has cancelled.
//
// Each slot has two words. The host writes a submission's serial number to the
// first, and the last command copies it to the second. So commands that were
// recorded once give a new receipt each time.
type receipts struct{ buffer *Buffer }

func (d *Device) newReceipts(memoryType int) (receipts, error) {
	b, err := d.NewBuffer(2*ReceiptSlots*receiptStride, memoryType)
	if err != nil {
		return receipts{}, err
	}
	if err := b.Map(); err != nil {
		b.Destroy()
		return receipts{}, err
	}
	clear(b.Mapped)
	return receipts{b}, nil
}

func (r receipts) words(slot int) (serial, receipt Range) {
	return Range{r.buffer, 2 * slot * receiptStride, 4}, Range{r.buffer, (2*slot + 1) * receiptStride, 4}
}

func (r receipts) expect(slot int, number uint32) {
	serial, _ := r.words(slot)
	binary.NativeEndian.PutUint32(r.buffer.Mapped[serial.Offset:], number)
}

func (r receipts) read(slot int) uint32 {
	_, receipt := r.words(slot)
	return binary.NativeEndian.Uint32(r.buffer.Mapped[receipt.Offset:])
}

// record ends a command buffer. Its barriers also show all that came before to
// later copies and to the host, which a fence alone would not.
func (r receipts) record(c *Commands) {
	c.Barrier(Barrier{
		SrcStages: pipelineStageAllCommandsBit, SrcAccess: accessMemoryWriteBit,
		DstStages: PipelineStageTransferBit | PipelineStageHostBit,
		DstAccess: AccessTransferReadBit | AccessTransferWriteBit | AccessHostReadBit | AccessHostWriteBit,
	})
	serial, receipt := r.words(c.slot)
	c.Copy(receipt, serial)
	c.Barrier(Barrier{
		SrcStages: PipelineStageTransferBit, SrcAccess: AccessTransferWriteBit,
		DstStages: PipelineStageHostBit, DstAccess: AccessHostReadBit,
	})
}
