package guides

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// prose returns a Markdown file without its fenced blocks, whose comments would pass for headings.
func prose(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	lab.Check(t, err)
	return fenced.ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does.
func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		name := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	var pages []string
	for _, folder := range []string{"../..", "../../docs", "../../docs/guides"} {
		found, err := filepath.Glob(folder + "/*.md")
		lab.Check(t, err)
		lab.Check(t, lab.Equal(folder+" has pages", len(found) > 0, true))
		pages = append(pages, found...)
	}
	for _, from := range pages {
		for _, match := range link.FindAllStringSubmatch(prose(t, from), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			to := from
			if file != "" {
				to = filepath.Join(filepath.Dir(from), file)
			}
			if _, err := os.Stat(to); err != nil {
				t.Errorf("%s links to %s: %v", from, match[1], err)
			} else if anchor != "" && !slices.Contains(anchors(prose(t, to)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", from, match[1])
			}
		}
	}
}
