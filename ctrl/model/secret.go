package model

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// SecretText returns the content of a file or a Kubernetes Secret as text, without the byte order mark that
// some editors write. Bytes that are not UTF-8 stay as they are, because a key may be random bytes.
func SecretText(content []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // these transformers refuse no input
	return string(text)
}
