package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(Row{
		Name: "TfIdfVectorizer", Since: 9, Inputs: 1, Check: readNGrams, Run: tfIdf,
		Attrs: Attrs{
			"mode": Text, "min_gram_length": Int, "max_gram_length": Int, "max_skip_count": Int,
			"ngram_counts": Ints, "ngram_indexes": Ints, "pool_int64s": Ints, "weights": Floats,
		},
	})
}

// nGrams is a trie of the n-grams that are counted. Its root is node 0.
type nGrams struct {
	next    map[[2]int64]int64 // by node and token
	columns map[int64]int      // of the result, by the node at which an n-gram ends
	weights map[int]float32    // by column; nil if all are 1
	width   int
}

func (g *nGrams) add(tokens []int64, column int) {
	var node int64
	for _, token := range tokens {
		edge := [2]int64{node, token}
		if g.next[edge] == 0 {
			g.next[edge] = int64(len(g.next) + 1)
		}
		node = g.next[edge]
	}
	g.columns[node] = column
}

func readNGrams(n *Node) {
	n.OneOf("mode", "TF", "IDF", "TFIDF")
	n.Require("mode", "min_gram_length", "max_gram_length", "max_skip_count", "ngram_counts", "ngram_indexes", "pool_int64s")
	if n.refusals != nil {
		return
	}
	pool, columns := n.Attrs["pool_int64s"].IntList, n.Ints("ngram_indexes")
	starts := append(n.Ints("ngram_counts"), len(pool))
	if len(columns) == 0 || slices.Min(columns) < 0 || slices.Max(columns) >= ir.MaxElements || starts[0] < 0 || !slices.IsSorted(starts) {
		n.Refuse("ngram_indexes or ngram_counts is out of range")
		return
	}
	g := &nGrams{next: make(map[[2]int64]int64), columns: make(map[int64]int), width: slices.Max(columns) + 1}
	if weights := n.Floats("weights"); len(weights) == len(columns) {
		g.weights = make(map[int]float32)
		for i, column := range columns {
			g.weights[column] = float32(weights[i])
		}
	} else if len(weights) > 0 {
		n.Refuse("there must be a weight for each n-gram")
	}
	for length := 1; length < len(starts); length++ {
		for tokens := range slices.Chunk(pool[starts[length-1]:starts[length]], length) {
			if len(tokens) < length || len(columns) == 0 {
				n.Refuse("the pool does not fit ngram_counts and ngram_indexes")
				return
			}
			if length >= n.Int("min_gram_length", 0) && length <= n.Int("max_gram_length", 0) {
				g.add(tokens, columns[0])
			}
			columns = columns[1:]
		}
	}
	n.State = g
}

// count adds the n-grams of a text whose tokens are a step apart. Single tokens count only at a step of 1.
func (g *nGrams) count(counts []float32, text []int64, step int) {
	for start := range text {
		var node int64
		for i := start; i < len(text); i += step {
			if node = g.next[[2]int64{node, text[i]}]; node == 0 {
				break
			}
			if column, ends := g.columns[node]; ends && (step == 1 || i > start) {
				counts[column]++
			}
		}
	}
}

func tfIdf(c *Call) *tensor.Tensor {
	x, g := c.In(0), c.State.(*nGrams)
	if x.Rank() != 1 && x.Rank() != 2 || !x.DType().IsInt() {
		c.Failf("the input is %v%v; it must be a vector or a matrix of integers", x.DType(), x.Shape())
	}
	zeros := tensor.Zeros(append(x.Shape()[:x.Rank()-1], g.width)...)
	if x.Len() == 0 {
		return zeros
	}
	tokens, length := c.Read(x).Int64s(), x.Dim(-1)
	counts := make([]float32, zeros.Len())
	for row := range len(tokens) / length {
		for skip := range min(max(c.Int("max_skip_count", 0), 0), length) + 1 {
			trace.Must(c.Op, c.Context().Err())
			g.count(counts[row*g.width:], tokens[row*length:][:length], skip+1)
		}
	}
	mode := c.Text("mode", "")
	for i := range counts {
		if mode == "IDF" {
			counts[i] = min(counts[i], 1)
		}
		if mode != "TF" && g.weights != nil && counts[i] != 0 {
			counts[i] *= g.weights[i%g.width]
		}
	}
	return tensor.From(counts, zeros.Shape()...)
}
