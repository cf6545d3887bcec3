package speech

import "math"

// A sampleDecoder returns the sample at the start of some bytes, from −1 to 1.
type sampleDecoder func([]byte) float32

type sampleFormat struct {
	tag   uint16
	bytes int
}

// sampleDecoders is by a sample's whole bytes. One with fewer bits than those has them at the top.
var sampleDecoders = map[sampleFormat]sampleDecoder{
	{tagPCM, 1}:   func(b []byte) float32 { return (float32(b[0]) - 128) / (1 << 7) },
	{tagPCM, 2}:   func(b []byte) float32 { return float32(int16(le.Uint16(b))) / (1 << 15) },
	{tagPCM, 3}:   func(b []byte) float32 { return float32(int32(int8(b[2]))<<16|int32(le.Uint16(b))) / (1 << 23) },
	{tagPCM, 4}:   func(b []byte) float32 { return float32(int32(le.Uint32(b))) / (1 << 31) },
	{tagFloat, 4}: func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) },
	{tagFloat, 8}: func(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) },
	{tagALaw, 1}:  decodeALaw,
	{tagMuLaw, 1}: decodeMuLaw,
}

// The telephone's codes, of G.711, are a sign, 3 bits of exponent and 4 of mantissa, with some bits inverted.

func decodeALaw(b []byte) float32 {
	code := int(b[0] ^ 0x55)
	magnitude := code&15<<4 + 8
	if exponent := code >> 4 & 7; exponent > 0 {
		magnitude = (magnitude + 256) << (exponent - 1)
	}
	return float32(magnitude*(code>>7*2-1)) / (1 << 15)
}

func decodeMuLaw(b []byte) float32 {
	const bias = 132
	code := int(^b[0])
	magnitude := (code&15<<3+bias)<<(code>>4&7) - bias
	return float32(magnitude*(1-code>>7*2)) / (1 << 15)
}
