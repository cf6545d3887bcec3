package vulkan_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

func TestArgumentsMayBeOnTheHostOrTheDevice(t *testing.T) {
	var s script
	x, y, temp := s.param(8, false), s.param(8, false), s.temp(1, 256, 8)
	s.axpy(temp, 10, x, y)
	s.axpy(s.result(8), 2, temp, y)
	s.axpy(s.result(8), 3, x, x)

	onEachPath(t, func(t *testing.T, d backend.Device) {
		vulkan.SetMaxChunk(d, 512) // so that the transfer area has several chunks
		p := s.load(t, d)
		for _, run := range []func(_ context.Context, _, _ []backend.Arg) error{p.Run, capture(t, p, nil, nil).Replay} {
			for onDevice := range uint32(16) {
				n := onDevice + 1
				args := host(words(n, 2*n), words(3, 4), words(0, 0), words(0, 0))
				for i := range args {
					if onDevice>>i&1 != 0 {
						args[i] = backend.Arg{Buffer: upload(t, d, args[i].Host)}
					}
				}
				require.NoError(t, run(t.Context(), args[:2], args[2:]))
				for i, want := range [][]byte{words(n, 2*n), words(3, 4), words(20*n+9, 40*n+12), words(4*n, 8*n)} {
					got := args[i].Host
					if args[i].Buffer != nil {
						got = download(t, args[i].Buffer, 8)
					}
					assert.Equal(t, want, got, "argument %d, with %04b on the device", i, onDevice)
				}
			}
		}
	})
}

func TestOddAndEmptyArguments(t *testing.T) {
	var odd, empty script
	odd.param(0, true)
	x, y := odd.param(5, false), odd.param(5, false)
	odd.result(0)
	odd.axpy(odd.result(5), 2, x, y)
	empty.param(4, false)
	empty.result(0)

	onEachPath(t, func(t *testing.T, d backend.Device) {
		p, same := odd.load(t, d), upload(t, d, []byte{1, 2, 3, 4, 5})
		for _, run := range []func(_ context.Context, _, _ []backend.Arg) error{p.Run, capture(t, p, nil, nil, nil).Replay, capture(t, p, nil, same, same).Replay} {
			out := []byte{0, 0, 0, 0, 0, 99}
			require.NoError(t, run(t.Context(), []backend.Arg{{}, {Buffer: same}, {Buffer: same}}, host(nil, out[:5])))
			assert.Equal(t, []byte{3, 6, 9, 12, 15, 99}, out)
		}
		p = empty.load(t, d)
		assert.NoError(t, p.Run(t.Context(), host(words(1)), host(nil)))
		assert.NoError(t, capture(t, p, nil).Replay(t.Context(), host(words(1)), host(nil)))
	})
}

func TestEachCaptureUpdatesItsOwnVariable(t *testing.T) {
	var s script
	w := s.param(4, true)
	s.axpy(w, 2, s.param(4, false), w)

	onEachPath(t, func(t *testing.T, d backend.Device) {
		p := s.load(t, d)
		variables, recordings := make([]backend.Buffer, 50), make([]backend.Recording, 50)
		for i := range variables {
			variables[i] = upload(t, d, words(100))
			recordings[i] = capture(t, p, variables[i], nil)
		}
		for i, r := range recordings {
			for range 2 {
				require.NoError(t, r.Replay(t.Context(), host(nil, words(uint32(i))), nil))
			}
			r.Release()
		}
		for i, v := range variables {
			assert.Equal(t, words(uint32(100+4*i)), download(t, v, 4))
		}
	})
}

// Reordering dispatches between barriers must not show in the results.
func TestRandomPlansMatchStepByStepArithmetic(t *testing.T) {
	const cells, cell = 12, 64 // words
	rng := rand.New(rand.NewPCG(1, 2))
	onEachPath(t, func(t *testing.T, d backend.Device) {
		for range 5 {
			var s script
			memory := make([]uint32, cells*cell)
			for i := range memory {
				memory[i] = rng.Uint32()
			}
			input := words(memory...)
			in, all := s.param(len(input), false), s.temp(0, 0, len(input))
			s.axpy(all, 0, in, in)
			for range 40 {
				// Three runs of cells that do not overlap each other.
				n, a, shift := 1+rng.IntN(2), rng.Uint32(), rng.IntN(2)
				var at [3]int
				var places [3]plan.Place
				for i, pick := range rng.Perm(cells/n - 1)[:3] {
					at[i] = (pick*n + shift) * cell
					places[i] = s.temp(0, 4*at[i], 4*n*cell)
				}
				s.axpy(places[0], a, places[1], places[2])
				for i := range n * cell {
					memory[at[0]+i] = a*memory[at[1]+i] + memory[at[2]+i]
				}
			}
			s.axpy(s.result(len(input)), 0, all, all)

			got := make([]byte, len(input))
			require.NoError(t, s.load(t, d).Run(t.Context(), host(input), host(got)))
			require.Equal(t, words(memory...), got)
		}
		assert.Less(t, d.Stats().Barriers, d.Stats().Dispatches*3/4)
	})
}

func TestDispatchesPassDataThroughScratch(t *testing.T) {
	var s script
	x := s.param(8, false)
	first := *s.axpy(s.result(8), 2, x, x)
	second := first
	first.Bindings, second.Bindings = slices.Clone(first.Bindings), slices.Clone(first.Bindings)
	first.Bindings[2].Operand, second.Bindings[0].Operand = shader.Scratch, shader.Scratch
	s.Steps[0].Scratch = s.temp(0, 512, 8)
	s.launches[0] = shader.Launch{Scratch: 8, Dispatches: []shader.Dispatch{first, second}}

	d := vktest.Open(t, vktest.Config{})
	assert.Equal(t, words(7, 14), apply(t, s.load(t, d).Run))
	assert.EqualValues(t, 1, d.Stats().Barriers)
}

func TestABufferMayExceedTheStorageRange(t *testing.T) {
	var limit int
	d := vktest.Open(t, vktest.Config{Config: vulkan.Config{Adjust: func(t *shader.Traits) {
		t.MaxStorageRange = min(t.MaxStorageRange, 1<<20)
		limit = t.MaxStorageRange
	}}})
	var s script
	x := s.param(2*limit+8, false)
	dispatch := s.axpy(s.result(8), 1, x, x)
	dispatch.Bindings[0].Offset = 2 * limit

	data := slices.Concat(words(1, 2), make([]byte, 2*limit-8), words(30, 40))
	out := make([]byte, 8)
	require.NoError(t, s.load(t, d).Run(t.Context(), []backend.Arg{{Buffer: upload(t, d, data)}}, host(out)))
	assert.Equal(t, words(31, 42), out)
}

func TestARecordingSurvivesTheArenaMoving(t *testing.T) {
	onEachPath(t, func(t *testing.T, d backend.Device) {
		small, large := chain(3, 0).load(t, d), chain(4, 1<<20).load(t, d)
		assert.Zero(t, d.Stats().Arena, "loading takes no arena")

		r := capture(t, small, nil)
		assert.EqualValues(t, 264, d.Stats().Arena)
		assert.Equal(t, words(4, 8), apply(t, r.Replay))

		assert.Equal(t, words(5, 10), apply(t, large.Run))
		bystander := upload(t, d, words(7, 7))
		assert.Equal(t, words(4, 8), apply(t, r.Replay))
		assert.EqualValues(t, 1<<20+264, d.Stats().Arena, "one arena, the size of the largest")

		d.Trim()
		assert.Zero(t, d.Stats().Arena)
		assert.EqualValues(t, 8, d.Stats().Live)
		assert.Equal(t, words(4, 8), apply(t, r.Replay))
		assert.Equal(t, words(5, 10), apply(t, large.Run))
		assert.Equal(t, words(7, 7), download(t, bystander, 8))
	})
}

func TestAReplayIsOneSubmissionAndNoAllocation(t *testing.T) {
	for _, cfg := range []vktest.Config{{}, {Staging: true, NonCoherent: true}} {
		for _, steps := range []int{10, 200} {
			d := vktest.Open(t, cfg)
			r := capture(t, chain(steps, 0).load(t, d), nil)
			params, results := host(words(1, 2)), host(words(0, 0))
			var err error
			const runs = 10
			allocations := testing.AllocsPerRun(runs-1, func() { err = r.Replay(t.Context(), params, results) })
			require.NoError(t, err)
			if !race { // under which sync.Pool drops things on purpose
				assert.Zero(t, allocations)
			}
			assert.Equal(t, words(uint32(steps+1), uint32(2*steps+2)), results[0].Host)
			assert.Equal(t, backend.Stats{
				Live: 264 + 512, Peak: 264 + 512, Arena: 264,
				Dispatches: int64(runs * steps), Barriers: int64(runs * (steps - 1)), Submissions: runs,
				Uploaded: runs * 8, Downloaded: runs * 8, Shaders: 1, Pipelines: 1, ShadersGenerated: 1,
			}, d.Stats())
		}
	}
}

func TestLongWorkIsCutIntoSubmissions(t *testing.T) {
	d := vktest.Open(t, vktest.Config{MaxWork: 6}) // three steps' worth
	r := capture(t, chain(10, 0).load(t, d), nil)
	assert.Equal(t, words(11, 22), apply(t, r.Replay))
	assert.EqualValues(t, 4, d.Stats().Submissions)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	d, other := vktest.Open(t, vktest.Config{}), vktest.Open(t, vktest.Config{})
	p := chain(2, 0).load(t, d)
	r := capture(t, p, nil)
	freed := upload(t, d, words(1, 2))
	freed.Free()
	for want, params := range map[string][]backend.Arg{
		"1 parameters and 1 results, but 0 and 1": nil,
		"parameter 0: it has 4 bytes":             host(words(1)),
		"parameter 0: the buffer has 4 bytes":     {{Buffer: upload(t, d, words(1))}},
		"another device":                          {{Buffer: upload(t, other, words(1, 2))}},
		"was freed":                               {{Buffer: freed}},
	} {
		assert.ErrorContains(t, p.Run(t.Context(), params, host(words(0, 0))), want)
		assert.ErrorContains(t, r.Replay(t.Context(), params, host(words(0, 0))), want)
	}
	assert.Equal(t, words(3, 6), apply(t, r.Replay))

	written := chain(1, 0)
	written.Params[0].Written = true
	_, err := written.load(t, d).Capture([]backend.Buffer{nil})
	assert.ErrorContains(t, err, "parameter 0 is written")
}

func TestDispatchesBeyondTheDevicesLimitsAreRefused(t *testing.T) {
	d := vktest.Open(t, vktest.Config{Config: vulkan.Config{Adjust: func(t *shader.Traits) {
		t.MaxStorageRange, t.MaxStorageBuffers, t.MaxGroups = 8, 4, [3]int{2, 2, 2}
	}}})
	for want, spoil := range map[string]func(*shader.Dispatch){
		"lies outside result0":     func(d *shader.Dispatch) { d.Bindings[2].Bytes = 12 },
		"cannot bind 12 bytes":     func(d *shader.Dispatch) { d.Bindings[0].Bytes = 12 },
		"cannot bind 8 bytes at 1": func(d *shader.Dispatch) { d.Bindings[0].Offset = 1 },
		"has 6 bindings":           func(d *shader.Dispatch) { d.Bindings = slices.Repeat(d.Bindings, 2) },
		"[2 3 1] workgroups":       func(d *shader.Dispatch) { d.Groups[1] = 3 },
	} {
		var s script
		x := s.param(64, false)
		spoil(s.axpy(s.result(8), 1, x, x))
		_, err := s.link(d)
		assert.ErrorContains(t, err, want)
	}
}

func TestManyGoroutinesOnSeveralDevices(t *testing.T) {
	var group sync.WaitGroup
	for _, cfg := range []vktest.Config{{}, {Staging: true, NonCoherent: true}} {
		d := vktest.Open(t, cfg)
		for i := range 6 {
			group.Go(func() {
				for round := range 5 {
					assert.NoError(t, useEverything(d, 2+i, 256*(i+6*round)))
				}
			})
		}
	}
	group.Wait()
}

// useEverything takes a chain through each method of a device.
func useEverything(d backend.Device, steps, offset int) error {
	p, err := chain(steps, offset).link(d)
	if err != nil {
		return err
	}
	defer p.Release()
	x, err := d.Alloc(8)
	if err != nil {
		return err
	}
	defer x.Free()
	if err := x.Write(words(1, 2)); err != nil {
		return err
	}
	r, err := p.Capture([]backend.Buffer{x})
	if err != nil {
		return err
	}
	defer r.Release()
	for _, run := range []func(_ context.Context, _, _ []backend.Arg) error{p.Run, r.Replay} {
		out := make([]byte, 8)
		if err := run(context.Background(), []backend.Arg{{Buffer: x}}, host(out)); err != nil {
			return err
		}
		if n := uint32(steps + 1); !slices.Equal(out, words(n, 2*n)) {
			return fmt.Errorf("%d steps gave %v, with %+v", steps, out, d.Stats())
		}
	}
	return nil
}

func BenchmarkCall(b *testing.B) {
	for _, steps := range []int{1, 100} {
		d, s := vktest.Open(b, vktest.Config{}), chain(steps, 0)
		p := s.load(b, d)
		r := capture(b, p, nil)
		params, results := host(words(1, 2)), host(words(0, 0))
		for _, phase := range []struct {
			name string
			do   func()
		}{
			{"load", func() { s.load(b, d).Release() }},
			{"capture", func() { capture(b, p, nil).Release() }},
			{"run", func() { require.NoError(b, p.Run(b.Context(), params, results)) }},
			{"replay", func() { require.NoError(b, r.Replay(b.Context(), params, results)) }},
		} {
			b.Run(fmt.Sprintf("%s/%d", phase.name, steps), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					phase.do()
				}
			})
		}
	}
}
