package shader

// Family is a set of shaders that are made alike, so that a driver which gets one
// of them wrong is not trusted with the others.
type Family string

// The families.
const (
	Map Family = "elementwise kernels"

	SerialReduction   Family = "reductions by one invocation"
	SharedReduction   Family = "reductions in shared memory"
	SubgroupReduction Family = "reductions with subgroups"

	PlainGEMM         Family = "plain GEMM"
	LooseGEMM         Family = "loose GEMM"
	DirectGEMM        Family = "direct GEMM"
	StagedGEMM        Family = "staged GEMM"
	CooperativeGEMM   Family = "cooperative GEMM"
	PairedGEMM        Family = "paired GEMM"
	IntegerGEMM       Family = "integer GEMM"
	IntegerMatrixGEMM Family = "integer GEMM on matrices"
	GEMV              Family = "GEMV"

	Attention     Family = "attention"
	AttentionGrad Family = "attention's gradient"

	// These have a bias, a window, a soft cap, pages or 16-bit keys.
	AttentionOptions     Family = "attention with options"
	AttentionOptionsGrad Family = "the gradient of attention with options"

	// These run on matrix units, with or without options.
	CooperativeAttention     Family = "cooperative attention"
	CooperativeAttentionGrad Family = "cooperative attention's gradient"

	Scan           Family = "scans"
	Sort           Family = "sorts"
	Select         Family = "selections"
	Scatter        Family = "scatters"
	PrivateScatter Family = "scatters to private tables"
	SortedScatter  Family = "sorted scatters"

	// Float16 is the device's own conversions, in a shader of any family.
	Float16 Family = "conversions of float16"

	// These wrap the code of other families.
	Joined   Family = "joined shaders"
	Cuttable Family = "cut dispatches"
)
