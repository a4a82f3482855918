package fastpath

import (
	"net/netip"
	"testing"
	"time"
)

// about is a router's error about f, as it reaches us.
func (fam family) about(kind string, f []byte, most int) frame {
	quoted := ipPacket(f)
	to, _ := netip.AddrFromSlice(map[bool][]byte{true: quoted[12:16], false: quoted[8:24]}[quoted[0]>>4 == 4])
	return frame{
		srcMAC: routerMAC, dstMAC: ourMAC, kind: kind, mtu: map[string]uint16{"too big": 1400}[kind],
		src: netip.AddrPortFrom(plus(fam.clients, 999), 0), dst: netip.AddrPortFrom(to, 0),
	}.quoting(f, most)
}

func errorCases(fam family) []packetCase {
	syn, udp := fam.request(0, "syn"), fam.request(0, "udp")
	long := func(f *frame) { f.payload = string(make([]byte, 1400)) }
	download, backend := syn.answer("ack").with(long), fam.backend(0)
	least := transportOffset(syn.bytes()) - 14 + 8
	tooBig := fam.about("too big", download.bytes(), 500)
	// What the backend should be told of a packet that it sent to this address.
	told := func(kind string, sent frame, from netip.Addr, most int) []byte {
		return fam.about(kind, sent.bytes(), most).with(func(f *frame) {
			f.srcMAC, f.dstMAC, f.src, f.ttl = ourMAC, backend.Hop.MAC, netip.AddrPortFrom(from, 0), 63
		}).bytes()
	}
	sent := fam.translated(syn).answer("ack").with(long)
	refusal := fam.about("unreachable", fam.translated(udp).bytes(), 500).with(func(f *frame) { f.srcMAC, f.src = backend.Hop.MAC, backend.Addr })

	return []packetCase{
		{name: "fullnat translates too-big, and hides its sender", before: []frame{syn}, in: tooBig.bytes(), want: told("too big", sent, fam.self.Addr(), 500)},
		{name: "fullnat translates the shortest quote", before: []frame{syn}, in: fam.about("exceeded", download.bytes(), least).bytes(), want: told("exceeded", sent, fam.self.Addr(), least)},
		{name: "nat translates too-big", mode: NAT, before: []frame{syn}, in: tooBig.bytes(), want: told("too big", sent.with(func(f *frame) { f.dst = syn.src }), tooBig.src.Addr(), 500)},
		{name: "a backend's refusal comes from the VIP", before: []frame{udp}, in: refusal.bytes(), want: udp.answer("unreachable").quoting(udp.with(func(f *frame) { f.ttl = 63 }).bytes(), 500).with(func(f *frame) { f.ttl = 63 }).bytes()},
		{name: "dsr passes too-big on without a flow, counting a hop since no route has its sender", mode: DSR, in: tooBig.bytes(), want: tooBig.with(func(f *frame) { f.srcMAC, f.dstMAC, f.ttl = ourMAC, backend.Hop.MAC, 63 }).bytes()},
		{name: "fullnat drops an error without a flow", in: tooBig.bytes(), reason: "stray_error"},
		{name: "an error about a closed port is not answered", mode: DSR, in: fam.about("unreachable", download.with(func(f *frame) { f.src = netip.AddrPortFrom(f.src.Addr(), 81) }).bytes(), 500).bytes(), reason: "stray_error"},
		{name: "an error with no hop left is not answered", before: []frame{syn}, in: tooBig.with(func(f *frame) { f.ttl = 1 }).bytes(), reason: "ttl_expired"},
		{name: "a quote without ports is dropped", before: []frame{syn}, in: fam.about("too big", download.bytes(), least-1).bytes(), reason: "malformed"},
		{name: "a quote of another's packet is dropped", before: []frame{syn}, in: tooBig.with(func(f *frame) { f.dst = netip.AddrPortFrom(fam.self.Addr(), 0) }).bytes(), reason: "malformed"},
		{name: "a corrupt error is dropped", before: []frame{syn}, in: edit(tooBig.bytes(), func(b []byte) { b[len(b)-1]++ }), reason: "malformed"},
	}
}

func TestAnApplianceThatNeverSawTheFlowSendsAnErrorToItsBackend(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		for _, mode := range []Mode{DSR, IPIP, GRE} {
			one, other := newRig(t, rigOptions{}), newRig(t, rigOptions{})
			services := fam.services(mode, fam.backend(0), fam.backend(1), fam.backend(2))
			one.serve(services...)
			other.serve(services...)
			for n := range 30 {
				syn := fam.request(n, "syn")
				same(t, "backend", [6]byte(other.batch(0, fam.about("too big", syn.answer("ack").bytes(), 500).bytes())[0]), [6]byte(one.batch(0, syn.bytes())[0]))
			}
			same(t, "flows that errors opened", other.flows.Len(), 0)
		}
	})
}

func TestICMPErrorsAreRateLimited(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := onePortRig(t, fam, FullNAT, true)
		answers := func(n int, change func(*frame)) (answered int) {
			b := fam.request(0, "udp").with(change).bytes()
			for range n {
				if r.batch(0, b)[0] != nil {
					answered++
				}
			}
			return answered
		}
		for range 2 {
			same(t, "time exceeded", answers(300, func(f *frame) { f.ttl = 1 }), 100)
			same(t, "too big", answers(1200, func(f *frame) { f.payload = string(make([]byte, 1500)) }), 1000)
			same(t, "closed port", answers(300, func(f *frame) { f.dst = netip.AddrPortFrom(f.dst.Addr(), 81) }), 100)
			r.now += time.Second
		}
	})
}
