package model

import "testing"

func TestASecretLosesItsByteOrderMarkAndNothingElse(t *testing.T) {
	for content, want := range map[string]string{
		"":                        "",
		"\ufeff":                  "",
		"a":                       "a",
		"\ufeffhunter2\r\n":       "hunter2\r\n",
		"hunter\ufeff2":           "hunter\ufeff2",
		"\x80\xff\xc3 key":        "\x80\xff\xc3 key",
		"\ufeff\x80\xff\xc3 key":  "\x80\xff\xc3 key",
		"\xff\xfek\x00e\x00y\x00": "key",
	} {
		if got := SecretText([]byte(content)); got != want {
			t.Errorf("%q became %q, want %q", content, got, want)
		}
	}
}

// A template that copies a password from a file into the configuration brings the file's mark along.
func TestAnInlinePasswordLosesItsByteOrderMark(t *testing.T) {
	got, err := ParseSecret("\ufeffhunter2\r\n")
	if err != nil || got != "hunter2" {
		t.Errorf("got %q, %v", string(got), err)
	}
}
