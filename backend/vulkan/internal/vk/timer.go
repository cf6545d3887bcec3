package vk

import "unsafe"

// Timestamps is a pool of readings of the device's clock. The zero value has none.
type Timestamps struct {
	handle uintptr
	ticks  []uint64
}

// ReserveTimestamps sees that a pool, which no pending commands use, has n readings.
func (d *Device) ReserveTimestamps(t *Timestamps, n int) error {
	if n <= cap(t.ticks) {
		t.ticks = t.ticks[:n]
		return nil
	}
	d.FreeTimestamps(t)
	handle, err := create(&d.createQueries, d.handle, &queryPoolCreateInfo{
		SType:      structureTypeQueryPoolCreateInfo,
		QueryType:  queryTypeTimestamp,
		QueryCount: uint32(n),
	})
	if err != nil {
		return err
	}
	*t = Timestamps{handle, make([]uint64, n)}
	return nil
}

// ReadTimestamps returns the readings, every one of which finished commands have
// written. They are good until the next call.
func (d *Device) ReadTimestamps(t *Timestamps) ([]uint64, error) {
	n := uintptr(len(t.ticks))
	return t.ticks, d.getQueries.try(d.handle, t.handle, 0, n, 8*n, uintptr(unsafe.Pointer(&t.ticks[0])), 8, queryResult64Bit|queryResultWaitBit)
}

// FreeTimestamps empties a pool.
func (d *Device) FreeTimestamps(t *Timestamps) {
	d.destroyQueries.call(d.handle, t.handle, 0)
	*t = Timestamps{}
}

// ResetTimestamps records that a pool's readings may be written again.
func (c *Commands) ResetTimestamps(t *Timestamps) {
	c.device.resetQueries.quick(c.handle, t.handle, 0, uintptr(len(t.ticks)))
}

// Timestamp records that reading i is taken when all earlier commands have finished.
func (c *Commands) Timestamp(t *Timestamps, i int) {
	c.device.writeTimestamp.quick(c.handle, pipelineStageBottomOfPipeBit, t.handle, uintptr(i))
}
