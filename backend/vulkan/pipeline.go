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

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

// maxIdlePipelines bounds the pipelines that no program uses. Eager mode keeps
// no programs, so this must hold all the generic kernels of a large model.
const maxIdlePipelines = 512

// errRefused is a driver's failure to compile a valid shader, for which another
// shader may stand in. It may come with ErrOutOfMemory, since that is how Mesa on
// Intel reports one. Memory may really be short, so such a refusal is not remembered.
var errRefused = errors.New("the driver refused it")

// pipeline is an entry of the cache.
type pipeline struct {
	dispatch shader.Dispatch // the first that asked for it
	users    int
	idle     *list.Element // while it has no users
	kept     bool          // a plan has used it, and not only the tuner
	pace     pace

	ready    chan struct{} // closed once the rest is set
	compiled *vk.Pipeline
	err      error
	unsaved  *stored // what the disk cache has yet to get
}

// pipelineCache compiles each kernel once, however many programs ask at a time.
type pipelineCache struct {
	device   *vk.Device
	features vk.Features
	store    *kernelStore
	config   *Config
	dumpDir  string
	maxIdle  int

	shaders, generated atomic.Int64

	mu      sync.Mutex
	byKey   map[string]*pipeline
	idle    list.List        // of *pipeline, longest idle first
	refused map[string]error // by key; nil if the driver blamed memory, and so may be asked again
	layouts map[vk.Shape]*vk.Layout
}

func (c *pipelineCache) init(d *vk.Device, features vk.Features, store *kernelStore, config *Config) {
	c.device, c.features, c.store, c.config = d, features, store, config
	c.dumpDir, c.maxIdle = os.Getenv("REPRISE_SPIRV_DIR"), maxIdlePipelines
	c.byKey, c.refused, c.layouts = map[string]*pipeline{}, map[string]error{}, map[vk.Shape]*vk.Layout{}
}

// acquire returns a pipeline for each dispatch. The caller releases them.
func (c *pipelineCache) acquire(dispatches []*shader.Dispatch) ([]*pipeline, error) {
	pipelines := make([]*pipeline, len(dispatches))
	var missing []int
	c.mu.Lock()
	for i, dispatch := range dispatches {
		p := c.byKey[dispatch.Key]
		if p == nil {
			p = &pipeline{dispatch: *dispatch, ready: make(chan struct{}), err: c.refused[dispatch.Key]}
			c.byKey[dispatch.Key] = p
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
				if p.err == nil {
					if p.compiled, p.err = c.compile(p); errors.Is(p.err, errRefused) {
						c.refuse(p)
					}
				}
				return nil
			})
		}
	}
	var err error
	for _, p := range pipelines {
		<-p.ready
		// Another failure outweighs a refusal, which the caller would work around.
		if p.err != nil && (err == nil || errors.Is(err, errRefused)) {
			err = p.err
		}
	}
	if err != nil {
		c.release(pipelines)
		return nil, fmt.Errorf("compiling a kernel: %w", err)
	}
	return pipelines, nil
}

// refuse remembers and reports that the driver refused a pipeline.
func (c *pipelineCache) refuse(p *pipeline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.refused[p.dispatch.Key]; !known {
		c.config.Observer.Mark(event.Tune, labelOf(p.dispatch.Key), "rejected: "+p.err.Error())
	}
	c.refused[p.dispatch.Key] = p.err
	if errors.Is(p.err, backend.ErrOutOfMemory) {
		c.refused[p.dispatch.Key] = nil
	}
}

// compile makes a pipeline from stored SPIR-V if it can. Otherwise it generates
// the code, and sets p.unsaved for the disk cache.
func (c *pipelineCache) compile(p *pipeline) (compiled *vk.Pipeline, err error) {
	if kernel, ok := c.store.load(p.dispatch.Key); ok {
		// If the driver will not take it, it is made afresh and replaced.
		if compiled, err := c.create(&p.dispatch, &kernel, false); err == nil {
			c.shaders.Add(1)
			c.store.hits.Add(1)
			return compiled, nil
		}
	}
	c.store.miss()
	start := c.config.Observer.Now()
	kernel := stored{code: p.dispatch.Code()}
	c.generated.Add(1)
	c.config.Observer.Since(start, event.Shader, labelOf(p.dispatch.Key), fmt.Sprintf("%d bytes of SPIR-V", 4*len(kernel.code)))
	if compiled, err = c.create(&p.dispatch, &kernel, c.store.disk != nil); err != nil {
		return nil, err
	}
	c.shaders.Add(1)
	if c.store.disk != nil {
		p.unsaved = &kernel
	}
	return compiled, nil
}

// create has the driver compile a kernel. If keep is set, the driver's pipeline
// cache is then copied to kernel.driver.
func (c *pipelineCache) create(dispatch *shader.Dispatch, kernel *stored, keep bool) (*vk.Pipeline, error) {
	layout, err := c.layout(vk.Shape{Storage: len(dispatch.Bindings), Uniform: min(len(dispatch.Params), 1), Pushed: dispatch.Cut.Groups > 0})
	if err != nil {
		return nil, err
	}
	if c.dumpDir != "" {
		if err := dump(c.dumpDir, kernel.code); err != nil {
			return nil, fmt.Errorf("REPRISE_SPIRV_DIR: %w", err)
		}
	}
	// Drivers need not check the size that they are asked for.
	if s, f := dispatch.Subgroup, &c.features; s != 0 && (s < f.MinSubgroup || s > f.MaxSubgroup || s&(s-1) != 0) {
		return nil, fmt.Errorf("it needs subgroups of %d, and the device has from %d to %d", s, f.MinSubgroup, f.MaxSubgroup)
	}
	code, start := c.config.Layer.Module(dispatch.Key, kernel.code), c.config.Observer.Now()
	var cache vk.PipelineCache
	if keep || len(kernel.driver) > 0 {
		cache, _ = c.device.NewPipelineCache(kernel.driver) // a pipeline can do without
		defer c.device.DestroyPipelineCache(cache)
	}
	compiled, err := c.device.NewPipeline(code, dispatch.Subgroup, layout, cache)
	switch {
	case errors.Is(err, backend.ErrLost):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errRefused, err)
	case keep:
		kernel.driver = c.device.PipelineCacheData(cache)
	}
	c.config.Observer.Since(start, event.Pipeline, labelOf(dispatch.Key), "")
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

// release undoes acquire. A failure other than a refusal is forgotten with its last
// user, so that a later program tries again.
func (c *pipelineCache) release(pipelines []*pipeline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range pipelines {
		p.users--
		switch {
		case p.users > 0 || c.byKey == nil:
		case p.err != nil:
			delete(c.byKey, p.dispatch.Key)
		default:
			p.idle = c.idle.PushBack(p)
		}
	}
	for c.idle.Len() > c.maxIdle {
		c.evict(c.idle.Front().Value.(*pipeline))
	}
}

// evict destroys an idle pipeline. The lock is held.
func (c *pipelineCache) evict(p *pipeline) {
	c.idle.Remove(p.idle)
	p.idle = nil
	delete(c.byKey, p.dispatch.Key)
	c.device.DestroyPipeline(p.compiled)
}

// keep puts the pipelines of a plan in the disk cache, if they are not from there.
func (c *pipelineCache) keep(pipelines []*pipeline) {
	for _, p := range pipelines {
		c.mu.Lock()
		kernel := p.unsaved
		p.kept, p.unsaved = true, nil
		c.mu.Unlock()
		if kernel != nil {
			c.store.save(p.dispatch.Key, *kernel)
		}
	}
}

// discard destroys the given pipelines, if they are idle and no plan has used them.
func (c *pipelineCache) discard(pipelines []*pipeline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range pipelines {
		if p.idle != nil && !p.kept {
			c.evict(p)
		}
	}
}

// count fills in the statistics that are about kernels.
func (c *pipelineCache) count(s *backend.Stats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.Shaders, s.Pipelines = c.shaders.Load(), int64(len(c.byKey))
	s.ShadersGenerated, s.CacheHits, s.CacheMisses = c.generated.Load(), c.store.hits.Load(), c.store.misses.Load()
	s.Rejected += int64(len(c.refused))
}

func (c *pipelineCache) close() {
	c.store.wait()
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
	sum := sha256.Sum256(data)
	return atomicfile.WriteFile(filepath.Join(dir, fmt.Sprintf("%x.spv", sum[:16])), data)
}

// wordBytes appends words to data.
func wordBytes(data []byte, words []uint32) []byte {
	for _, word := range words {
		data = binary.NativeEndian.AppendUint32(data, word)
	}
	return data
}
