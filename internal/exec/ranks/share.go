package ranks

// Share returns the rows of a batch that fall to one of some ranks. The first
// ranks have one more if they do not divide evenly, so the last may have none.
func Share(rows, rank, size int) (first, end int) {
	start := func(rank int) int { return rank*(rows/size) + min(rank, rows%size) }
	return start(rank), start(rank + 1)
}
