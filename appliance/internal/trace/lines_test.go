package trace

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/weir-lb/weir/fastpath"
)

func TestAHeaderThatIsCutShortShowsNoMadeUpValues(t *testing.T) {
	syn, _ := hex.DecodeString("020000000001020000000002" + "0800" + "450000280000400040060000c6336402c0000264" +
		"9c401b580000000700000000" + "5002ffff00000000")
	for length, want := range map[int]string{
		54: " 198.51.100.2:40000 > 192.0.2.100:7000 tcp [S] seq 7 ack 0, 54 bytes",
		40: " 198.51.100.2 > 192.0.2.100 tcp (cut short), 54 bytes",
		20: "in   54 bytes",
	} {
		if got := Line(fastpath.CapturedPacket{Frame: syn[:length], Length: len(syn)}); !strings.HasSuffix(got, want) {
			t.Errorf("%d bytes: got %q, want %q", length, got, want)
		}
	}
}
