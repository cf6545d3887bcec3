package rdna

import (
	"regexp"
	"strconv"
	"strings"
)

// A cost is what one instruction adds to the counts. Bytes and MACs are a lane's.
type cost struct {
	op, matrix, barrier bool
	macs                int
	sharedRead          bool
	sharedBytes         int
	loadBytes           int
}

// matrixMACs is the work of a WMMA, over all its lanes.
const matrixMACs = 16 * 16 * 16

var (
	multiplyAdd = regexp.MustCompile(`^v_(pk_)?(fma|fmac|fmaak|fmamk|mac|mad|fma_mix|fma_mixlo|fma_mixhi)_f(16|32)$`)
	dotProduct  = regexp.MustCompile(`^v_dot(\d)`)
	globalLoad  = regexp.MustCompile(`^(buffer|global|flat)_load_`)
	sizeSuffix  = regexp.MustCompile(`_(?:[biu](\d+)|dword(?:x(\d+))?|[su]?(byte|short))(?:_d16)?(?:_hi)?$`)
)

func costOf(name string) (c cost) {
	switch {
	case strings.HasPrefix(name, "v_wmma"):
		c.matrix = true
	case strings.HasPrefix(name, "v_"):
		c.op = name != "v_nop"
		if m := dotProduct.FindStringSubmatch(name); m != nil {
			c.macs = int(m[1][0] - '0')
		} else if m := multiplyAdd.FindStringSubmatch(name); m != nil {
			if c.macs = 1; m[1] != "" {
				c.macs = 2
			}
		}
	case strings.HasPrefix(name, "ds_load"), strings.HasPrefix(name, "ds_store"):
		c.sharedRead, c.sharedBytes = strings.HasPrefix(name, "ds_load"), bytesOf(name)
		if strings.Contains(name, "_2addr") || strings.HasPrefix(name, "ds_load2") || strings.HasPrefix(name, "ds_store2") {
			c.sharedBytes *= 2
		}
	case globalLoad.MatchString(name):
		c.loadBytes = bytesOf(name)
	case name == "s_barrier", name == "s_barrier_wait":
		c.barrier = true
	}
	return c
}

// bytesOf returns the size that ends the name of a load or a store.
func bytesOf(name string) int {
	m := sizeSuffix.FindStringSubmatch(name)
	if m == nil {
		return 4
	}
	n, _ := strconv.Atoi(m[1] + m[2]) // 0 if there is none
	switch {
	case m[1] != "":
		return n / 8
	case m[3] == "byte":
		return 1
	case m[3] == "short":
		return 2
	}
	return 4 * max(n, 1)
}
