package shader

import "github.com/reprise/reprise/vkshaders/internal/spirv"

// Body is the code of a dispatch, with all that it takes to place it in another
// shader: one that joins small dispatches, or that runs a long one in slices.
type Body struct {
	// Emit writes the code at a seat.
	Emit func(*spirv.Seat)

	Traits  *Traits // of the device that it is for
	Generic bool    // it takes sizes and strides as parameters

	Size, Groups int   // the invocations of a workgroup, and the workgroups
	Operations   int64 // of arithmetic, roughly
	Pressure     Pressure

	// Widens says that the code gives the same bits in any larger workgroup.
	Widens bool
}

// Pressure is the register pressure of some code. A shader has that of its worst part.
type Pressure int

const (
	// LowPressure is that of code which keeps a few values at a time.
	LowPressure Pressure = iota

	// HighPressure is that of code which keeps a tile of sums in registers.
	HighPressure
)
