package vulkan

import (
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/shader"
)

// maxIdlePipelines bounds the pipelines that no program uses. Eager mode keeps
// no programs, so this must hold all the generic kernels of a large model.
const maxIdlePipelines = 512

// pipeline is an entry of the cache.
type pipeline struct {
	key   string
	users int
	idle  *list.Element // while it has no users

	ready    chan struct{} // closed once the rest is set
	compiled *vk.Pipeline
	err      error
}

// pipelineCache compiles each kernel once, however many programs ask at a time.
type pipelineCache struct {
	device    *vk.Device
	store     *kernelStore // nil if there is no disk cache
	onCode    func([]uint32)
	dumpDir   string
	maxIdle   int
	subgroups [2]int // the least and the greatest size that a pipeline may ask for

	shaders, generated, hits, misses atomic.Int64

	mu      sync.Mutex
	byKey   map[string]*pipeline
	idle    list.List // of *pipeline, longest idle first
	layouts map[vk.Shape]*vk.Layout
}

func (c *pipelineCache) init(d *vk.Device, store *kernelStore, onCode func([]uint32)) {
	c.device, c.store, c.onCode = d, store, onCode
	c.dumpDir, c.maxIdle = os.Getenv("REPRISE_SPIRV_DIR"), maxIdlePipelines
	c.byKey, c.layouts = map[string]*pipeline{}, map[vk.Shape]*vk.Layout{}
}

// acquire returns a pipeline for each dispatch. The caller releases them.
func (c *pipelineCache) acquire(dispatches []*shader.Dispatch) ([]*pipeline, error) {
	pipelines := make([]*pipeline, len(dispatches))
	var missing []int
	c.mu.Lock()
	for i, dispatch := range dispatches {
		p := c.byKey[dispatch.Key]
		if p == nil {
			p = &pipeline{key: dispatch.Key, ready: make(chan struct{})}
			c.byKey[p.key] = p
			missing = append(missing, i)
		}
		if p.idle != nil {
			c.idle.Remove(p.idle)
			p.idle = nil
		}
		p.users++
		pipelines[i] = p
	}
	c.mu.Unlock()

	if len(missing) > 0 {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for _, i := range missing {
			group.Go(func() error {
				p := pipelines[i]
				defer close(p.ready)
				p.compiled, p.err = c.compile(dispatches[i])
				return nil
			})
		}
	}
	var err error
	for _, p := range pipelines {
		<-p.ready
		if err == nil {
			err = p.err
		}
	}
	if err != nil {
		c.release(pipelines)
		return nil, fmt.Errorf("compiling a kernel: %w", err)
	}
	return pipelines, nil
}

func (c *pipelineCache) compile(dispatch *shader.Dispatch) (*vk.Pipeline, error) {
	if s := dispatch.Subgroup; s != 0 && (s < c.subgroups[0] || s > c.subgroups[1] || s&(s-1) != 0) {
		return nil, fmt.Errorf("it needs subgroups of %d, and the device has from %d to %d", s, c.subgroups[0], c.subgroups[1])
	}
	layout, err := c.layout(vk.Shape{Storage: len(dispatch.Bindings), Uniform: min(len(dispatch.Params), 1)})
	if err != nil {
		return nil, err
	}
	if c.store != nil {
		if kernel, ok := c.store.load(dispatch.Key); ok {
			// If the driver will not take it, it is made afresh and replaced.
			if compiled, err := c.create(&kernel, dispatch.Subgroup, layout); err == nil {
				c.hits.Add(1)
				return compiled, nil
			}
		}
		c.misses.Add(1)
	}
	kernel := stored{code: dispatch.Code()}
	c.generated.Add(1)
	compiled, err := c.create(&kernel, dispatch.Subgroup, layout)
	if err == nil && c.store != nil {
		c.store.save(dispatch.Key, kernel)
	}
	return compiled, err
}

// create has the driver compile a kernel. If there is a store, and the kernel
// has no data from the driver yet, it gains that.
func (c *pipelineCache) create(kernel *stored, subgroup int, layout *vk.Layout) (*vk.Pipeline, error) {
	if c.onCode != nil {
		c.onCode(kernel.code)
	}
	if c.dumpDir != "" {
		if err := dump(c.dumpDir, kernel.code); err != nil {
			return nil, fmt.Errorf("REPRISE_SPIRV_DIR: %w", err)
		}
	}
	var cache vk.PipelineCache
	if c.store != nil {
		cache, _ = c.device.NewPipelineCache(kernel.driver) // a pipeline can do without
		defer c.device.DestroyPipelineCache(cache)
	}
	compiled, err := c.device.NewPipeline(kernel.code, subgroup, layout, cache)
	if err != nil {
		return nil, err
	}
	if len(kernel.driver) == 0 {
		kernel.driver = c.device.PipelineCacheData(cache)
	}
	c.shaders.Add(1)
	return compiled, nil
}

func (c *pipelineCache) layout(shape vk.Shape) (*vk.Layout, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.layouts[shape] == nil {
		layout, err := c.device.NewLayout(shape)
		if err != nil {
			return nil, err
		}
		c.layouts[shape] = layout
	}
	return c.layouts[shape], nil
}

// release undoes acquire. A failure is forgotten with its last user, so that a
// later program tries again.
func (c *pipelineCache) release(pipelines []*pipeline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range pipelines {
		p.users--
		switch {
		case p.users > 0 || c.byKey == nil:
		case p.err != nil:
			delete(c.byKey, p.key)
		default:
			p.idle = c.idle.PushBack(p)
		}
	}
	for c.idle.Len() > c.maxIdle {
		p := c.idle.Remove(c.idle.Front()).(*pipeline)
		delete(c.byKey, p.key)
		c.device.DestroyPipeline(p.compiled)
	}
}

// count fills in the statistics that are about kernels.
func (c *pipelineCache) count(s *device.Stats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.Shaders, s.Pipelines = c.shaders.Load(), int64(len(c.byKey))
	s.ShadersGenerated, s.CacheHits, s.CacheMisses = c.generated.Load(), c.hits.Load(), c.misses.Load()
}

func (c *pipelineCache) close() {
	if c.store != nil {
		c.store.disk.Wait()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.byKey {
		c.device.DestroyPipeline(p.compiled)
	}
	for _, layout := range c.layouts {
		c.device.DestroyLayout(layout)
	}
	c.byKey, c.layouts = nil, nil
	c.idle.Init()
}

// dump writes a module into a folder that other processes may be filling too.
func dump(dir string, code []uint32) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	data := wordBytes(nil, code)
	file, err := os.CreateTemp(dir, "*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return os.Rename(file.Name(), filepath.Join(dir, fmt.Sprintf("%x.spv", sum[:16])))
}

// wordBytes appends words to data.
func wordBytes(data []byte, words []uint32) []byte {
	for _, word := range words {
		data = binary.NativeEndian.AppendUint32(data, word)
	}
	return data
}
