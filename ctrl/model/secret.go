package model

import (
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// SecretText returns the content of a file or a Kubernetes Secret as text, without the byte order mark that
// some editors write. After a mark of UTF-16 the text is decoded. Any other bytes stay as they are, even if they
// are not UTF-8, because a key may be random bytes.
func SecretText(content []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // these transformers refuse no input
	return string(text)
}

// A Secret is hidden from fmt and from encoders. Only a conversion to string gives its text.
type Secret string

const hidden = "(hidden)"

// Format hides s.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// MarshalText hides s.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }
