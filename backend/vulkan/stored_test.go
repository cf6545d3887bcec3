package vulkan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/vkshaders/shader"
)

func TestAStoredKernelServesOnlyItsOwnDeviceAndDriver(t *testing.T) {
	dir := t.TempDir()
	kernel := stored{code: []uint32{0x07230203, 1, 2}, driver: []byte("compiled!")}
	store := newKernelStore(dir, &vk.Physical{}, shader.Traits{})
	store.save("key", kernel)
	store.disk.Wait()

	got, ok := newKernelStore(dir, &vk.Physical{}, shader.Traits{}).load("key")
	require.True(t, ok)
	assert.Equal(t, kernel, got)

	_, ok = store.load("another key")
	assert.False(t, ok)
	_, ok = newKernelStore(dir, &vk.Physical{}, shader.Traits{MaxGroups: [3]int{2: 1}}).load("key")
	assert.False(t, ok)
	for _, other := range []vk.Physical{
		{Name: "x"}, {Driver: "x"}, {VendorID: 1}, {DeviceID: 1}, {DriverVersion: 1}, {CacheUUID: [16]byte{15: 1}},
	} {
		_, ok := newKernelStore(dir, &other, shader.Traits{}).load("key")
		assert.False(t, ok, "%+v", other)
	}
}

func TestAnEntryOfAnotherFormIsRefused(t *testing.T) {
	for _, data := range [][]byte{nil, {1, 2, 3}, {0, 0, 0, 0}, {0, 0, 0, 0, 255, 255, 255, 255}} {
		_, ok := decodeStored(data)
		assert.False(t, ok, data)
	}
}
