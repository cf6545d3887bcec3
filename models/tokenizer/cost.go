package tokenizer

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/dlclark/regexp2/v2/syntax"
)

// Encoding and decoding cannot fail, so what they could cost is judged at load.
const (
	maxComponentSize = 1 << 20
	maxSteps         = 64  // in the normalizer, and in each of the other parts
	maxGrowth        = 256 // of a text, by all of a part's steps; Llama 2's normalizer has 12

	maxRegexSize = 16 << 10
	longRun      = 256 // stands for the length of a run that a repeat can match
	// maxTries lets one repeat in a pattern give back what it matched, but not two.
	maxTries = longRun*longRun - 1
)

// checkSteps refuses a part that has too many steps, or steps that multiply a text's length too much.
func (f *tokenizerFile) checkSteps() error {
	for _, part := range []struct {
		name, members string
		component
	}{
		{"normalizer", "normalizers", f.Normalizer}, {"pre_tokenizer", "pretokenizers", f.PreTokenizer},
		{"post_processor", "processors", f.PostProcessor}, {"decoder", "decoders", f.Decoder},
	} {
		growth, steps := 1.0, []component{part.component}
		for i := 0; i < len(steps); i++ {
			var members []component
			_ = json.Unmarshal(steps[i].settings[part.members], &members) // building the part reports any fault
			if steps = append(steps, members...); len(steps) > maxSteps {
				return fmt.Errorf("%s: it has more than the limit of %d steps", part.name, maxSteps)
			}
			if growth *= steps[i].growth(); growth > maxGrowth {
				return fmt.Errorf("%s: it could make a text more than the limit of %d times as long", part.name, maxGrowth)
			}
		}
	}
	return nil
}

// growth returns the most that a step multiplies a text's bytes by, if it is of a
// kind that can do so each time it is repeated.
func (c component) growth() float64 {
	var (
		p                pattern
		content, prepend string
	)
	for name, into := range (fields{"pattern": &p, "content": &content, "prepend": &prepend}) {
		_ = json.Unmarshal(c.settings[name], into) // likewise
	}
	shortest := 0 // of what content replaces
	switch {
	case c.kind == "ByteLevel", c.kind == "Metaspace":
		return 4
	case c.kind == "Precompiled":
		return maxReplacement
	case c.kind != "Replace":
		return float64(1 + len(prepend))
	case p.Regex != nil:
		shortest = parseRegex(*p.Regex).ComputeMinLength()
	case p.String != nil:
		shortest = len(*p.String)
	}
	if shortest == 0 {
		return float64(1 + len(content))
	}
	return max(1, float64(len(content))/float64(shortest))
}

// parseRegex returns an expression's tree, or an empty one if findRegex refuses it anyway.
func parseRegex(expr string) *syntax.RegexNode {
	if len(expr) <= maxRegexSize {
		if tree, err := syntax.Parse(expr, syntax.ParseOptions{RegexOptions: syntax.Multiline}); err == nil {
			return tree.Root
		}
	}
	return &syntax.RegexNode{T: syntax.NtEmpty}
}

// tries bounds the ways in which a backtracking matcher may try an expression at
// one place in a text. If last is set nothing after it can fail, so the first way
// that matches is kept.
func tries(n *syntax.RegexNode, last bool) float64 {
	counts := float64(min(n.N-n.M, longRun-1) + 1) // of a repeat
	switch n.T {
	case syntax.NtRef, syntax.NtBackRefCond, syntax.NtExprCond:
		return math.Inf(1)
	case syntax.NtOneloop, syntax.NtNotoneloop, syntax.NtSetloop, syntax.NtOnelazy, syntax.NtNotonelazy, syntax.NtSetlazy,
		syntax.NtOneloopatomic, syntax.NtNotoneloopatomic, syntax.NtSetloopatomic:
		if last {
			return 1
		}
		return counts
	case syntax.NtLoop, syntax.NtLazyloop:
		if last && n.M <= 1 {
			return tries(n.Children[0], true)
		}
		return (counts + float64(n.M)) * math.Pow(tries(n.Children[0], false), float64(n.N))
	case syntax.NtPosLook, syntax.NtNegLook:
		return tries(n.Children[0], false)
	case syntax.NtAlternate:
		sum := 0.0
		for _, child := range n.Children {
			sum += tries(child, last)
		}
		return sum
	}
	product := 1.0
	for _, child := range slices.Backward(n.Children) {
		product *= tries(child, last)
		last = last && isOptional(child)
	}
	return product
}

// isOptional reports whether an expression is a repeat that may match nothing, and so never fails.
func isOptional(n *syntax.RegexNode) bool {
	if n.T == syntax.NtAtomic || n.T == syntax.NtCapture {
		return isOptional(n.Children[0])
	}
	return n.M == 0 && n.N > 0
}
