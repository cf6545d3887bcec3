package jinja

import "math"

const (
	maxSource    = 256 << 10
	maxTagTokens = 1024 // bounds the depth of an expression
	maxDepth     = 64   // of blocks, of calls, and of a value
	maxRange     = 100_000
)

// A step is one node that is evaluated, one item that is visited or stored, or 8
// bytes of text. Whatever is built is paid for first, so steps bound memory too.
const (
	bytesPerStep = 8
	baseSteps    = 1 << 21
	sparePasses  = 64 // over the whole chat
	// Some templates go over the whole chat for each message, so that much is allowed too.
	// It grows with the square of the chat, and needs a limit of its own to stop a runaway.
	passesPerMessage  = 8
	maxQuadraticSteps = 1 << 24
	// nodeSteps is what a message counts for beyond its text, since laying out even
	// an empty one evaluates many nodes.
	nodeSteps = 16
	// tableSteps pays for a dict's hash table, which takes the memory of that many items.
	tableSteps = 8
)

// A budget counts the work of one rendering.
type budget struct {
	steps, maxSteps int
	maxSize         int // of one string or list, in steps
	depth           int
}

// setLimits makes the limits grow with the variables.
func (r *renderer) setLimits() {
	size, turns := 0, 0
	var measure func(Value)
	measure = func(v Value) {
		size++
		switch v := v.(type) {
		case Text:
			size += len(v.s) / bytesPerStep
		case *sequence:
			for _, item := range v.items {
				measure(item)
			}
		case *dict:
			if v.turn > 0 {
				size, turns = size+nodeSteps, turns+1
			}
			for i := range v.keys {
				measure(v.keys[i])
				measure(v.values[i])
			}
		}
	}
	for _, v := range r.variables {
		measure(v)
	}
	r.maxSize = int(min(baseSteps+float64(size)*sparePasses, math.MaxInt/16))
	r.maxSteps = r.maxSize + int(min(float64(size)*float64(turns)*passesPerMessage, maxQuadraticSteps))
}

func (b *budget) spend(steps int) {
	if steps > b.maxSteps-b.steps {
		panic(fail("it takes more than the limit of %d steps for a chat of this size; mend the template, or use plain text", b.maxSteps))
	}
	b.steps += steps
}

// read pays for going over s once.
func (b *budget) read(s string) { b.spend(1 + len(s)/bytesPerStep) }

// fit refuses a value of count parts, each of some bytes, if it would be too large.
func (b *budget) fit(count, bytes int) {
	if bytes > 0 && count > b.maxSize*bytesPerStep/bytes {
		panic(fail("it builds a value over the limit of %d bytes for a chat of this size", b.maxSize*bytesPerStep))
	}
}

// enter counts a level of recursion, until leave.
func (b *budget) enter() {
	if b.depth++; b.depth > maxDepth {
		panic(fail("calls nest more than the limit of %d deep", maxDepth))
	}
}

func (b *budget) leave() { b.depth-- }

// visit pays for a part of a value, at some depth within it.
func (b *budget) visit(depth int) {
	if b.spend(1); depth > maxDepth {
		panic(fail("a value holds itself, or nests more than the limit of %d deep", maxDepth))
	}
}
