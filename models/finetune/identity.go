package finetune

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// identity is all that decides a run's result, but for the device.
type identity struct {
	Model, Data string // digests
	Settings    map[string]string
}

// These name what differs, in the error for a saved run that is not this one.
const (
	anotherModel = "another model or quantisation"
	otherData    = "other data"
)

func describe(s Settings) map[string]string {
	a := s.Adapter
	rank := cmp.Or(a.Rank, 8)
	described := make(map[string]string)
	for name, value := range map[string]any{
		"steps": s.Steps, "batch": s.Batch, "length": s.Length, "rate": s.Rate, "seed": s.Seed, "rank": rank,
		"alpha": cmp.Or(a.Alpha, 2*float64(rank)), "dropout": a.Dropout, "targets": slices.Sorted(slices.Values(a.Targets)),
		"mixed precision": s.MixedPrecision,
	} {
		described[name] = fmt.Sprint(value)
	}
	return described
}

// settingsUnlike says how a saved run's settings are unlike this one's, if they are.
func (id identity) settingsUnlike(saved identity) string {
	var found []string
	for _, name := range slices.Sorted(maps.Keys(id.Settings)) {
		// A setting that the saved run lacks was added by a later release, so it was off.
		if was, is := cmp.Or(saved.Settings[name], "false"), id.Settings[name]; was != is {
			found = append(found, fmt.Sprintf("%s %s, not %s", name, was, is))
		}
	}
	return strings.Join(found, "; ")
}

// ownVariables returns a model's variables without its adapter's.
func ownVariables(m model, adapter *lora.Adapter) (own []*tensor.Variable) {
	added := make(map[*tensor.Variable]bool)
	for _, v := range nn.Variables(adapter) {
		added[v] = true
	}
	for _, v := range nn.Variables(m) {
		if !added[v] {
			own = append(own, v)
		}
	}
	return own
}

// modelDigest covers every weight of a model, since a path may be spelled in many
// ways, and what it leads to may change. It guards against accidents, so a CRC of
// each variable is enough, and that is about as fast as the weights can be read.
func modelDigest(ctx context.Context, m model, adapter *lora.Adapter) (string, error) {
	digest, wide := sha256.New(), make([]byte, 64<<10)
	var scratch []byte
	for _, v := range ownVariables(m, adapter) {
		sum := &checksum{stopped: ctx.Err, dtype: v.DType(), wide: wide}
		if err := trace.Dump((*exec.Variable)(v), sum, &scratch); err != nil {
			return "", err
		}
		fmt.Fprintln(digest, v.Shape(), sum.crc)
	}
	return hexSum(digest), nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum is the CRC of the elements that are written to it. It takes 16-bit floats
// as float32, so that a model is the same one when it is loaded with models.Float32.
type checksum struct {
	stopped func() error
	dtype   tensor.DType
	wide    []byte // room for some of them as float32
	crc     uint32
}

func (c *checksum) Write(elements []byte) (int, error) {
	for some := range slices.Chunk(elements, len(c.wide)/2) {
		if err := c.stopped(); err != nil {
			return 0, err
		}
		c.crc = crc32.Update(c.crc, castagnoli, c.widen(some))
	}
	return len(elements), nil
}

func (c *checksum) widen(elements []byte) []byte {
	if c.dtype != tensor.BFloat16 && c.dtype != tensor.Float16 {
		return elements
	}
	wide, brain := c.wide[:2*len(elements)], c.dtype == tensor.BFloat16
	for i := 0; i < len(elements); i += 2 {
		narrow := binary.LittleEndian.Uint16(elements[i:])
		bits := uint32(narrow) << 16
		if !brain {
			bits = math.Float32bits(float16.Frombits(narrow).Float32())
		}
		binary.LittleEndian.PutUint32(wide[2*i:], bits)
	}
	return wide
}

func hashNumbers(h hash.Hash, values ...any) {
	for _, v := range values {
		_ = binary.Write(h, binary.LittleEndian, v) // they are numbers, and a hash takes all
	}
}

func hexSum(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)) }
