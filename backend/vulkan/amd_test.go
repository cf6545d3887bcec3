//go:build linux && !novulkan

package vulkan_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/shader"
	"github.com/reprise/reprise/internal/vktest"
)

// familyVariable has RADV, Mesa's driver for AMD, compile for a card that is not there.
const familyVariable = "RADV_FORCE_FAMILY"

// assemblyVariable names a folder that is to have each shader's assembly.
const assemblyVariable = "REPRISE_TEST_ASSEMBLY"

// RADV's names for its statistics.
var (
	spillStatistics = []string{"Spilled VGPRs", "Spilled SGPRs", "Scratch size"}
	shownStatistics = slices.Concat([]string{"VGPRs", "SGPRs", "LDS size", "Subgroups per SIMD", "Instructions"}, spillStatistics)
)

// With -v this prints each shader's registers, shared memory and occupancy.
func TestAMDCompilesWorkloadsWithoutSpills(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	for _, family := range []string{"polaris10", "navi21", "gfx1100"} { // GCN 4, RDNA 2, RDNA 3
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			if !onRADV(t, family) {
				return
			}
			var fresh []vulkan.Compiled
			eng := openCompiler(t, nil, &fresh)
			for _, w := range workloads {
				t.Run(w.name, func(t *testing.T) {
					fresh = nil
					w.compile(t, eng)
					require.NotEmpty(t, fresh)
					t.Log("the shaders that no workload above has:\n" + tabulate(fresh))
					assert.Empty(t, spills(t, fresh))
					assert.Zero(t, eng.Work().Rejected, "a refused kernel's replacement would hide it")
					saveAssembly(t, fresh)
				})
			}
		})
	}
}

// A software driver's tiles are far more than a GPU's registers hold.
func TestAMDSpillsAnOverlargeTile(t *testing.T) {
	t.Parallel()
	if !onRADV(t, "polaris10") {
		return
	}
	var compiled []vulkan.Compiled
	attending(128)(t, openCompiler(t, func(t *shader.Traits) { t.Software = true }, &compiled))
	assert.NotEmpty(t, spills(t, compiled))
}

// onRADV reports whether the process has RADV for a family as its driver. If not,
// it runs the test in a child that has, since a process loads its drivers once.
func onRADV(t *testing.T, family string) bool {
	const childVariable = "REPRISE_TEST_RADV_CHILD"
	if os.Getenv(childVariable) != "" {
		return true
	}
	manifests, _ := filepath.Glob("/usr/share/vulkan/icd.d/radeon_icd*.json")
	if len(manifests) == 0 {
		vktest.Missing(t, "AMD's compiler is missing: install the package mesa-vulkan-drivers")
	}
	drivers := strings.Join(manifests, ":")

	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+pattern, fmt.Sprint("-test.v=", testing.Verbose()))
	child.Env = append(os.Environ(), childVariable+"=1", familyVariable+"="+family,
		"VK_ICD_FILENAMES="+drivers, "VK_DRIVER_FILES="+drivers, "MESA_SHADER_CACHE_DISABLE=true",
		"LD_LIBRARY_PATH=", "REPRISE_VULKAN_VALIDATE=0") // the system's driver needs the system's libraries
	output, err := child.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	return false
}

// openCompiler returns an engine that runs nothing, and adds each shader to a list.
func openCompiler(t *testing.T, adjust func(*shader.Traits), list *[]vulkan.Compiled) *engine.Engine {
	vulkan.CompileOnly(adjust, os.Getenv(assemblyVariable) != "", func(c vulkan.Compiled) { *list = append(*list, c) })
	eng, err := engine.Open(engine.Device("vulkan"))
	require.NoError(t, err)
	require.Contains(t, strings.ToLower(eng.Device().Name), os.Getenv(familyVariable))
	return eng
}

// spills describes each use of memory in place of registers.
func spills(t *testing.T, shaders []vulkan.Compiled) (found []string) {
	for _, s := range shaders {
		for _, name := range spillStatistics {
			require.Contains(t, s.Statistics, name)
			if n := s.Statistics[name]; n != 0 {
				found = append(found, fmt.Sprintf("%s: %s is %d", s.Name, name, n))
			}
		}
	}
	return found
}

func tabulate(shaders []vulkan.Compiled) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Kernel\tWorkgroups\t%s\n", strings.Join(shownStatistics, "\t"))
	for _, s := range shaders {
		fmt.Fprintf(table, "%s\t%d", s.Name, s.Groups)
		for _, name := range shownStatistics {
			fmt.Fprintf(table, "\t%d", s.Statistics[name])
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // into memory
	return text.String()
}

func saveAssembly(t *testing.T, shaders []vulkan.Compiled) {
	root := os.Getenv(assemblyVariable)
	if root == "" {
		return
	}
	dir := filepath.Join(root, t.Name())
	require.NoError(t, os.MkdirAll(dir, 0o777))
	for i, s := range shaders {
		name := fmt.Sprintf("%02d_%s.s", i, strings.ReplaceAll(s.Name, " ", "_"))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(s.Listings["Assembly"]), 0o666))
	}
}
