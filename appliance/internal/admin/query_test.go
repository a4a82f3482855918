package admin

import "testing"

func TestAnEndpointsBracketsMustEncloseItsAddress(t *testing.T) {
	for text, valid := range map[string]bool{
		"2001:db8::1": true, "[2001:db8::1]": true, "[2001:db8::1]:80": true, "192.0.2.1:80": true,
		"]192.0.2.1[": false, "[2001:db8::1": false, "[[2001:db8::1]]": false,
	} {
		if _, err := parseEndpoint(text); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}
