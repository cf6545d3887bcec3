package rdna_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/bench/internal/rdna"
)

// count runs a wave of 64 lanes with a large and a small storage buffer, and the uniforms 3 and 200.
func count(assembly string) (rdna.Counts, error) {
	return rdna.Count(rdna.Shader{Assembly: assembly + "\ns_endpgm", Lanes: 64, Size: 128, Storage: []int{4096, 16}, Large: 1024, Uniform: []uint32{3, 200}})
}

const fma = "\nv_fmac_f32_e32 v9, v10, v11 ; 56121709\n"

func TestInstructionsHaveTheirCosts(t *testing.T) {
	for line, want := range map[string]rdna.Counts{
		"v_add_f32_e32 v1, v2, v3":                                                  {Ops: 1},
		"v_mad_u32_u24 v1, v2, v3, v4":                                              {Ops: 1},
		"v_fma_f32 v1, -v2, |v3|, 1.0":                                              {Ops: 1, MainOps: 1, MACs: 1},
		"v_fma_mix_f32 v1, v2, v3, v1 op_sel_hi:[1,0,0]":                            {Ops: 1, MainOps: 1, MACs: 1},
		"v_pk_fma_f16 v1, v2, v3, v1":                                               {Ops: 1, MainOps: 1, MACs: 2},
		"v_dot2c_f32_f16_e32 v1, v2, v3":                                            {Ops: 1, MainOps: 1, MACs: 2},
		"v_dot4_i32_iu8 v1, v2, v3, v1 neg_lo:[1,1,0]":                              {Ops: 1, MainOps: 1, MACs: 4},
		"v_dual_fmac_f32 v1, v2, v3 :: v_dual_mov_b32 v4, 0":                        {Ops: 2, MainOps: 1, MACs: 1},
		"v_wmma_f32_16x16x16_f16 v[0:3], v[8:15], v[16:23], 0":                      {WMMAs: 1, MACs: 64},
		"ds_read_b128 v[4:7], v1 offset:16":                                         {SharedReads: 1, SharedBytes: 16},
		"ds_read2st64_b32 v[4:5], v1 offset1:2":                                     {SharedReads: 1, SharedBytes: 8},
		"ds_load_2addr_b64 v[4:7], v1 offset1:2":                                    {SharedReads: 1, SharedBytes: 16},
		"ds_load_u16_d16_hi v4, v1":                                                 {SharedReads: 1, SharedBytes: 2},
		"ds_store_b64 v1, v[4:5]":                                                   {SharedBytes: 8},
		"buffer_load_dwordx4 v[4:7], v1, s[4:7], 0 offen":                           {Loads: 1, LoadBytes: 16, Fetched: 1024, Rounds: 1},
		"buffer_load_ushort v4, v1, s[4:7], 0 offen":                                {Loads: 1, LoadBytes: 2, Fetched: 128, Rounds: 1},
		"buffer_load_b96 v[4:6], v1, s[4:7], null offen":                            {Loads: 1, LoadBytes: 12, Fetched: 768, Rounds: 1},
		"s_load_b128 s[4:7], s[2:3], 0x10\nbuffer_load_b32 v4, v1, s[4:7], 0 offen": {Loads: 1, LoadBytes: 4, Rounds: 1},

		"s_barrier": {Barriers: 1},
		"s_barrier_signal -1\ns_barrier_wait 0xffff":               {Barriers: 1},
		"s_nop 0\n(then repeated 4 times)\ns_delay_alu instid0(X)": {},
	} {
		got, err := count(line)
		require.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}
}

func TestLoopsMakeTheirRealTrips(t *testing.T) {
	for name, c := range map[string]struct {
		assembly      string
		macs, guesses int
	}{
		"to a constant": {`
			BB1:` + fma + `s_add_co_u32 s4, s4, 16
			s_cmpk_ge_u32 s4, 0x100
			s_cbranch_scc0 BB1`, 16, 0},
		"to uniforms, nested, with the test first": {`
			s_load_dwordx4 s[8:11], s[2:3], 0x20
			s_buffer_load_dwordx2 s[8:9], s[8:11], null
			BB1:
			s_mov_b32 s5, 0
			s_branch BB3
			BB2:` + fma + `s_addk_i32 s5, 0x32
			BB3:
			s_cmp_lt_i32 s5, s9
			s_cbranch_scc1 BB2
			s_add_u32 s8, s8, -1
			s_cmp_lg_u32 s8, 0
			s_cbranch_scc1 BB1`, 3 * 4, 0},
		"to a stored length, which reaches its limit": {`
			s_load_b128 s[8:11], s[2:3], 0x10
			s_buffer_load_b32 s8, s[8:11], null
			s_min_i32 s8, s8, 7
			BB1:` + fma + `s_sub_i32 s8, s8, 1
			s_cmp_gt_i32 s8, 0
			s_cbranch_scc1 BB1`, 7, 0},
		"until the last lane is done": {`
			v_sub_nc_u32_e32 v1, 63, v0
			BB1:` + fma + `v_add_nc_u32_e32 v1, 64, v1
			v_cmp_le_u32_e32 vcc, 0x81, v1
			s_andn2_b64 exec, exec, vcc
			s_cbranch_execnz BB1`, 3, 0},
		"to a lane's own number": {`
			v_mbcnt_lo_u32_b32 v1, -1, 0
			v_mbcnt_hi_u32_b32 v1, -1, v1
			v_readlane_b32 s4, v1, 40
			BB1:` + fma + `s_sub_u32 s4, s4, 1
			s_cbranch_scc0 BB1`, 41, 0},
		"to a register that a dual-issued pair swaps": {`
			v_mov_b32_e32 v1, 2
			v_mov_b32_e32 v2, 5
			v_dual_mov_b32 v2, v1 :: v_dual_mov_b32 v1, v2
			v_readfirstlane_b32 s4, v1
			BB1:` + fma + `s_add_u32 s5, s5, 1
			s_cmp_eq_u32 s5, s4
			s_cbranch_scc0 BB1`, 5, 0},
		"not into a branch that no lane takes": {`
			v_cmpx_lt_u32_e32 63, v0
			s_cbranch_execz BB1` + fma + `BB1:`, 0, 0},
		"into a branch on floats": {`
			v_cmp_lt_f32_e32 vcc, 0, v0
			s_and_saveexec_b64 s[4:5], vcc
			s_cbranch_execz BB1` + fma + `BB1:`, 1, 1},
		"not if its lanes are off anyway": {`
			v_cmp_lt_f32_e32 vcc, 0, v0
			v_cmp_gt_i32_e64 s[4:5], 0, v0
			s_and_b64 exec, s[4:5], vcc
			s_cbranch_execz BB1` + fma + `BB1:`, 0, 0},
	} {
		got, err := count(c.assembly)
		require.NoError(t, err, name)
		assert.Equal(t, [2]int{c.macs, c.guesses}, [2]int{got.MACs, got.Guesses}, name)
	}
}

func TestLoadsAreFollowedToTheirWaits(t *testing.T) {
	const load, wait = "\nbuffer_load_b32 v4, v1, s[4:7], 0 offen\n", "\ns_waitcnt vmcnt(0) lgkmcnt(0)\n"
	for name, c := range map[string]struct {
		assembly      string
		rounds, cover int
	}{
		"together":                {load + load + load + wait + fma, 1, 0},
		"in turn":                 {load + wait + load + wait + load + wait, 3, 0},
		"under arithmetic":        {load + fma + "s_waitcnt lgkmcnt(0)" + fma + wait + fma, 1, 2},
		"the oldest arrive first": {load + load + load + fma + "s_waitcnt vmcnt(1)" + fma + wait, 1, 1},
		"two in flight, on RDNA4": {load + load + "s_wait_loadcnt 0x1" + load + "s_wait_loadcnt_dscnt 0x100" + load + "s_wait_loadcnt 0x0", 2, 0},
	} {
		got, err := count(c.assembly)
		require.NoError(t, err, name)
		assert.Equal(t, [2]int{c.rounds, c.cover}, [2]int{got.Rounds, got.Cover}, name)
	}
}

func TestTheMainPartRunsFromTheFirstLoadToTheLastMAC(t *testing.T) {
	const move = "\nv_mov_b32_e32 v1, 0\n"
	got, err := count(move + "v_cmpx_gt_u32_e32 8, v0\nbuffer_load_b64 v[4:5], v1, s[4:7], 0 offen" + move + fma + move + fma + move)
	require.NoError(t, err)
	assert.Equal(t, rdna.Counts{Ops: 7, MainOps: 4, MACs: 2, Loads: 1, LoadBytes: 8, Fetched: 64, Rounds: 1}, got)
}

func TestWhatCannotBeFollowedIsAnError(t *testing.T) {
	for assembly, want := range map[string]string{
		"s_branch BB7":       "no label BB7",
		"s_setpc_b64 s[4:5]": "cannot be followed",
		"BB1:\ns_branch BB1": "a loop does not end",
	} {
		_, err := count(assembly)
		assert.ErrorContains(t, err, want)
	}
}
