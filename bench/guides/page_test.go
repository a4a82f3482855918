package guides

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// A block is one fenced block of a page. Its language is yaml for a file, sh for commands, and console for a command
// that changes nothing, with its output.
type block struct {
	language string
	text     string
	used     bool
}

// A page is a guide's files and commands.
type page struct {
	t      *testing.T
	name   string
	blocks []*block
}

// read takes the blocks that name a language. The others are diagrams, and the routers' configurations, which
// bench/router compares with those that it runs.
func read(t *testing.T, name string) *page {
	t.Helper()
	text, err := os.ReadFile("../../docs/guides/" + name)
	lab.Check(t, err)
	p := &page{t: t, name: name}
	for _, match := range fenced.FindAllStringSubmatch(string(text), -1) {
		if match[1] != "" {
			p.blocks = append(p.blocks, &block{language: match[1], text: match[2]})
		}
	}
	return p
}

// follow reads a guide, and fails the test at its end if it has left a block out.
func follow(t *testing.T, name string) *page {
	t.Helper()
	p := read(t, name)
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		for _, b := range p.blocks {
			if !b.used {
				t.Errorf("%s has a block that the test does not use:\n%s", name, b.text)
			}
		}
	})
	return p
}

// block returns the text of the only block in a language that has the given words.
func (p *page) block(language, words string) string {
	p.t.Helper()
	var found []*block
	for _, b := range p.blocks {
		if b.language == language && strings.Contains(b.text, words) {
			found = append(found, b)
		}
	}
	if len(found) != 1 {
		p.t.Fatalf("%s has %d %s blocks with %q, want one", p.name, len(found), language, words)
	}
	found[0].used = true
	return found[0].text
}

func (p *page) config() string               { return p.block("yaml", "# "+configFile+"\n") }
func (p *page) commands(words string) string { return p.block("sh", words) }
func (p *page) example(words string) string  { return p.block("console", words) }
