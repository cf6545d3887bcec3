package models

import (
	"math"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/paging"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/tensor"
)

// maxBatch is the most rows of a decode step. Up to there a matmul is a GEMV, which reads each weight once.
const maxBatch = 16

// stepInput has all that varies as tensors, so its signature is only its padded
// shape: [rows, 1] in decode, and [1, length] in prefill.
type stepInput struct {
	IDs      *tensor.Tensor // [rows, length]
	Last     *tensor.Tensor // the index in a row of the last that is not padding
	Cache    pagedCache
	Sampling sampling.Input
}

// step adds tokens to the KV cache, and predicts the one after each row's last.
func (m *LM) step(s *tensor.Scope, in stepInput) sampling.Output {
	p := &Pass{cache: in.Cache, last: in.Last}
	return in.Sampling.Shortlists(m.Head(s, p.run(s, m.Decoder, in.IDs)).Reshape(in.IDs.Dim(0), -1))
}

// padded rounds a step's rows up to one of 1, 2, 4, 8, 12 and 16.
func padded(rows int) int {
	switch {
	case rows <= 2:
		return rows
	case rows <= 4:
		return 4
	}
	return engine.Bucket(rows)
}

// columns returns the most pages that one text can have.
func (p *kvPool) columns() int { return min(paging.For(p.capacity), p.pages.Len()) }

// maxRows returns the most rows of a decode step. A page table may list only so many elements.
func (p *kvPool) maxRows() int {
	rows := maxBatch
	for rows > 1 && int64(rows*p.columns()*paging.Size)*int64(p.sizes.KeyHeads*p.sizes.HeadWidth) > math.MaxInt32 {
		rows /= 2
	}
	return rows
}

// input returns that of a step that fills each job's pages up to an end. Padding repeats the
// position before it, and its keys and values go to the scratch pages.
func (p *kvPool) input(jobs []*job, ends []int) stepInput {
	rows, length, columns := padded(len(jobs)), ends[0]-jobs[0].Filled, p.columns()
	last := length - 1
	if length > 1 {
		length = min(engine.Bucket(length), p.capacity)
	}
	ids, positions, slots := make([]int32, rows*length), make([]int32, rows*length), make([]int32, rows*length)
	table, scratch := make([]int32, rows*columns), int32(0)
	for i := range slots {
		row, column := i/length, i%length
		if row >= len(jobs) || column > last {
			slots[i], scratch = scratch, scratch+1
			if column > 0 {
				positions[i] = positions[i-1]
			}
			continue
		}
		j := jobs[row]
		at := j.Filled + column
		ids[i], positions[i] = j.ids[at], int32(at)
		slots[i] = (scratchPages+j.Pages[at/paging.Size])*paging.Size + int32(at%paging.Size)
	}
	texts := make([]sampling.Row, len(jobs))
	for row, j := range jobs {
		texts[row] = sampling.Row{IDs: j.ids, Options: j.options}
		for i, page := range j.Pages {
			table[row*columns+i] = scratchPages + page
		}
	}
	_, vocabulary := p.model.Output.Features()
	return stepInput{
		IDs:  tensor.From(ids, rows, length),
		Last: tensor.Scalar(int32(last)),
		Cache: pagedCache{
			Layers: p.layers, Capacity: p.capacity,
			Positions: tensor.From(positions, rows, length), Slots: tensor.From(slots), Table: tensor.From(table, rows, columns),
		},
		Sampling: p.sampling.Make(texts, rows, vocabulary),
	}
}
