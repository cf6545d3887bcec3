package vision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"iter"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/tensor"
)

const (
	// batchSize is how many pictures run together. Fewer run one by one, so there are two plans and no padding.
	batchSize  = 8
	defaultTop = 5
)

// Classifier labels pictures. It is safe for many goroutines, and follows any change to its model.
type Classifier struct {
	// Top is the most labels that a picture gets. If it is not positive, that is 5.
	Top int

	model    *Model
	score    *watch.Func[*tensor.Tensor, *tensor.Tensor]
	decoding *semaphore.Weighted // pixels, so that large files take turns
}

// NewClassifier returns a classifier that runs on an engine.
func NewClassifier(e *engine.Engine, m *Model) *Classifier {
	score := func(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor {
		logits := m.Forward(s, pixels)
		if m.MultiLabel {
			return logits.Sigmoid()
		}
		return logits.Softmax(-1)
	}
	return &Classifier{model: m, score: watch.NewFunc(e, m, score, engine.Name("vision.Classifier")), decoding: semaphore.NewWeighted(maxPixels)}
}

// Plans describes the compiled function's plans: one for a lone picture, and one for a batch.
func (c *Classifier) Plans() []engine.PlanInfo { return c.score.Current().Plans() }

// Classify returns each picture's likeliest labels, the best first.
func (c *Classifier) Classify(ctx context.Context, pictures ...image.Image) ([][]models.Prediction, error) {
	if err := c.model.checkPictures(pictures); err != nil {
		return nil, err
	}
	var all [][]models.Prediction
	for group := range slices.Chunk(pictures, batchSize) {
		inputs := make([][]float32, len(group))
		inParallel(len(group), func(i int) { inputs[i] = c.model.preprocessor.apply(group[i]) })
		predictions, err := c.predict(ctx, inputs)
		if err != nil {
			return nil, err
		}
		all = append(all, predictions...)
	}
	return all, nil
}

// Result is what [Classifier.ClassifyFiles] makes of one file.
type Result struct {
	File        string
	Predictions []models.Prediction // the best first; nil if there is an Err
	Err         error               // why the file is no picture, as from [Open]
}

// ClassifyFiles yields a result for each file, in order, and holds only a few pictures at a time.
// A bad file has its own [Result.Err], and the rest go on. An error beside a result is the
// context's or the engine's, and is the last.
func (c *Classifier) ClassifyFiles(ctx context.Context, paths ...string) iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		for group := range slices.Chunk(paths, batchSize) {
			results, err := c.classifyFiles(ctx, group)
			if err != nil {
				yield(Result{}, err)
				return
			}
			for _, r := range results {
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

func (c *Classifier) classifyFiles(ctx context.Context, paths []string) ([]Result, error) {
	if c.model.preprocessor == nil {
		return nil, errNotLoaded
	}
	results, inputs := make([]Result, len(paths)), make([][]float32, len(paths))
	inParallel(len(paths), func(i int) {
		results[i].File = paths[i]
		inputs[i], results[i].Err = c.load(ctx, paths[i])
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	predictions, err := c.predict(ctx, slices.DeleteFunc(inputs, func(input []float32) bool { return input == nil }))
	if err != nil {
		return nil, err
	}
	for i := range results {
		if results[i].Err == nil {
			results[i].Predictions, predictions = predictions[0], predictions[1:]
		}
	}
	return results, nil
}

// load returns the model's input for a file.
func (c *Classifier) load(ctx context.Context, path string) ([]float32, error) {
	e, err := readFile(path)
	if err != nil {
		return nil, err
	}
	pixels := int64(e.size.X * e.size.Y)
	if err := c.decoding.Acquire(ctx, pixels); err != nil {
		return nil, err
	}
	defer c.decoding.Release(pixels)
	picture, err := e.decode()
	if err != nil {
		return nil, err
	}
	return c.model.preprocessor.apply(picture), nil
}

func inParallel(count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range count {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}

// predict runs up to batchSize inputs.
func (c *Classifier) predict(ctx context.Context, inputs [][]float32) (all [][]models.Prediction, _ error) {
	rows := 1
	if len(inputs) == batchSize {
		rows = batchSize
	}
	for batch := range slices.Chunk(inputs, rows) {
		result, err := c.score.Current().Call(ctx, c.model.preprocessor.stack(batch))
		if err != nil {
			return nil, err
		}
		scores, err := tensor.Values[float32](result)
		result.Release()
		switch labels := len(c.model.Labels); {
		case err != nil:
			return nil, err
		case len(scores) != rows*labels:
			return nil, fmt.Errorf("the model's Head has %d outputs, and it has %d Labels", len(scores)/rows, labels)
		case math.IsNaN(float64(slices.Max(scores))):
			return nil, errors.New("the model's scores are not numbers; its weights are damaged, or its training diverged")
		}
		for row := range slices.Chunk(scores, len(c.model.Labels)) {
			all = append(all, c.best(row))
		}
	}
	return all, nil
}

func (c *Classifier) best(scores []float32) []models.Prediction {
	ranked := make([]models.Prediction, len(scores))
	for i, score := range scores {
		ranked[i] = models.Prediction{Label: c.model.Labels[i], Score: score}
	}
	slices.SortStableFunc(ranked, func(a, b models.Prediction) int { return cmp.Compare(b.Score, a.Score) })
	return slices.Clone(ranked[:min(cmp.Or(max(c.Top, 0), defaultTop), len(ranked))])
}
