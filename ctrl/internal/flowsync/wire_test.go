package flowsync

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath"
)

var addrPort = netip.MustParseAddrPort

var (
	someFlow = fastpath.Flow{
		Protocol: 6, Treatment: fastpath.AsFullNAT, State: 5, ByBackend: true,
		Awaits: 0x01020304, Idle: time.Second, Neighbour: [6]byte{2, 5: 1},
		Client: addrPort("198.51.100.2:40000"), VIP: addrPort("192.0.2.100:80"),
		Backend: addrPort("192.0.2.11:8080"), Source: addrPort("192.0.2.98:2000"),
	}
	someAffinity = fastpath.Affinity{
		Key:    fastpath.Key{Addr: addrPort("[2001:db8::100]:53"), Protocol: 17, LastPort: 54},
		Client: netip.MustParseAddr("2001:db8::2"), Backend: addrPort("192.0.2.11:0"), Idle: time.Minute,
	}
)

func pinned[R interface {
	record
	comparable
}](t *testing.T, r R, want string, add func(frame, *R) frame, read func(*reader) R) {
	t.Helper()
	f := add(newFrame(9, 0x0708), &r).seal()
	got, err := readFrame(bytes.NewReader(f), make([]byte, maxFrame))
	if err != nil || hex.EncodeToString(got) != want {
		t.Fatalf("got %x: %v", got, err)
	}
	if list, err := unpack(got, nil, read); err != nil || !slices.Equal(list, []R{r}) {
		t.Fatalf("got %+v: %v", list, err)
	}
}

// Appliances of two releases run side by side during an upgrade, so these bytes must never change.
func TestVersion1(t *testing.T) {
	const clock = "0000000000000708"
	pinned(t, someFlow, "090000002e"+clock+"06030501"+"01020304"+"020000000001"+"000003e8"+
		"04c63364029c40"+"04c00002640050"+"04c000020b1f90"+"04c000026207d0", addFlow, readFlow)
	pinned(t, someAffinity, "0900000034"+clock+"110036"+"0000ea60"+
		"1020010db80000000000000000000000020000"+"1020010db80000000000000000000001000035"+"04c000020b0000",
		addAffinity, readAffinity)
	pinned(t, someFlow.Source.Addr(), "0900000007"+clock+"04c00002620000", addSource, readSource)
	if someFlow.State.String() != "fin-sent" {
		t.Error("the states have new numbers")
	}
}

func TestManyRecordsArePackedWhole(t *testing.T) {
	want := slices.Repeat([]fastpath.Flow{someFlow, {Client: addrPort("[::2]:1")}}, 2000)
	var got []fastpath.Flow
	for _, f := range slices.Collect(frames(kindFlows, slices.Values(want), addFlow)) {
		got, _ = unpack(f, got, readFlow)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%d of %d", len(got), len(want))
	}
}

func TestAFrameThatIsCutOrTooLongIsRefused(t *testing.T) {
	whole := addFlow(newFrame(kindFlows, 0), &someFlow)
	for n := headerLen + 1; n < len(whole); n++ {
		if _, err := unpack(whole[:n], nil, readFlow); err == nil {
			t.Errorf("%d bytes pass", n)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.SliceOfN(rapid.Byte(), headerLen, 200).Draw(t, "bytes")
		if f, err := readFrame(bytes.NewReader(b), make([]byte, maxFrame)); err == nil && len(f) > len(b) {
			t.Fatalf("read %d bytes", len(f))
		}
	})
}

func readsBack[R interface {
	record
	comparable
}](t *testing.T, f frame, add func(frame, *R) frame, read func(*reader) R) {
	list, _ := unpack(f, nil, read)
	written := newFrame(f.kind(), f.clock())
	for i := range list {
		written = add(written, &list[i])
	}
	if again, err := unpack(written, nil, read); err != nil || !slices.Equal(again, list) {
		t.Fatalf("%+v became %+v: %v", list, again, err)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(addFlow(newFrame(kindFlows, 1), &someFlow).seal()))
	f.Add([]byte(addAffinity(newFrame(kindAffinities, 1), &someAffinity).seal()))
	buffer := make([]byte, maxFrame)
	f.Fuzz(func(t *testing.T, b []byte) {
		if got, err := readFrame(bytes.NewReader(b), buffer); err == nil {
			readsBack(t, got, addFlow, readFlow)
			readsBack(t, got, addAffinity, readAffinity)
			readsBack(t, got, addSource, readSource)
		}
	})
}
