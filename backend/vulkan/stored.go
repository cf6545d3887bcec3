package vulkan

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/diskcache"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

// stored is what the disk cache has of a kernel.
//
// Each kernel has a driver's pipeline cache to itself. One for the whole device
// would only ever grow, and processes would overwrite each other's additions.
type stored struct {
	code   []uint32
	driver []byte // may be empty
}

// encode puts the driver's data first, where it is aligned when read back.
func (s stored) encode() []byte {
	data := wordBytes(append([]byte(nil), s.driver...), s.code)
	return binary.NativeEndian.AppendUint32(data, uint32(len(s.code)))
}

func decodeStored(data []byte) (stored, bool) {
	end := len(data) - 4
	if end < 0 {
		return stored{}, false
	}
	words := int64(binary.NativeEndian.Uint32(data[end:]))
	if words == 0 || 4*words > int64(end) {
		return stored{}, false
	}
	start := end - 4*int(words)
	s := stored{code: make([]uint32, words), driver: data[:start]}
	_, err := binary.Decode(data[start:end], binary.NativeEndian, s.code)
	return s, err == nil
}

// kernelStore is what one device finds of earlier processes: the entries that
// came with an exported file, and then the disk cache.
type kernelStore struct {
	disk     *diskcache.Cache // nil if there is none
	device   string           // all that an entry depends on, but for its name and the engine's build
	observer *event.Observer

	hits, misses atomic.Int64

	mu    sync.Mutex
	seeds map[string][]byte
}

// entry names something in a store.
type entry struct {
	kind  diskcache.Kind
	key   string // all that it depends on, beyond the device and the build
	label string // for people
}

func kernelEntry(key string) entry { return entry{diskcache.Kernel, key, labelOf(key)} }

// labelOf names a dispatch by the words that start its key, and a hash of it all.
func labelOf(key string) string {
	words, _, _ := strings.Cut(key, "\x00")
	return fmt.Sprintf("%.32s %08x", strings.ToValidUTF8(words, ""), crc32.ChecksumIEEE([]byte(key)))
}

// newKernelStore returns a store that has a disk cache unless dir is empty.
func newKernelStore(dir string, p *vk.Physical, traits shader.Traits) *kernelStore {
	s := &kernelStore{
		device: fmt.Sprintf("%q %q %x %x %x %x %+v", p.Name, p.Driver, p.VendorID, p.DeviceID, p.DriverVersion, p.CacheUUID, traits),
		seeds:  map[string][]byte{},
	}
	if dir != "" {
		go diskcache.Build() //nolint:errcheck // only to have it ready for diskKey
		s.disk = diskcache.New(dir)
	}
	return s
}

func (s *kernelStore) diskKey(e entry) (diskcache.Key, bool) {
	if s.disk == nil {
		return diskcache.Key{}, false
	}
	build, err := diskcache.Build()
	return diskcache.KeyOf(e.kind, build, s.device, e.key), err == nil
}

// seedKey is an entry's name in an exported file, which outlives the build.
func (s *kernelStore) seedKey(e entry) string {
	const layout = "1" // of the encodings of stored and tuning
	return diskcache.KeyOf(e.kind, layout, s.device, e.key).String()
}

func (s *kernelStore) get(e entry) ([]byte, bool) {
	var data []byte
	s.mu.Lock()
	if len(s.seeds) > 0 {
		data = s.seeds[s.seedKey(e)]
	}
	s.mu.Unlock()
	if data != nil {
		return data, true
	}
	key, ok := s.diskKey(e)
	if !ok {
		return nil, false
	}
	start, outcome := s.observer.Now(), "miss"
	if data, ok = s.disk.Get(key); ok {
		outcome = "hit"
	}
	s.observer.Since(start, event.CacheLoad, e.label, string(e.kind)+" "+outcome)
	return data, ok
}

// miss counts an entry that had to be made, if there is a cache that lacked it.
func (s *kernelStore) miss() {
	if s.disk != nil {
		s.misses.Add(1)
	}
}

func (s *kernelStore) put(e entry, data []byte) {
	key, ok := s.diskKey(e)
	if !ok {
		return
	}
	start := s.observer.Now()
	s.disk.Put(key, data, func(err error) {
		outcome := fmt.Sprintf("%s of %d bytes", e.kind, len(data))
		if err != nil {
			outcome += " not saved: " + err.Error()
		}
		s.observer.Since(start, event.CacheSave, e.label, outcome)
	})
}

func (s *kernelStore) load(key string) (stored, bool) {
	data, _ := s.get(kernelEntry(key))
	return decodeStored(data)
}

func (s *kernelStore) save(key string, kernel stored) { s.put(kernelEntry(key), kernel.encode()) }

// wait returns when all that was put is on the disk.
func (s *kernelStore) wait() {
	if s.disk != nil {
		s.disk.Wait()
	}
}
