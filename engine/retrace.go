package engine

// retracing says at which calls a signature is traced again.
type retracing uint8

const (
	sometimes retracing = iota
	never
	always
)

var _ = sometimes
