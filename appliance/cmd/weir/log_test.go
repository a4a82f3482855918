package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAStalledReaderBlocksNobodyAndLearnsWhatItMissed(t *testing.T) {
	r, w := io.Pipe()
	q := newLogQueue(w, "text")
	defer q.flush()
	for range 2 * queuedLines {
		_, _ = io.WriteString(q, "line\n")
	}

	lines, read := bufio.NewScanner(r), 0
	for lines.Scan() && lines.Text() == "line" {
		read++
	}
	if !strings.HasSuffix(lines.Text(), fmt.Sprint("lostLines=", 2*queuedLines-read)) {
		t.Fatalf("after %d lines: %s", read, lines.Text())
	}
}
