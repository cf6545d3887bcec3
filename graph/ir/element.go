package ir

import (
	"encoding/binary"
	"strconv"

	"github.com/x448/float16"
)

// At returns element i of data, which holds elements of type d.
func (d DType) At(data []byte, i int) Scalar {
	data = data[i*d.Size():]
	switch d {
	case Float32, Uint32:
		return Scalar(binary.LittleEndian.Uint32(data))
	case Float16:
		return FloatScalar(float16.Frombits(binary.LittleEndian.Uint16(data)).Float32())
	case BFloat16:
		return Scalar(binary.LittleEndian.Uint16(data)) << 16
	case Int32:
		return Scalar(int32(binary.LittleEndian.Uint32(data)))
	case Int64, Uint64:
		return Scalar(binary.LittleEndian.Uint64(data))
	case Int16:
		return Scalar(int16(binary.LittleEndian.Uint16(data)))
	case Uint16:
		return Scalar(binary.LittleEndian.Uint16(data))
	case Int8:
		return Scalar(int8(data[0]))
	}
	return Scalar(data[0])
}

// Put sets element i of data, which holds elements of type d.
func (d DType) Put(data []byte, i int, s Scalar) {
	data = data[i*d.Size():]
	switch d {
	case Float32, Int32, Uint32:
		binary.LittleEndian.PutUint32(data, uint32(s))
	case Float16:
		binary.LittleEndian.PutUint16(data, float16.Fromfloat32(s.Float()).Bits())
	case BFloat16:
		binary.LittleEndian.PutUint16(data, uint16(s>>16))
	case Int16, Uint16:
		binary.LittleEndian.PutUint16(data, uint16(s))
	case Int64, Uint64:
		binary.LittleEndian.PutUint64(data, uint64(s))
	default:
		data[0] = byte(s)
	}
}

// Format prints s, a Scalar of type d, in the fewest digits that identify it.
func (d DType) Format(s Scalar) string {
	switch {
	case d.IsFloat():
		return strconv.FormatFloat(float64(s.Float()), 'g', -1, 32)
	case d == Bool:
		return strconv.FormatBool(s != 0)
	case d == Uint64:
		return strconv.FormatUint(uint64(s), 10)
	}
	return strconv.FormatInt(int64(s), 10)
}
