package shader

// CompileOnly asks a driver what its compiler makes of each shader. It needs no
// hardware: the device allocates nothing, and every result is zeros.
type CompileOnly struct {
	// Report is told of each shader, once.
	Report func(Compiled)

	// Listings asks for Compiled.Listings, which is slow.
	Listings bool
}

// Compiled is what a driver says of one shader, under the driver's own names.
type Compiled struct {
	Name       string // of the first kernel that it does work for
	Groups     int    // of the first dispatch that uses it
	Code       func() []uint32
	Statistics map[string]int64
	Listings   map[string]string // such as its assembly
}
