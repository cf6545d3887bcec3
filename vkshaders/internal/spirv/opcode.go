package spirv

// The instructions in use, named and numbered as in the SPIR-V grammar.
const (
	opExtension                 = 10
	opExtInstImport             = 11
	opExtInst                   = 12
	opMemoryModel               = 14
	opEntryPoint                = 15
	opExecutionMode             = 16
	opCapability                = 17
	opTypeVoid                  = 19
	opTypeBool                  = 20
	opTypeInt                   = 21
	opTypeFloat                 = 22
	opTypeVector                = 23
	opTypeArray                 = 28
	opTypeRuntimeArray          = 29
	opTypeStruct                = 30
	opTypePointer               = 32
	opTypeFunction              = 33
	opConstantTrue              = 41
	opConstantFalse             = 42
	opConstant                  = 43
	opConstantComposite         = 44
	opConstantNull              = 46
	opFunction                  = 54
	opFunctionEnd               = 56
	opVariable                  = 59
	opLoad                      = 61
	opStore                     = 62
	opAccessChain               = 65
	opDecorate                  = 71
	opMemberDecorate            = 72
	opCompositeConstruct        = 80
	opCompositeExtract          = 81
	opConvertFToU               = 109
	opConvertFToS               = 110
	opConvertSToF               = 111
	opConvertUToF               = 112
	opFConvert                  = 115
	opBitcast                   = 124
	opIAdd                      = 128
	opFAdd                      = 129
	opISub                      = 130
	opFSub                      = 131
	opIMul                      = 132
	opFMul                      = 133
	opUDiv                      = 134
	opFDiv                      = 136
	opUMulExtended              = 151
	opLogicalEqual              = 164
	opLogicalNotEqual           = 165
	opLogicalOr                 = 166
	opLogicalAnd                = 167
	opLogicalNot                = 168
	opSelect                    = 169
	opIEqual                    = 170
	opULessThan                 = 176
	opSLessThan                 = 177
	opFOrdEqual                 = 180
	opFOrdLessThan              = 184
	opFOrdLessThanEqual         = 188
	opShiftRightLogical         = 194
	opShiftRightArithmetic      = 195
	opShiftLeftLogical          = 196
	opBitwiseOr                 = 197
	opBitwiseXor                = 198
	opBitwiseAnd                = 199
	opNot                       = 200
	opControlBarrier            = 224
	opAtomicAnd                 = 240
	opAtomicOr                  = 241
	opPhi                       = 245
	opLoopMerge                 = 246
	opSelectionMerge            = 247
	opLabel                     = 248
	opBranch                    = 249
	opBranchConditional         = 250
	opReturn                    = 253
	opGroupNonUniformElect      = 333
	opGroupNonUniformShuffleXor = 346
	opGroupNonUniformIAdd       = 349
	opGroupNonUniformFAdd       = 350
	opGroupNonUniformIMul       = 351
	opGroupNonUniformFMul       = 352
	opGroupNonUniformUMax       = 357

	opSDot                       = 4450
	opTypeCooperativeMatrixKHR   = 4456
	opCooperativeMatrixLoadKHR   = 4457
	opCooperativeMatrixStoreKHR  = 4458
	opCooperativeMatrixMulAddKHR = 4459
)

// Instructions of the GLSL.std.450 set.
const (
	glslRoundEven = 2
	glslFloor     = 8
	glslExp2      = 29
	glslSqrt      = 31
	glslUMin      = 38
	glslSMin      = 39
	glslSMax      = 42
	glslFma       = 50
	glslFindUMsb  = 75
)

// Operands, each named by its kind and then its enumerant.
const (
	capabilityShader                      = 1
	capabilityFloat16                     = 9
	capabilityInt64                       = 11
	capabilityInt8                        = 39
	capabilityGroupNonUniform             = 61
	capabilityGroupNonUniformArithmetic   = 63
	capabilityGroupNonUniformShuffle      = 65
	capabilityDenormPreserve              = 4464
	capabilitySignedZeroInfNanPreserve    = 4466
	capabilityRoundingModeRTE             = 4467
	capabilityVulkanMemoryModel           = 5345
	capabilityDotProductInput4x8BitPacked = 6018
	capabilityDotProduct                  = 6019
	capabilityCooperativeMatrixKHR        = 6022

	addressingModelLogical  = 0
	memoryModelGLSL450      = 1
	memoryModelVulkan       = 3
	executionModelGLCompute = 5

	executionModeLocalSize                = 17
	executionModeDenormPreserve           = 4459
	executionModeSignedZeroInfNanPreserve = 4461
	executionModeRoundingModeRTE          = 4462

	storageClassInput         = 1
	storageClassUniform       = 2
	storageClassWorkgroup     = 4
	storageClassPushConstant  = 9
	storageClassStorageBuffer = 12

	decorationBlock         = 2
	decorationArrayStride   = 6
	decorationBuiltIn       = 11
	decorationAliased       = 20
	decorationNonWritable   = 24
	decorationNonReadable   = 25
	decorationBinding       = 33
	decorationDescriptorSet = 34
	decorationOffset        = 35
	decorationNoContraction = 42

	builtInNumWorkgroups             = 24
	builtInWorkgroupID               = 26
	builtInLocalInvocationIndex      = 29
	builtInNumSubgroups              = 38
	builtInSubgroupID                = 40
	builtInSubgroupLocalInvocationID = 41

	scopeDevice      = 1
	scopeWorkgroup   = 2
	scopeSubgroup    = 3
	scopeQueueFamily = 5

	memoryAccessMakePointerAvailable = 0x8
	memoryAccessMakePointerVisible   = 0x10
	memoryAccessNonPrivatePointer    = 0x20

	cooperativeMatrixUseMatrixAKHR           = 0
	cooperativeMatrixUseMatrixBKHR           = 1
	cooperativeMatrixUseMatrixAccumulatorKHR = 2

	cooperativeMatrixLayoutRowMajorKHR    = 0
	cooperativeMatrixLayoutColumnMajorKHR = 1

	cooperativeMatrixOperandsMatrixASignedComponentsKHR      = 0x1
	cooperativeMatrixOperandsMatrixBSignedComponentsKHR      = 0x2
	cooperativeMatrixOperandsMatrixCSignedComponentsKHR      = 0x4
	cooperativeMatrixOperandsMatrixResultSignedComponentsKHR = 0x8

	memorySemanticsAcquireRelease  = 0x8
	memorySemanticsWorkgroupMemory = 0x100

	packedVectorFormatPackedVectorFormat4x8Bit = 0

	groupOperationReduce  = 0
	loopControlDontUnroll = 2
)
