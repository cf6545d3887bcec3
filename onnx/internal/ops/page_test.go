package ops

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	pagePath    = "../../../docs/onnx-ops.md"
	pageCommand = "go test ./onnx/internal/ops -run TheManual -rewrite"
)

var rewritePage = flag.Bool("rewrite", false, "write docs/onnx-ops.md from the table")

const pageHead = `# ONNX ops

These are the ops that an [ONNX model](onnx.md) may have, each from the opset shown. An attribute that is not listed is refused at load, and so
are some values of those that are. Any other op loads only if the file defines it as a function.

This page is generated, by ` + "`" + pageCommand + "`" + `.
`

func TestTheManualListsTheTable(t *testing.T) {
	if *rewritePage {
		require.NoError(t, os.WriteFile(pagePath, []byte(pageOfOps()), 0o666))
	}
	written, err := os.ReadFile(pagePath)
	require.NoError(t, err)
	require.Equal(t, pageOfOps(), strings.ReplaceAll(string(written), "\r\n", "\n"), "run: "+pageCommand)
}

func pageOfOps() string {
	byDomain := make(map[string][]string)
	for _, r := range Rows() {
		rows := table[[2]string{r.Domain, r.Name}]
		if r != rows[0] {
			continue
		}
		attrs := make(Attrs)
		for _, r := range rows {
			maps.Copy(attrs, r.Attrs)
		}
		line := fmt.Sprintf("| `%s` | %d | %s |\n", r.Name, r.Since, strings.Join(slices.Sorted(maps.Keys(attrs)), ", "))
		byDomain[r.Domain] = append(byDomain[r.Domain], line)
	}
	page := pageHead
	for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
		page += fmt.Sprintf("\n## %s\n\n%d ops", cmp.Or(domain, "ai.onnx"), len(byDomain[domain]))
		if newest, limited := Newest[domain]; limited {
			page += fmt.Sprintf(", up to opset %d", newest)
		}
		page += ".\n\n| Op | From | Attributes |\n|---|---|---|\n" + strings.Join(byDomain[domain], "")
	}
	return page
}
