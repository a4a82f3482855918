// Package yamltext surrounds the YAML parser: it refuses text that would exhaust the parser's memory, and words the
// parser's errors for people. It does not know what the text means.
package yamltext

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// MaxValues is the most values that a text may have.
const MaxValues = 2_000_000

// CheckDensity bounds the parser's memory. The parser builds a whole tree before anything can count its nodes, but it
// makes at most two nodes for each separator.
func CheckDensity(name string, text []byte) error {
	separators := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			separators++
		case ':', '-', '?':
			if i+1 < len(text) && text[i+1] <= ' ' {
				separators++
			}
		}
	}
	if separators > MaxValues {
		return fmt.Errorf("%s: has more than %d values and separators", name, MaxValues)
	}
	return nil
}

var syntaxPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// SyntaxError rewrites an error of the parser as "NAME:LINE: message", and keeps secrets out of it.
func SyntaxError(name string, err error) error {
	match := syntaxPrefix.FindStringSubmatch(err.Error())
	if line := match[1]; line != "" {
		name += ":" + line
	}
	message := strings.TrimPrefix(err.Error(), match[0])
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces, not tabs, and quote a value that starts with a symbol"
	}
	if strings.HasPrefix(message, "unknown anchor") { // the anchor's name may be a password
		message = "an alias names no anchor; quote a value that starts with *"
	}
	return fmt.Errorf("%s: %s", name, message)
}

var pasteArtefact = regexp.MustCompile("(?m)^```|(^ *|[:-])\u00a0")

// PasteError names what a copy from a web page has left in text, or returns nil. It explains why a text has failed to
// parse, and is no reason to refuse one that has not.
func PasteError(name string, text []byte) error {
	at := pasteArtefact.FindIndex(text)
	if at == nil {
		return nil
	}
	line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
	if text[at[0]] == '`' {
		return fmt.Errorf("%s:%d: has a Markdown fence; remove that line", name, line)
	}
	return fmt.Errorf("%s:%d: has a no-break space, which YAML takes for text; type a plain one", name, line)
}
