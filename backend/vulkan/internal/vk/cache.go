package vk

import "unsafe"

// PipelineCache holds what the driver has compiled. The zero value is no cache.
type PipelineCache struct{ handle uintptr }

// NewPipelineCache makes a cache from data, which is empty or else exactly what
// PipelineCacheData returned: drivers do not check it for damage.
func (d *Device) NewPipelineCache(data []byte) (PipelineCache, error) {
	info := pipelineCacheCreateInfo{SType: structureTypePipelineCacheCreateInfo}
	if len(data) > 0 {
		info.InitialDataSize, info.PInitialData = uintptr(len(data)), &data[0]
	}
	handle, err := create(&d.createCache, d.handle, &info)
	return PipelineCache{handle}, err
}

// PipelineCacheData returns a cache's content, or nil if the driver gives none.
func (d *Device) PipelineCacheData(c PipelineCache) []byte {
	var size uintptr
	if c.handle == 0 || d.getCacheData.try(d.handle, c.handle, uintptr(unsafe.Pointer(&size)), 0) != nil || size == 0 {
		return nil
	}
	data := make([]byte, size)
	if d.getCacheData.try(d.handle, c.handle, uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&data[0]))) != nil {
		return nil
	}
	return data[:size]
}

// DestroyPipelineCache frees a cache. Pipelines that were made with it live on.
func (d *Device) DestroyPipelineCache(c PipelineCache) { d.destroyCache.call(d.handle, c.handle, 0) }
