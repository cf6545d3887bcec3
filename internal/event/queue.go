package event

import "sync"

// Queue holds events until they can be delivered. Most arise while the device
// or a cache is locked, and a user's observer must run with nothing locked.
type Queue struct {
	Deliver func(Event)

	mu      sync.Mutex
	waiting []Event
}

// Add queues an event.
func (q *Queue) Add(e Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, e)
}

// Flush delivers what is waiting. The caller holds no lock. The queue may be nil.
func (q *Queue) Flush() {
	if q == nil {
		return
	}
	q.mu.Lock()
	batch := q.waiting
	q.waiting = nil
	q.mu.Unlock()
	for _, e := range batch {
		q.Deliver(e)
	}
}
