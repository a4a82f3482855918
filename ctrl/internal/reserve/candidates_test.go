package reserve

import (
	"fmt"
	"testing"
)

func TestCandidatesComeFromTheTopInTheParityThatConnectTriesLast(t *testing.T) {
	for want, c := range map[string]struct {
		ephemeral []uint16
		limit     int
	}{
		"[11 13 17]": {[]uint16{10, 11, 12, 13, 14, 15, 16, 17}, 9},
		"[13 17]":    {[]uint16{10, 11, 12, 13, 14, 15, 16, 17}, 2},
		"[12 14 16]": {[]uint16{11, 12, 13, 14, 15, 16, 17}, 9},
		"[17 19]":    {[]uint16{10, 11, 13, 17, 19}, 9},
		"[]":         {[]uint16{10}, 9},
	} {
		got := Candidates(c.ephemeral, c.ephemeral[0], c.limit, func(port uint16) bool { return port == 15 })
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
