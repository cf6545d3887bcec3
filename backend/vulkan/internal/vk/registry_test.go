package vk

import (
	"encoding/xml"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// registry is the part of Khronos's vk.xml that defines the binary interface.
type registry struct {
	Types []struct {
		Name     string   `xml:"name,attr"`
		Declared string   `xml:"name"`
		Category string   `xml:"category,attr"`
		Base     string   `xml:"type"`
		Members  []member `xml:"member"`
	} `xml:"types>type"`
	Core       []enum `xml:"enums>enum"`
	Promoted   []enum `xml:"feature>require>enum"`
	Extensions []struct {
		Number int    `xml:"number,attr"`
		Enums  []enum `xml:"require>enum"`
	} `xml:"extensions>extension"`
}

type member struct {
	API  string `xml:"api,attr"`
	Type string `xml:"type"`
	Name string `xml:"name"`
	Enum string `xml:"enum"` // an array's length, if it has a name
	Text string `xml:",chardata"`
}

type enum struct {
	Name      string `xml:"name,attr"`
	Value     string `xml:"value,attr"`
	Bit       *int   `xml:"bitpos,attr"`
	Offset    *int   `xml:"offset,attr"`
	Extension int    `xml:"extnumber,attr"`
	Dir       string `xml:"dir,attr"`
}

// fold makes our name for a thing and Vulkan's the same.
func fold(name string) string {
	return strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(name, "_", "")), "vk")
}

func readRegistry(t *testing.T) *registry {
	for _, root := range []string{os.Getenv("VULKAN_SDK"), "/usr"} {
		data, err := os.ReadFile(filepath.Join(root, "share/vulkan/registry/vk.xml"))
		// Older registries lack the newest struct that we use.
		if err == nil && strings.Contains(string(data), "VkLayerSettingEXT") {
			r := new(registry)
			require.NoError(t, xml.Unmarshal(data, r))
			return r
		}
	}
	const missing = "no vk.xml of version 1.3.272 or later: install the Vulkan headers, and set VULKAN_SDK to their prefix"
	if os.Getenv("CI") == "true" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return nil
}

// values returns the value of each constant, as Go would print it.
func (r *registry) values() map[string]string {
	values := map[string]string{}
	add := func(enums []enum, extension int) {
		for _, e := range enums {
			value := e.Value
			if n, err := strconv.ParseInt(value, 0, 64); err == nil {
				value = strconv.FormatInt(n, 10)
			}
			if e.Bit != nil {
				value = strconv.FormatUint(1<<*e.Bit, 10)
			}
			if e.Offset != nil {
				if e.Extension == 0 {
					e.Extension = extension
				}
				value = e.Dir + strconv.Itoa(1e9+1000*(e.Extension-1)+*e.Offset)
			}
			if value != "" {
				values[fold(e.Name)] = value
			}
		}
	}
	add(r.Core, 0)
	add(r.Promoted, 0)
	for _, x := range r.Extensions {
		add(x.Enums, x.Number)
	}
	return values
}

// layout is where a 64-bit C compiler puts a type, and each member of it.
type layout struct {
	size, align int64
	members     map[string][2]int64 // offset and size
}

var scalars = map[string]int64{
	"char": 1, "uint8_t": 1, "int32_t": 4, "uint32_t": 4, "float": 4, "vkflags": 4,
	"uint64_t": 8, "size_t": 8, "vkflags64": 8,
}

func (r *registry) layout(t *testing.T, name string, values map[string]string) layout {
	if size := scalars[strings.ToLower(name)]; size > 0 {
		return layout{size: size, align: size}
	}
	if strings.HasPrefix(name, "PFN_") {
		return layout{size: 8, align: 8}
	}
	for _, typ := range r.Types {
		if !strings.EqualFold(typ.Name+typ.Declared, name) {
			continue
		}
		switch typ.Category {
		case "enum":
			return layout{size: 4, align: 4}
		case "handle", "union": // no union that we use has a larger member
			return layout{size: 8, align: 8}
		case "struct":
			return r.structLayout(t, typ.Members, values)
		}
		return r.layout(t, typ.Base, values)
	}
	require.Fail(t, "the registry has no "+name)
	return layout{}
}

var digits = regexp.MustCompile(`\d+`)

func (r *registry) structLayout(t *testing.T, members []member, values map[string]string) layout {
	whole := layout{members: map[string][2]int64{}}
	for _, m := range members {
		if m.API == "vulkansc" {
			continue
		}
		part := layout{size: 8, align: 8}
		if !strings.Contains(m.Text, "*") {
			part = r.layout(t, m.Type, values)
		}
		if length, err := strconv.ParseInt(values[fold(m.Enum)]+digits.FindString(m.Text), 10, 64); err == nil {
			part.size *= length
		}
		offset := (whole.size + part.align - 1) / part.align * part.align
		whole.members[fold(m.Name)] = [2]int64{offset, part.size}
		whole.size, whole.align = offset+part.size, max(whole.align, part.align)
	}
	whole.size = (whole.size + whole.align - 1) / whole.align * whole.align
	return whole
}

type unsafeOnly struct{}

func (unsafeOnly) Import(string) (*types.Package, error) { return types.Unsafe, nil }

// declarations returns all that some files declare, so that none can be forgotten.
func declarations(t *testing.T, pattern string) []types.Object {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	files := token.NewFileSet()
	var parsed []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(files, path, nil, 0)
		require.NoError(t, err)
		parsed = append(parsed, file)
	}
	pkg, err := (&types.Config{Importer: unsafeOnly{}}).Check("vk", files, parsed, nil)
	require.NoError(t, err)
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		objects = append(objects, pkg.Scope().Lookup(name))
	}
	require.NotEmpty(t, objects)
	return objects
}

func TestConstantsMatchTheRegistry(t *testing.T) {
	values := readRegistry(t).values()
	for _, c := range declarations(t, "*constants.go") {
		ours := c.(*types.Const).Val()
		assert.Equal(t, values[fold(c.Name())], ours.ExactString(), c.Name())
	}
}

func TestStructsMatchTheRegistry(t *testing.T) {
	r := readRegistry(t)
	values, sizes := r.values(), types.SizesFor("gc", "amd64")
	for _, s := range declarations(t, "*structs.go") {
		want := r.layout(t, "Vk"+s.Name(), values)
		assert.Equal(t, want.size, sizes.Sizeof(s.Type()), s.Name())

		fields := slices.Collect(s.Type().Underlying().(*types.Struct).Fields())
		for i, offset := range sizes.Offsetsof(fields) {
			if f := fields[i]; f.Name() != "_" {
				assert.Equal(t, want.members[fold(f.Name())], [2]int64{offset, sizes.Sizeof(f.Type())}, "%s.%s", s.Name(), f.Name())
			}
		}
	}
}
