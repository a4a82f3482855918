package fragment

import (
	"bytes"
	"testing"
)

func TestAHeldFrameComesBackWholeOrNotAtAll(t *testing.T) {
	var (
		r           = new(ring)
		held, flood chain
	)
	want := bytes.Repeat([]byte{1}, 1000)
	other := bytes.Repeat([]byte{2}, 1500)
	r.push(&held, want, 3)

	const fit = (ringSize - 1000 - recordHeader) / (1500 + recordHeader)
	for pushed := 1; pushed <= fit+1; pushed++ {
		r.push(&flood, other, 0)
		frame, link := r.pop(new(held))
		if pushed <= fit && (!bytes.Equal(frame, want) || link != 3) {
			t.Fatalf("it was lost after %d others", pushed)
		}
		if pushed > fit && frame != nil {
			t.Fatalf("%d bytes came back from where others have been written", len(frame))
		}
	}
}
