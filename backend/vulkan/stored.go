package vulkan

import (
	"encoding/binary"
	"fmt"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/diskcache"
	"github.com/reprise/reprise/internal/shader"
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

// kernelStore is the disk cache, as one device sees it.
type kernelStore struct {
	disk   *diskcache.Cache
	device string // all that a kernel depends on, but for its key and the engine's build
}

// newKernelStore returns nil if there is to be no cache.
func newKernelStore(dir string, p *vk.Physical, traits shader.Traits) *kernelStore {
	if dir == "" {
		return nil
	}
	go diskcache.Build() //nolint:errcheck // only to have it ready for key
	return &kernelStore{
		disk:   diskcache.New(dir),
		device: fmt.Sprintf("%q %q %x %x %x %x %+v", p.Name, p.Driver, p.VendorID, p.DeviceID, p.DriverVersion, p.CacheUUID, traits),
	}
}

func (s *kernelStore) key(dispatch string) (diskcache.Key, bool) {
	build, err := diskcache.Build()
	return diskcache.KeyOf(build, s.device, dispatch), err == nil
}

func (s *kernelStore) load(dispatch string) (stored, bool) {
	if key, ok := s.key(dispatch); ok {
		if data, ok := s.disk.Get(key); ok {
			return decodeStored(data)
		}
	}
	return stored{}, false
}

func (s *kernelStore) save(dispatch string, kernel stored) {
	if key, ok := s.key(dispatch); ok {
		s.disk.Put(key, kernel.encode())
	}
}
