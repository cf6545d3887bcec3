package finetune

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// shortestBatch is the least length that a batch is padded to. Shorter ones would
// each need a plan, and save no time.
const shortestBatch = 32

// language is the task of predicting each next token.
type language struct {
	lm       *models.LM
	examples iter.Seq2[Example, error]
}

func (l language) model() model { return l.lm }
func (l language) blocks() int  { return l.lm.Decoder.Sizes().Layers }

// read gives a chat template the day on which the run began.
func (l language) read(ctx context.Context, r *Run) error {
	date, err := time.Parse(time.DateOnly, r.progress.Date)
	if err != nil {
		return r.damaged(err)
	}
	e := newEncoder(l.lm, r.settings.Length, date)
	if err := e.encode(ctx, l.examples); err != nil {
		return err
	}
	r.data, r.cut, r.dropped = newDataset(e.rows, r.settings), e.cut, e.dropped
	r.progress.Identity.Data = hexSum(e.hash)
	return nil
}

func (language) pad(packed []packedRow, s Settings) (b batch, targets int) {
	rows, length := make([]row, len(packed)), shortestBatch
	for i, p := range packed {
		rows[i] = p.unpack()
		length = max(length, len(rows[i].ids)-1)
	}
	length = min(engine.Bucket(length), s.Length)

	ids := make([]int32, s.Batch*length)
	labels := slices.Repeat([]int32{noLabel}, len(ids))
	for i, r := range rows {
		for j, id := range r.ids[:len(r.ids)-1] {
			ids[i*length+j] = id
			if r.counts(j + 1) {
				labels[i*length+j] = r.ids[j+1]
				targets++
			}
		}
	}
	return batch{IDs: tensor.From(ids, -1, length), Labels: tensor.From(labels, -1, length)}, targets
}

func (l language) score(s *tensor.Scope, b batch) score {
	hidden := l.lm.Hidden(s, b.IDs, models.CheckpointedFirst(b.Checkpoints))
	return score{Loss: nn.ChunkedCrossEntropy(s, l.lm.Output, hidden, b.Labels, nn.IgnoreLabel(noLabel))}
}

func (language) export(r *Run, _ bool) error { return r.state.Adapter.Save(r.dir) }

func (language) checkFolder(dir string) error {
	return checkAbsent(dir, "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin", "config.json")
}
