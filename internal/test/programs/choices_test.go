package programs

import (
	"cmp"
	"math"
	"slices"
)

// The tape's functions that jump. Where float32 might be on the other side of a jump, the error takes that in.

// less returns 1 if x < y and otherwise 0, with an error of 1 if float32 might disagree.
func (t *tape) less(x, y scalar) scalar {
	a, b := t.entries[x], t.entries[y]
	var v, err float64
	if a.value < b.value {
		v = 1
	}
	if doubt := margin * (a.error + b.error); doubt != 0 && !(math.Abs(a.value-b.value) > doubt) {
		err = 1
	}
	return t.leaf(v, err)
}

// not is for the results of less, on which it is exact.
func (t *tape) not(x scalar) scalar { return t.leaf(1-t.entries[x].value, t.entries[x].error) }

func (t *tape) where(condition, x, y scalar) scalar {
	return t.add(t.mul(condition, x), t.mul(t.not(condition), y))
}

// greatest shares its gradient evenly among the terms that attain it. Where it
// is unsure which those are, only the gradient is in doubt.
func (t *tape) greatest(terms []scalar) scalar {
	best := terms[0]
	for _, x := range terms {
		if t.entries[x].value > t.entries[best].value {
			best = x
		}
	}
	var attain, parts []scalar
	var ties, doubt, err float64
	for _, x := range terms {
		a := t.not(t.less(x, best))
		if e := t.entries[a]; e.value == 1 || e.error > 0 {
			attain, parts = append(attain, a), append(parts, x)
			ties, doubt, err = ties+e.value, max(doubt, e.error), max(err, t.entries[x].error)
		}
	}
	if len(parts) == 1 {
		return t.same(best)
	}
	for i, x := range parts {
		parts[i] = t.mul(x, t.leaf(t.entries[attain[i]].value/ties, doubt+unit))
	}
	result := t.sum(parts)
	t.entries[result].value, t.entries[result].error = t.entries[best].value, err
	return result
}

// step returns f of x, for an f that rises in steps, and no gradient.
func (t *tape) step(f func(float64) float64, x scalar) scalar {
	a := t.entries[x]
	return t.leaf(f(a.value), f(a.value+margin*a.error)-f(a.value-margin*a.error))
}

// order returns the places of some terms once they are sorted, with equal ones in the order that they have.
func order[E any](terms []E, descending bool, compare func(x, y E) int) []int {
	places := tabulate([]int{len(terms)}, func(at []int) int { return at[0] }).elements
	slices.SortStableFunc(places, func(i, j int) int {
		if descending {
			i, j = j, i
		}
		return compare(terms[i], terms[j])
	})
	return places
}

// sorted returns the first k terms in order, and their places. Among terms that are
// too close to tell apart, the places and the gradients are in doubt.
func (t *tape) sorted(terms []scalar, descending bool, k int) (values, places []scalar) {
	var err float64
	for _, x := range terms {
		err = max(err, t.entries[x].error)
	}
	from := order(terms, descending, func(x, y scalar) int { return cmp.Compare(t.entries[x].value, t.entries[y].value) })
	terms = pick(terms, from)
	apart := func(i int) bool {
		return err == 0 || math.Abs(t.entries[terms[i]].value-t.entries[terms[i-1]].value) > 2*margin*err
	}
	for start, end := 0, 1; start < k; start, end = end, end+1 {
		if end == len(terms) || apart(end) {
			values, places = append(values, terms[start]), append(places, t.leaf(float64(from[start]), 0))
			continue
		}
		for end < len(terms) && !apart(end) {
			end++
		}
		rivals := t.blur(1, terms[start:end]...)
		for i := start; i < min(end, k); i++ {
			values = append(values, t.moved(t.add(terms[i], t.blur(1, rivals)), t.entries[terms[i]].value, err))
			places = append(places, t.leaf(float64(from[i]), float64(len(terms))))
		}
	}
	return values, places
}

// firstGreatest gives its whole gradient to the first of the terms that attain it.
func (t *tape) firstGreatest(terms []scalar) scalar {
	values, _ := t.sorted(terms, true, 1)
	return values[0]
}
