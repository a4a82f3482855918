package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestAFileThatWouldGrowIsRefusedInLittleMemory(t *testing.T) {
	for want, text := range map[string]string{
		"values and separators": "labels: {" + strings.Repeat("a,", maxFileSize/2-10) + "}",
		"max depth":             "vips: " + strings.Repeat("[", 100_000),
		"too many": "interface: e\nvips:\n- &v {address: 192.0.2.1, port: 1, backends: [" +
			strings.Repeat("{address: 10.0.0.1},", 2000) + "]}\n" + strings.Repeat("- *v\n", 40_000),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := parse("f", []byte(text))
		runtime.ReadMemStats(&after)
		used := (after.TotalAlloc - before.TotalAlloc) >> 20
		if !strings.Contains(fmt.Sprint(err), want) || used > 512 {
			t.Errorf("%s: got %.200v, with %d MiB", want, err, used)
		}
	}
}
