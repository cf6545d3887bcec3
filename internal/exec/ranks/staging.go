package ranks

import (
	"math/bits"
	"sync"

	"github.com/reprise/reprise/backend/hostmem"
)

// staging is the host memory in which collectives work. Each step of training wants
// the same sizes, so blocks are reused, and the collector takes those that are not.
type staging struct {
	pools sync.Map // by capacity, a *sync.Pool of *[]byte
}

// capacityFor rounds a size up by at most a sixteenth, which keeps the pools few.
func capacityFor(bytes int) int {
	step := 1 << max(bits.Len(uint(bytes))-5, 3)
	return (bytes + step - 1) / step * step
}

func (s *staging) take(bytes int) ([]byte, error) {
	capacity := capacityFor(bytes)
	if pool, ok := s.pools.Load(capacity); ok {
		if block, ok := pool.(*sync.Pool).Get().(*[]byte); ok {
			return (*block)[:bytes], nil
		}
	}
	block, err := hostmem.Bytes(capacity)
	if err != nil {
		return nil, err
	}
	return block[:bytes:capacity], nil
}

func (s *staging) give(block []byte) {
	if block != nil {
		pool, _ := s.pools.LoadOrStore(cap(block), new(sync.Pool))
		pool.(*sync.Pool).Put(&block)
	}
}
