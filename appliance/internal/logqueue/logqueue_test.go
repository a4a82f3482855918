package logqueue

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
)

func TestAStalledReaderBlocksNobodyAndLearnsWhatItMissed(t *testing.T) {
	r, w := io.Pipe()
	q := New(w, slog.New(slog.NewTextHandler(w, nil)))
	defer q.Close()
	for range 2 * capacity {
		_, _ = io.WriteString(q, "line\n")
	}

	lines, read := bufio.NewScanner(r), 0
	for lines.Scan() && lines.Text() == "line" {
		read++
	}
	if !strings.HasSuffix(lines.Text(), fmt.Sprint("lostLines=", 2*capacity-read)) {
		t.Fatalf("after %d lines: %s", read, lines.Text())
	}
}
