package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
)

func TestKernelCasesAreChosenByTheFirstPartsOfTheirNames(t *testing.T) {
	cases, err := selectKernelCases([]string{"gemv/q?/1", "conv/3x3"})
	require.NoError(t, err)
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	assert.Equal(t, []string{"gemv/q4/1", "gemv/q8/1", "conv/3x3/forward", "conv/3x3/input-gradient", "conv/3x3/weight-gradient"}, names)
	_, err = selectKernelCases([]string{"gem"})
	assert.ErrorContains(t, err, `no case matches "gem"`)
}

func TestMeasuresCountOnlyTheMACsThatAreNeeded(t *testing.T) {
	dispatch := func(groups int, assembly string) vulkan.Compiled {
		return vulkan.Compiled{
			Groups: groups, Statistics: map[string]int64{"VGPRs": 48, "Spilled VGPRs": 1},
			Listings: map[string]string{
				"NIR Shader(s)": "workgroup_size: 128, 1, 1\nmax_subgroup_size: 64\n", "ACO IR": "…", "Assembly": assembly + "s_endpgm",
			},
		}
	}
	const move, dot = "v_mov_b32_e32 v1, 0\n", "v_dot4c_i32_i8_e32 v3, v2, v2\n"
	// Each of 1,280 invocations makes 8 MACs, of which the result needs 6.
	scores := kernelCase{macs: 6 * 1280}.scores("", []vulkan.Compiled{
		dispatch(10, move),
		dispatch(10, move+"buffer_load_b64 v[4:5], v1, s[4:7], 0 offen\nds_load_b96 v[6:8], v1\n"+dot+"s_waitcnt vmcnt(0)\n"+move+dot+move),
	})
	assert.Equal(t, []bool{false, true}, []bool{scores[0].Main, scores[1].Main})
	assert.Equal(t, map[string]float64{
		"macs/op": 6.0 / 3, "macs/op-overall": 6.0 / (1 + 5), "lds-bytes/mac": 12.0 / 6, "macs-under-load": 4, "bytes/load": 8,
		"waves": 20, "lanes": 64, "dispatches": 2, "registers": 48, "spills": 2,
	}, scores[1].Measures)
}
