package fastpath

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// These read checksums in the slow and obvious way, and share no code with the engine.

func sumsToOnes(parts ...[]byte) bool {
	sum := 0
	for i, b := range slices.Concat(parts...) {
		sum += int(b) << (8 * (1 - i%2))
	}
	return sum%0xffff == 0
}

func headerValid(ip []byte) bool { return ip[0]>>4 == 6 || sumsToOnes(ip[:ip[0]&0xf*4]) }

// checksumsValid says false for anything that it cannot read.
func checksumsValid(ip []byte) bool {
	defer func() { _ = recover() }()
	var (
		protocol       byte
		addrs, payload []byte
	)
	ip = slices.Clip(ip)
	if ip[0]>>4 == 4 {
		protocol, addrs, payload = ip[9], ip[12:20], ip[ip[0]&0xf*4:binary.BigEndian.Uint16(ip[2:])]
		if fragment := binary.BigEndian.Uint16(ip[6:])&0x3fff != 0; fragment || !headerValid(ip) {
			return headerValid(ip)
		}
	} else {
		protocol, addrs, payload = ip[6], ip[8:40], ip[40:40+int(binary.BigEndian.Uint16(ip[4:]))]
		for protocol == 0 || protocol == 43 || protocol == 60 || protocol == 44 {
			switch {
			case protocol == 44 && binary.BigEndian.Uint16(payload[2:])&0xfff9 != 0:
				return true
			case protocol == 44:
				protocol, payload = payload[0], payload[8:]
			default:
				protocol, payload = payload[0], payload[8+int(payload[1])*8:]
			}
		}
	}
	switch {
	case protocol == 4 || protocol == 41:
		return checksumsValid(payload)
	case protocol == 47:
		return checksumsValid(payload[4:])
	case protocol == 1:
		return sumsToOnes(payload)
	case protocol == 17 && payload[6]|payload[7] == 0:
		return len(addrs) == 8
	case protocol != 6 && protocol != 17 && (protocol != 58 || len(addrs) == 8):
		return false
	}
	return sumsToOnes(addrs, []byte{0, protocol, byte(len(payload) >> 8), byte(len(payload))}, payload)
}

// A fuzzer has an engine in each mode and family as a SYN proxy and as a gateway, each of which keeps its flows from one frame to the next.
type fuzzer struct {
	rigs  []*rig
	seeds [][][]byte // by rig
}

func newFuzzer(t testing.TB) (f fuzzer) {
	for _, fam := range families {
		for _, mode := range []Mode{FullNAT, NAT, DSR, IPIP, GRE} {
			seeds := longDatagram(fam.request(0, "udp"), 100).pieces(48, 1)
			seeds = append(seeds, longDatagram(fam.request(0, "udp"), 2000).with(func(f *frame) { f.fragmentable, f.options = true, true }).bytes())
			for _, c := range packetCases(fam) {
				for _, before := range c.before {
					seeds = append(seeds, before.bytes())
				}
				seeds = append(seeds, c.in)
			}
			f.rigs, f.seeds = append(f.rigs, onePortRig(t, fam, mode, mode == DSR)), append(f.seeds, seeds)
		}
		proxy := proxyRig(t, fam, ProxyAlways)
		f.rigs, f.seeds = append(f.rigs, proxy), append(f.seeds, proxySeeds(proxy, fam))
		policy := Policy{Name: "a", Firewall: manyRules(10), Limits: []Bandwidth{{PerSecond: 1e12, Burst: 1e9}}, Log: &FlowLog{Start: true, End: true, PerSecond: 1, Burst: 1}}
		seeds := longDatagram(fam.outbound(1, "udp"), 100).pieces(48, 1)
		for _, kind := range []string{"syn", "udp", "ping"} {
			for _, first := range []frame{fam.request(0, kind), fam.outbound(0, kind), fam.outbound(1, kind)} {
				sent := first.relayed(routerMAC, fam.vip.Addr(), fam.clients)
				seeds = append(seeds, first.bytes(), sent.answer(kind).bytes(), fam.about("too big", sent.bytes(), 100).bytes())
			}
		}
		f.rigs, f.seeds = append(f.rigs, gatewayRig(t, fam, withPolicy(policy, fam.floating(), fam.egress(1, fam.backends.Masked()))...)), append(f.seeds, seeds)
	}
	return f
}

// proxySeeds leaves r with flows at each step of a proxied connection, and returns the segments that could come next.
func proxySeeds(r *rig, fam family) (seeds [][]byte) {
	syn := func(n int) frame {
		return fam.request(n, "syn").with(func(f *frame) { f.tcpOptions = offer(1460, 7, true) })
	}
	_, unredeemed := r.cookieACK(syn(1))
	_, waiting := r.cookieACK(syn(2))
	synACK := accepts(r.sends(waiting)[0], offer(1300, 3, true))
	fromClient, fromBackend := r.proxied(syn(3), offer(1300, 3, true))
	for _, f := range []frame{syn(0), unredeemed, waiting, synACK, fromClient, fromBackend} {
		seeds = append(seeds, f.bytes())
		for _, kind := range []string{"ack", "syn", "syn ack", "fin ack", "rst ack"} {
			f.kind, f.seq, f.payload, f.tcpOptions = kind, f.seq+7, "data", sackBlock(f.ack, f.ack+9)
			seeds = append(seeds, f.bytes())
		}
	}
	for _, f := range []frame{fromClient, fromBackend} {
		seeds = append(seeds, fam.about("too big", r.sends(f)[0], 100).bytes())
		seeds = append(seeds, longDatagram(f, 100).pieces(48, 1)...)
	}
	return seeds
}

// run holds that the engine does not panic, stays inside the frame's buffer, accounts for the frame, and spoils no checksum.
func (f fuzzer) run(t testing.TB, which int, in []byte) (valid bool) {
	r := f.rigs[which%len(f.rigs)]
	r.TB, r.now = t, r.now+time.Millisecond
	count := &r.engines[0].Count
	drops, held := count.Drops, count.Held
	out := slices.DeleteFunc(r.batch(0, in), func(b []byte) bool { return b == nil })
	if len(out) == 0 && drops == count.Drops && held == count.Held {
		t.Fatalf("neither sent nor counted: %x", in)
	}
	if len(out) == 0 || !checksumsValid(in[14:]) {
		return false
	}
	// Any others may have been held, and were not valid themselves.
	if !checksumsValid(out[0][14:]) {
		t.Fatalf("valid checksums became wrong:\n%x\n%x", in, out[0])
	}
	return true
}

func FuzzEngine(f *testing.F) {
	engines := newFuzzer(f)
	for which, seeds := range engines.seeds {
		for _, seed := range seeds {
			f.Add(uint8(which), seed)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, in []byte) { engines.run(t, int(which), in[:min(len(in), spec.MaxMTU)]) })
}

func TestMangledFrames(t *testing.T) {
	engines, random, valid := newFuzzer(t), rand.New(rand.NewPCG(1, 2)), 0
	for which, seeds := range engines.seeds {
		for _, seed := range seeds {
			for n := range min(len(seed), 100) {
				engines.run(t, which, seed[:n])
			}
		}
		for range 5000 {
			b := bytes.Clone(seeds[random.IntN(len(seeds))])
			word := func() []byte { return b[12+random.IntN(min(len(b), 160)/2-6)*2:][:2] }
			switch random.IntN(4) {
			case 0:
				b = b[:random.IntN(min(len(b), 160))]
			case 1:
				word()[random.IntN(2)] = byte(random.Uint32())
			default: // which often keeps the sums
				swap(word(), word())
			}
			if engines.run(t, which, b) {
				valid++
			}
		}
	}
	if valid < 2000 {
		t.Errorf("only %d frames were both valid and sent", valid)
	}
}
