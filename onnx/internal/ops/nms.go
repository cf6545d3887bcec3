package ops

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(Row{Name: "NonMaxSuppression", Since: 10, Inputs: 5, Attrs: Attrs{"center_point_box": Int}, Run: nonMaxSuppression,
		Check: func(n *Node) {
			if format := n.Int("center_point_box", 0); format != 0 && format != 1 {
				n.Refuse("center_point_box %d is not supported", format)
			}
		}})
}

// nonMaxSuppression runs on the host, since each choice depends on the last.
func nonMaxSuppression(c *Call) *tensor.Tensor {
	boxes, scores := c.In(0), c.In(1)
	if scores.Rank() != 3 || !slices.Equal(boxes.Shape(), []int{scores.Dim(0), scores.Dim(2), 4}) {
		c.Failf("the boxes are %v and the scores %v; they must be [batch, boxes, 4] and [batch, classes, boxes]", boxes.Shape(), scores.Shape())
	}
	allBoxes, allScores := readBoxes(c.Read(boxes).Float64s(), c.Flag("center_point_box", false)), c.Read(scores).Float64s()
	limit, overlap, threshold := c.HostInts(2), c.HostFloats(3), c.HostFloats(4)
	if len(limit) == 0 || len(allScores) == 0 {
		return tensor.Full(tensor.Int64, 0, 0, 3)
	}
	overlap = append(overlap, 0) // its default

	classes, count := scores.Dim(1), scores.Dim(2)
	var selected, candidates []int
	for row := range scores.Dim(0) * classes {
		boxes, scores := allBoxes[row/classes*count:][:count], allScores[row*count:][:count]
		candidates = candidates[:0]
		for i, score := range scores {
			if len(threshold) == 0 || score > threshold[0] {
				candidates = append(candidates, i)
			}
		}
		slices.SortFunc(candidates, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
		for _, i := range c.suppress(boxes, candidates, limit[0], float32(overlap[0])) {
			selected = append(selected, row/classes, row%classes, i)
		}
	}
	return int64Vector(selected...).Reshape(len(selected)/3, 3)
}

// suppress keeps each candidate that overlaps none of those kept before it by more than some ratio, up to a limit.
func (c *Call) suppress(boxes []detectionBox, candidates []int, limit int, overlap float32) (kept []int) {
	for _, i := range candidates {
		if len(kept) >= limit {
			break
		}
		trace.Must(c.Op, c.Context().Err())
		if !slices.ContainsFunc(kept, func(k int) bool { return boxes[i].intersectionOverUnion(boxes[k]) > overlap }) {
			kept = append(kept, i)
		}
	}
	return kept
}

// detectionBox is in float32, so that a ratio at the threshold compares as it does elsewhere.
type detectionBox struct{ low, high [2]float32 }

// readBoxes takes fours of numbers: two opposite corners, or a centre and two sizes.
func readBoxes(numbers []float64, centred bool) []detectionBox {
	boxes := make([]detectionBox, len(numbers)/4)
	for i := range boxes {
		for axis := range 2 {
			a, b := float32(numbers[4*i+axis]), float32(numbers[4*i+2+axis])
			if centred {
				boxes[i].low[axis], boxes[i].high[axis] = a-b/2, a+b/2
			} else {
				boxes[i].low[axis], boxes[i].high[axis] = min(a, b), max(a, b)
			}
		}
	}
	return boxes
}

// area's conversion keeps the compiler from fusing the product with a sum.
func (b detectionBox) area() float32 {
	return float32(max(b.high[0]-b.low[0], 0) * max(b.high[1]-b.low[1], 0))
}

func (b detectionBox) intersectionOverUnion(other detectionBox) float32 {
	var common detectionBox
	for axis := range 2 {
		common.low[axis], common.high[axis] = max(b.low[axis], other.low[axis]), min(b.high[axis], other.high[axis])
	}
	if common.area() == 0 {
		return 0
	}
	return common.area() / (b.area() + other.area() - common.area())
}
