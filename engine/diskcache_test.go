package engine_test

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
)

// cacheUser is a process that computes Factor·5 on Vulkan, with a disk cache.
type cacheUser struct {
	Cache    string
	Factor   float64 // the default is 2
	Device   string  // the default is the one that tests use
	Plain    bool
	FullDisk bool

	executable string // the default is this one
	env        []string
}

type cacheReport struct {
	Result []float32
	Work   engine.Work
	Device engine.DeviceInfo
}

const (
	cacheUserVariable = "REPRISE_TEST_CACHE_USER"
	cacheUserKernels  = 2
)

// fillDisk makes the process's writes fail part of the way. It is nil on systems
// where a test cannot.
var fillDisk func() error

// cacheCounts is hits, misses, shaders generated and kernels compiled.
type cacheCounts [4]int64

var (
	coldStart = cacheCounts{0, cacheUserKernels, cacheUserKernels, cacheUserKernels}
	warmStart = cacheCounts{cacheUserKernels, 0, 0, cacheUserKernels}
)

func (r cacheReport) counts() cacheCounts {
	return cacheCounts{r.Work.CacheHits, r.Work.CacheMisses, r.Work.ShadersGenerated, r.Work.Shaders}
}

// run runs the process, and checks its result.
func (u cacheUser) run(t *testing.T) (r cacheReport) {
	t.Helper()
	u.Factor = cmp.Or(u.Factor, 2)
	u.Device = cmp.Or(u.Device, vktest.Spec(t))
	request, err := json.Marshal(u)
	assert.NoError(t, err)
	cmd := exec.Command(cmp.Or(u.executable, os.Args[0]), "-test.run=^TestASecondProcessGeneratesNoShader$")
	cmd.Env = append(append(os.Environ(), u.env...), cacheUserVariable+"="+string(request))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if assert.NoError(t, err, "%s%s", out, &stderr) {
		assert.NoError(t, json.NewDecoder(strings.NewReader(string(out))).Decode(&r), "%s", out)
		assert.Equal(t, []float32{float32(5 * u.Factor)}, r.Result)
	}
	return r
}

// beCacheUser is the other side of run.
func beCacheUser(t *testing.T, request string) {
	var u cacheUser
	require.NoError(t, json.Unmarshal([]byte(request), &u))
	t.Setenv("REPRISE_CACHE_DIR", u.Cache)
	var opts []engine.Option
	if u.Plain {
		opts = append(opts, engine.PlainKernels())
	}
	compute := func(opts ...engine.Option) cacheReport {
		e := enginetest.Open(t, u.Device, opts...)
		ctx := engine.WithMode(t.Context(), engine.Captured)
		scale := engine.Compile(e, func(_ scope, x T) T { return x.Scale(u.Factor) }, engine.Name("f"))
		sum := engine.Compile(e, func(_ scope, x T) T { return x.Sum(0) })
		result := floats(t, call(ctx, t, scale, call(ctx, t, sum, vec(2, 3))))
		report := cacheReport{result, e.Work(), e.Device()}
		require.NoError(t, e.Close())
		return report
	}
	if u.FullDisk {
		// lavapipe's memory is a file too, which must grow before the limit is set.
		compute(engine.CacheDir(""))
		require.NoError(t, fillDisk())
	}
	require.NoError(t, json.NewEncoder(os.Stdout).Encode(compute(opts...)))
}

// cacheFiles lists all the files in a cache.
func cacheFiles(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	require.NoError(t, err)
	return files
}

func TestASecondProcessGeneratesNoShader(t *testing.T) {
	if request := os.Getenv(cacheUserVariable); request != "" {
		beCacheUser(t, request)
		return
	}
	u := cacheUser{Cache: t.TempDir()}
	assert.Equal(t, coldStart, u.run(t).counts())
	assert.Equal(t, warmStart, u.run(t).counts())
}

func TestFunctionsOfOneNameKeepTheirOwnResults(t *testing.T) {
	dir := t.TempDir()
	assert.Equal(t, []float32{10}, cacheUser{Cache: dir, Factor: 2}.run(t).Result)
	second := cacheUser{Cache: dir, Factor: 3}.run(t)
	assert.Equal(t, []float32{15}, second.Result)
	assert.NotZero(t, second.Work.CacheHits, "they share the sum")
}

func TestEightProcessesFillOneCache(t *testing.T) {
	u := cacheUser{Cache: filepath.Join(t.TempDir(), "not", "yet"), Device: vktest.Spec(t)}
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() { u.run(t) })
	}
	all.Wait()
	assert.Equal(t, warmStart, u.run(t).counts())
	assert.Len(t, cacheFiles(t, u.Cache), cacheUserKernels)
}

func TestDamageIsACountedMissAndIsRepaired(t *testing.T) {
	u := cacheUser{Cache: t.TempDir()}
	u.run(t)
	files := cacheFiles(t, u.Cache)
	require.Len(t, files, cacheUserKernels)

	require.NoError(t, os.Truncate(files[0], 100))
	data, err := os.ReadFile(files[1])
	require.NoError(t, err)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(files[1], data, 0o600))
	stray := filepath.Join(filepath.Dir(files[0]), "notes.txt")
	require.NoError(t, os.WriteFile(stray, []byte("mine"), 0o600))

	assert.Equal(t, coldStart, u.run(t).counts())
	assert.Equal(t, warmStart, u.run(t).counts())
	assert.FileExists(t, stray)
}

func TestACacheThatCannotBeWrittenIsACountedMiss(t *testing.T) {
	t.Run("a file in the way", func(t *testing.T) {
		u := cacheUser{Cache: filepath.Join(t.TempDir(), "file")}
		require.NoError(t, os.WriteFile(u.Cache, nil, 0o600))
		assert.Equal(t, coldStart, u.run(t).counts())
		assert.FileExists(t, u.Cache)
	})
	t.Run("read-only", func(t *testing.T) {
		if os.Geteuid() <= 0 {
			t.Skip("a folder's mode stops neither root nor Windows")
		}
		u := cacheUser{Cache: t.TempDir()}
		require.NoError(t, os.Chmod(u.Cache, 0o500))
		assert.Equal(t, coldStart, u.run(t).counts())
		assert.Empty(t, cacheFiles(t, u.Cache))
	})
	t.Run("a full disk", func(t *testing.T) {
		if fillDisk == nil {
			t.Skip("this system has no limit on a process's files")
		}
		// A device that validates loads the driver anew, with new memory.
		u := cacheUser{Cache: t.TempDir(), FullDisk: true, env: []string{"MESA_SHADER_CACHE_DISABLE=true", "REPRISE_VULKAN_VALIDATE=0", "REPRISE_SPIRV_DIR="}}
		assert.Equal(t, coldStart, u.run(t).counts())
		assert.Empty(t, cacheFiles(t, u.Cache))
		u.FullDisk, u.env = false, nil
		assert.Equal(t, coldStart, u.run(t).counts())
		assert.Equal(t, warmStart, u.run(t).counts())
	})
}

func TestAnotherBuildDeviceOrDriverMisses(t *testing.T) {
	dir := t.TempDir()
	first := cacheUser{Cache: dir}.run(t).Device

	program, err := os.ReadFile(os.Args[0])
	require.NoError(t, err)
	copied := cacheUser{Cache: dir, executable: filepath.Join(t.TempDir(), filepath.Base(os.Args[0]))}
	require.NoError(t, os.WriteFile(copied.executable, program, 0o700))
	assert.Equal(t, warmStart, copied.run(t).counts(), "the same build elsewhere")
	if runtime.GOOS != "darwin" { // where it would lose its signature
		require.NoError(t, os.WriteFile(copied.executable, append(program, 0), 0o700))
		assert.Equal(t, coldStart, copied.run(t).counts(), "another build")
	}

	others := []cacheUser{{Cache: dir, Plain: true}}
	if strings.HasPrefix(first.Name, "llvmpipe") && !strings.Contains(first.Name, "128 bits") {
		others = append(others, cacheUser{Cache: dir, env: []string{"LP_NATIVE_VECTOR_WIDTH=128"}})
	}
	seen := map[string]bool{first.Name + first.Driver: true}
	for _, d := range engine.Devices() {
		if d.Spec != "cpu" && !seen[d.Name+d.Driver] {
			seen[d.Name+d.Driver] = true
			others = append(others, cacheUser{Cache: dir, Device: d.Spec})
		}
	}
	for _, u := range others {
		assert.Equal(t, coldStart, u.run(t).counts(), "%+v", u)
	}
}

func TestTheCacheFolderIsTheOptionsOrTheEnvironmentsOrTheUsers(t *testing.T) {
	folder := func(opts ...engine.Option) string {
		info, err := engine.DiskCache(opts...)
		require.NoError(t, err)
		return info.Dir
	}
	assert.Empty(t, folder(), "tests have none")

	home := t.TempDir()
	t.Chdir(home)
	for value, want := range map[string]string{"": "", "OFF": "", home + "\r\n": home, "here": filepath.Join(home, "here")} {
		t.Setenv("REPRISE_CACHE_DIR", value)
		assert.Equal(t, want, folder())
		assert.Equal(t, filepath.Join(home, "mine"), folder(engine.CacheDir("mine")))
		assert.Empty(t, folder(engine.CacheDir("")))
	}

	require.NoError(t, os.Unsetenv("REPRISE_CACHE_DIR"))
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(name, home)
	}
	base, err := os.UserCacheDir()
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(base, "reprise"), folder())
}

func TestTheCacheFolderIsMadeOnlyForAVulkanKernel(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		dir := filepath.Join(t.TempDir(), "cache")
		require.NoError(t, open(engine.CacheDir(dir)).Close())
		assert.NoDirExists(t, dir)

		e := open(engine.CacheDir(dir))
		call(t.Context(), t, engine.Compile(e, triple), vec(1, 2))
		require.NoError(t, e.Close())
		_, err := os.Stat(dir)
		assert.Equal(t, e.Device().Spec != "cpu", err == nil)
	})
}
