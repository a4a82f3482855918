package config

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-lb/weir/appliance/internal/keys"
)

var repository = os.DirFS("../../..")

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// examples returns the sample file, and the manual's YAML blocks other than Kubernetes manifests.
func examples(t *testing.T) map[string]string {
	t.Helper()
	const sample = "deploy/examples/weir.yaml"
	files := map[string]string{sample: readText(t, sample)}
	pages, _ := fs.Glob(repository, "docs/*.md")
	guides, _ := fs.Glob(repository, "docs/*/*.md")
	for _, page := range append(append(pages, guides...), "README.md") {
		for i, block := range yamlBlock.FindAllStringSubmatch(readText(t, page), -1) {
			if !strings.HasPrefix(block[1], "apiVersion:") {
				files[fmt.Sprintf("%s, block %d", page, i+1)] = block[1]
			}
		}
	}
	if len(files) < 8 {
		t.Fatalf("found only %d examples", len(files))
	}
	return files
}

// A row is a key as a table of the manual lists it. Its path starts at the mapping that the table is about.
type row struct {
	path    string
	restart bool
}

var backticked = regexp.MustCompile("`([^`]+)`")

// keyTables returns the tables of a page whose first column is headed Key.
func keyTables(page string) [][]row {
	var tables [][]row
	var header []string // nil outside a table
	for line := range strings.Lines(page) {
		cells := strings.Split(strings.TrimSpace(line), "|")[1:]
		switch {
		case !strings.HasPrefix(line, "|"):
			header = nil
		case header == nil:
			header = cells
			tables = append(tables, nil)
		case strings.HasPrefix(strings.TrimSpace(header[0]), "Key"):
			column := slices.IndexFunc(header, func(h string) bool { return strings.Contains(h, "restart") })
			restart := column >= 0 && strings.TrimSpace(cells[column]) != ""
			for _, name := range backticked.FindAllStringSubmatch(cells[0], -1) {
				last := &tables[len(tables)-1]
				*last = append(*last, row{strings.ReplaceAll(name[1], "[]", ""), restart})
			}
		}
	}
	return slices.DeleteFunc(tables, func(rows []row) bool { return len(rows) == 0 })
}

// subject returns the prefix of the mapping that has most of a table's keys. So the test need not know the headings.
func subject(table []row, schemas map[string]*keys.Schema) string {
	prefixes := []string{""}
	for _, path := range slices.Sorted(maps.Keys(schemas)) {
		prefixes = append(prefixes, path+".")
	}
	matches := func(prefix string) (n int) {
		for _, r := range table {
			if schemas[prefix+r.path] != nil {
				n++
			}
		}
		return n
	}
	return slices.MaxFunc(prefixes, func(a, b string) int { return matches(a) - matches(b) })
}

func TestTheManualListsEveryKeyAndNoOther(t *testing.T) {
	const page = "docs/configuration.md"
	schemas := make(map[string]*keys.Schema)
	for _, k := range allKeys() {
		schemas[k.path] = k.schema
	}
	// One entry may serve in several places, as those of a VIP do in a forward. The manual need list it only once.
	entry := func(path string) string {
		return path[strings.LastIndex(path, ".")+1:] + ": " + schemas[path].Description
	}

	listed := make(map[string]bool)
	for _, table := range keyTables(readText(t, page)) {
		prefix := subject(table, schemas)
		for _, r := range table {
			path := prefix + r.path
			if schemas[path] == nil {
				t.Errorf("%s lists %s, which is no key", page, path)
				continue
			}
			if schemas[path].Restart != r.restart {
				t.Errorf("%s is wrong about whether %s needs a restart", page, path)
			}
			// A row for workers.cpus also lists workers.
			parts := strings.Split(r.path, ".")
			for i := range parts {
				listed[entry(prefix+strings.Join(parts[:i+1], "."))] = true
			}
		}
	}
	for _, k := range allKeys() {
		if !listed[entry(k.path)] {
			t.Errorf("%s lacks the key %s", page, k.path)
		}
	}
}
