package fastpath

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket/layers"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// offer returns the options of a SYN. A negative scale is left out.
func offer(mss uint16, scale int, sack bool) string {
	b := binary.BigEndian.AppendUint16([]byte{2, 4}, mss)
	if scale >= 0 {
		b = append(b, 1, 3, 3, byte(scale))
	}
	if sack {
		b = append(b, 1, 1, 4, 2)
	}
	return string(b)
}

func optionsOf(b []byte) string { return string(tcpOf(b).Contents[20:]) }

func sackBlock(left, right uint32) string {
	return string(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{1, 5, 10}, left), right)) + "\x01"
}

func proxyService(fam family, mode Mode, when SYNProxy, backends ...Backend) Service {
	s := fam.onPort(80, mode, backends...)
	s.SYNProxy = when
	return s
}

func proxyRig(t testing.TB, fam family, when SYNProxy) *rig {
	r := newRig(t, rigOptions{flows: 8192})
	r.serve(proxyService(fam, FullNAT, when, fam.backend(0)))
	return r
}

// sends runs a frame, and returns all that the engine sends for it, whose checksums must be right.
func (r *rig) sends(f frame) [][]byte {
	r.Helper()
	out := slices.DeleteFunc(r.batch(0, f.bytes()), func(b []byte) bool { return b == nil })
	for _, b := range out {
		same(r, "the checksums are right", checksumsValid(b[14:]), true)
	}
	return out
}

// cookieACK sends a SYN, and returns the SYN-ACK and the client's answer to it.
func (r *rig) cookieACK(syn frame) (synACK []byte, ack frame) {
	r.Helper()
	synACK = r.sends(syn)[0]
	got := tcpOf(synACK)
	same(r, "a SYN-ACK with no window comes back", decode(synACK).dst == syn.src && got.SYN && got.Ack == syn.seq+1 && got.Window == 0, true)
	return synACK, syn.with(func(f *frame) { f.kind, f.seq, f.ack, f.tcpOptions = "ack", syn.seq+1, got.Seq+1, "" })
}

const backendISN = 0xfffffff0

// accepts returns a backend's answer to a SYN.
func accepts(syn []byte, options string) frame {
	return decode(syn).answer("syn ack").with(func(f *frame) {
		f.seq, f.ack, f.window, f.tcpOptions = backendISN, tcpOf(syn).Seq+1, 64240, options
	})
}

// proxied completes both handshakes, and returns each end's next segment.
func (r *rig) proxied(syn frame, backendOptions string) (fromClient, fromBackend frame) {
	r.Helper()
	_, ack := r.cookieACK(syn)
	synACK := accepts(r.sends(ack)[0], backendOptions)
	same(r, "segments for the backend's SYN-ACK", len(r.sends(synACK)), 2)
	return ack, synACK.with(func(f *frame) { f.kind, f.seq, f.tcpOptions = "ack", f.seq+1, "" })
}

func TestAProxiedConnectionKeepsItsOptions(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		for _, c := range []struct {
			clientScale, backendScale int
			sack                      bool
			toBackend, toClient       uint16 // what becomes of a window of 1,024
		}{
			{7, 7, true, 1024, 256},
			{2, 11, false, 1024, 4096},
			{7, -1, true, 65535, 2},
			{-1, -1, true, 1024, 1024},
			{0, 9, true, 1024, 1024},
		} {
			r := proxyRig(t, fam, ProxyAlways)
			syn := fam.request(0, "syn").with(func(f *frame) { f.tcpOptions = offer(1405, c.clientScale, c.sack) })
			synACK, ack := r.cookieACK(syn)
			promised := map[bool]int{true: 9, false: -1}[c.clientScale >= 0]
			same(t, "what the client is promised", optionsOf(synACK), offer(map[string]uint16{"v4": 1460, "v6": 1440}[fam.name], promised, c.sack))
			same(t, "flows", r.flows.Len(), 0)

			toBackend := r.sends(ack)[0]
			same(t, "the backend's SYN", decode(toBackend).dst == fam.backend(0).Addr && tcpOf(toBackend).SYN && tcpOf(toBackend).Seq == syn.seq, true)
			same(t, "its options", optionsOf(toBackend), offer(1400, c.clientScale, c.sack))

			answer := accepts(toBackend, offer(1460, c.backendScale, c.sack))
			out := r.sends(answer)
			update, third := tcpOf(out[0]), tcpOf(out[1])
			same(t, "the client's window opens", decode(out[0]).dst == syn.src && update.Seq == ack.ack && update.Ack == ack.seq && !update.SYN, true)
			window := int(update.Window) << max(promised, 0)
			same(t, "by nearly the backend's", window <= 64240 && window > 62000, true)
			same(t, "the backend gets its ACK", decode(out[1]), decode(toBackend))
			same(t, "with its numbers", [2]uint32{third.Seq, third.Ack}, [2]uint32{ack.seq, backendISN + 1})

			data := answer.with(func(f *frame) {
				f.kind, f.seq, f.window, f.payload, f.tcpOptions = "ack", f.seq+1, 1024, "hello", sackBlock(7, 9)
			})
			out = r.sends(data)
			got := tcpOf(out[0])
			same(t, "data to the client", [3]uint32{got.Seq, got.Ack, uint32(got.Window)}, [3]uint32{ack.ack, ack.seq, uint32(c.toClient)})
			same(t, "its SACK block", optionsOf(out[0]), sackBlock(7, 9))

			out = r.sends(ack.with(func(f *frame) { f.ack, f.window, f.tcpOptions = f.ack+5, 1024, sackBlock(f.ack+100, f.ack+200) }))
			got = tcpOf(out[0])
			same(t, "an ACK to the backend", [3]uint32{got.Seq, got.Ack, uint32(got.Window)}, [3]uint32{ack.seq, backendISN + 6, uint32(c.toBackend)})
			same(t, "its SACK block", optionsOf(out[0]), sackBlock(85, 185))

			r.sends(ack.with(func(f *frame) { f.kind, f.ack = "fin ack", f.ack+5 }))
			r.sends(data.with(func(f *frame) { f.kind, f.seq, f.ack, f.payload = "fin ack", f.seq+5, f.ack+1, "" }))
			r.sends(ack.with(func(f *frame) { f.seq, f.ack = f.seq+1, f.ack+6 }))
			same(t, "state", r.stateOf(ack), flow.Closed)
			same(t, "stats", r.serviceStats(fam.key(packet.TCP)).SYNProxy, SYNProxyStats{Active: true, Cookies: 1, Accepted: 1})
		}
	})
}

func TestOnlyAFreshCookieOpensAFlow(t *testing.T) {
	r := proxyRig(t, ipv4, ProxyAlways)
	_, ack := r.cookieACK(ipv4.request(0, "syn"))
	random := rand.New(rand.NewPCG(1, 2))
	for n := range uint32(1000) {
		r.refuses(ack.with(func(f *frame) { f.ack += 1 + n }), counters.DropNoFlow) // as after some data
	}
	for _, wrong := range []frame{
		ack.with(func(f *frame) { f.ack = random.Uint32() }),
		ack.with(func(f *frame) { f.seq++ }),
		ack.with(func(f *frame) { f.kind = "rst ack" }),
		ack.with(func(f *frame) { f.payload = "the window has opened elsewhere" }),
		ack.ports(40001, 80),
	} {
		r.refuses(wrong, counters.DropNoFlow)
	}
	r.now += 95 * time.Second
	r.cookieACK(ipv4.request(1, "syn"))
	r.refuses(ack, counters.DropNoFlow)
	same(t, "flows", r.flows.Len(), 0)
}

// remind returns what the workers send after a sweep.
func (r *rig) remind() (out [][]byte) {
	r.wait(time.Second)
	r.engines[0].Remind(r.now)
	r.engines[0].SendOutgoing(func(j *engine.Job) { out = append(out, slices.Clone(j.Frame)) })
	return out
}

func TestEachLostStepOfAProxiedHandshakeIsMadeUp(t *testing.T) {
	r := proxyRig(t, ipv4, ProxyAlways)
	syn := ipv4.request(0, "syn")
	_, ack := r.cookieACK(syn)
	_, again := r.cookieACK(syn)
	same(t, "the second cookie", again, ack)

	r.now += 20 * time.Second
	probe := ack.with(func(f *frame) { f.seq-- })
	first := r.sends(probe)[0] // the ACK has been lost
	same(t, "the SYN's number", tcpOf(first).Seq, syn.seq)
	same(t, "the SYN, again", string(r.sends(probe)[0]), string(first))

	reminder := r.remind()[0]
	same(t, "a silent client is probed", decode(reminder).dst == syn.src && tcpOf(reminder).Seq == ack.ack-1, true)
	same(t, "the SYN, once more", string(r.sends(ack)[0]), string(first))

	synACK := accepts(first, "")
	r.sends(synACK)
	same(t, "reminders", len(r.remind()), 0)
	out := r.sends(synACK) // both segments have been lost
	same(t, "a repeated SYN-ACK probes the client", len(out) == 1 && !tcpOf(out[0]).SYN && tcpOf(out[0]).Seq == ack.ack-1, true)
	same(t, "whose answer ends the handshake", tcpOf(r.sends(ack)[0]).Ack, backendISN+1)
}

func TestAClientIsResetIfItsBackendFails(t *testing.T) {
	isReset := func(b []byte, ack frame) bool {
		return decode(b).dst == ack.src && tcpOf(b).RST && tcpOf(b).Seq == ack.ack
	}
	r := proxyRig(t, ipv4, ProxyAlways)

	_, ack := r.cookieACK(ipv4.request(0, "syn"))
	refusal := accepts(r.sends(ack)[0], "").with(func(f *frame) { f.kind, f.seq = "rst ack", 0 })
	same(t, "a stray reset is answered", len(r.sends(refusal.with(func(f *frame) { f.ack++ }))), 0)
	same(t, "a refusal is passed on", isReset(r.sends(refusal)[0], ack), true)
	same(t, "state", r.stateOf(ack), flow.Closed)

	_, ack = r.cookieACK(ipv4.request(1, "syn"))
	syns := 0
	for ; !isReset(r.sends(ack)[0], ack); syns++ {
		same(t, "it is given up", syns < 100, true)
	}
	same(t, "SYNs", syns, 16)
	same(t, "state", r.stateOf(ack), flow.Closed)

	_, ack = r.cookieACK(ipv4.request(2, "syn"))
	r.sends(ack)
	down := ipv4.backend(0)
	down.Usable = false
	r.serve(proxyService(ipv4, FullNAT, ProxyAlways, down, ipv4.backend(1)))
	same(t, "the next backend", decode(r.sends(ack)[0]).dst, ipv4.backend(1).Addr)
}

func TestABackendsOldConnectionIsEndedForAProxiedOne(t *testing.T) {
	for _, ahead := range []uint32{1, 5000, 1 << 30} { // how far the old one has come beyond the new SYN
		r := proxyRig(t, ipv4, ProxyAlways)
		_, ack := r.cookieACK(ipv4.request(0, "syn"))
		syn := r.sends(ack)[0]
		old := tcpOf(syn).Seq + ahead
		out := r.sends(accepts(syn, "").with(func(f *frame) { f.kind, f.ack = "ack", old }))
		same(t, "answers", len(out), 2)
		same(t, "a reset goes back", decode(out[0]) == decode(syn) && tcpOf(out[0]).RST && tcpOf(out[0]).Seq == old, true)
		same(t, "and then the SYN", string(tcpOf(out[1]).Contents), string(tcpOf(syn).Contents))
	}
}

func TestAProxiedClientIsHeldToItsBackendsMSS(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		overhead := map[string]int{"v4": 40, "v6": 60}[fam.name]
		leastMTU := map[string]int{"v4": 552, "v6": 1280}[fam.name]
		for mss, mtu := range map[uint16]int{1300: 1300 + overhead, 400: leastMTU} {
			r := proxyRig(t, fam, ProxyAlways)
			ack, _ := r.proxied(fam.request(0, "syn"), offer(mss, -1, true))
			ack.payload = strings.Repeat("x", mtu-overhead)
			r.pass(ack)
			r.refuses(ack.with(func(f *frame) { f.payload += "x" }), counters.DropTooBig)
			r.refuses(ack.with(func(f *frame) { f.tcpOptions = sackBlock(7, 9) }), counters.DropTooBig)
		}
	})
}

func TestAPlainConnectionMayFollowAProxiedOne(t *testing.T) {
	r := proxyRig(t, ipv4, ProxyAlways)
	ack, data := r.proxied(ipv4.request(0, "syn"), "")
	syn := ack.with(func(f *frame) { f.kind, f.seq, f.ack = "syn", 1<<30, 0 })
	synACK := accepts(r.sends(syn)[0], "").with(func(f *frame) { f.seq = 1 << 29 })
	same(t, "the SYN-ACK passes as it is", tcpOf(r.sends(synACK)[0]).Seq, 1<<29)
	same(t, "and so does data", tcpOf(r.sends(data.with(func(f *frame) { f.seq, f.ack = 1<<29+1, 1<<30+1 }))[0]).Seq, 1<<29+1)
}

func TestErrorsQuoteTheNumbersThatTheirReceiverKnows(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := proxyRig(t, fam, ProxyAlways)
		ack, data := r.proxied(fam.request(0, "syn"), offer(1300, -1, false))
		quoted := func(b []byte) *layers.TCP {
			header := map[string]int{"v4": 20, "v6": 40}[fam.name]
			tcp := new(layers.TCP)
			r.check(tcp.DecodeFromBytes(b[14+header+8+header:], nil))
			return tcp
		}
		data.payload = "hello"
		relayed := r.sends(fam.about("too big", r.sends(data)[0], 100))[0]
		same(t, "the quote for the backend", string(quoted(relayed).Contents[:8]), string(tcpOf(data.bytes()).Contents[:8]))

		r.setHost(func(h *Host) { h.Links[0].MTU = 1400 })
		data.payload = strings.Repeat("x", 1400)
		same(t, "Weir's own quote", quoted(r.sends(data)[0]).Seq, data.seq)

		// This client has been promised more than its backend takes. The next is not.
		ack.payload = strings.Repeat("x", 1301)
		out, reason := r.verdict(0, ack.bytes())
		same(t, "reason", reason, "too_big")
		same(t, "the quote for the client", quoted(out).Seq, ack.seq)
		ack.payload = ack.payload[1:]
		r.pass(ack)
		synACK, _ := r.cookieACK(fam.request(1, "syn"))
		same(t, "the next client's MSS", optionsOf(synACK), offer(1300, -1, false))
	})
}

func TestTheProxyIsOnOnlyDuringAFlood(t *testing.T) {
	r := proxyRig(t, ipv4, ProxyAuto)
	active := func() bool { return r.serviceStats(ipv4.key(packet.TCP)).SYNProxy.Active }

	// A busy service has thousands of handshakes under way.
	var pending []conversation
	for n := range 30_000 {
		r.now += 200 * time.Microsecond
		syn := ipv4.request(n%5000, "syn")
		c := conversation{syn, r.pass(syn).answer("")}
		r.pass(c.fromBackend("syn ack").with(func(f *frame) { f.seq-- }))
		for pending = append(pending, c); len(pending) > min(n/10, 2000); pending = pending[1:] {
			r.pass(pending[0].fromClient("ack"))
			r.pass(pending[0].fromClient("rst"))
		}
	}
	same(t, "active for a busy service", active(), false)

	r.wait(time.Hour)
	for n := range 20_000 {
		r.now += time.Millisecond
		r.pass(ipv4.request(10_000+n, "syn"))
	}
	same(t, "forged SYNs that took a slot are few", r.flows.Len() < 1200, true)
	same(t, "pressure", r.table().Pressures(r.now)[0].SYNFlood, true)
	same(t, "explained", r.explain(ipv4.request(0, "syn")).SYNProxy, true)
	r.proxied(ipv4.request(0, "syn"), "")

	_, late := r.cookieACK(ipv4.request(1, "syn"))
	for n := 0; active(); n++ {
		same(t, "it ends within 20 s, although clients go on", n < 20, true)
		r.now += time.Second
		r.batch(0, ipv4.request(2+n, "syn").bytes())
	}
	same(t, "a cookie from before its end", tcpOf(r.sends(late)[0]).SYN, true)
	r.connect(ipv4.request(100, "syn"))
}

func TestAProxiedHandshakeSurvivesARestartOrAFailoverAtEachStep(t *testing.T) {
	for _, failover := range []bool{false, true} {
		for moveAt := range 3 {
			s := proxyService(ipv4, FullNAT, ProxyAlways, ipv4.backend(0))
			r, from := replicated(t, s)
			peer, to := replicated(t, s)
			from.SetCookieKey([16]byte{1})
			to.SetCookieKey([16]byte{1})
			to.SetSyncedUntil(time.Now())
			move := func(step int) {
				switch {
				case step != moveAt:
				case failover:
					same(t, "refusals", to.Insert(slices.Collect(from.Changes())), Refusals{})
					r = peer
				default:
					r.restart()
					r.setHost(func(*Host) {})
					r.serve(s)
				}
			}

			_, ack := r.cookieACK(ipv4.request(0, "syn"))
			move(0)
			synACK := accepts(r.sends(ack)[0], "")
			move(1)
			same(t, "segments", len(r.sends(synACK)), 2)
			move(2)
			same(t, "the shifted ACK", tcpOf(r.sends(ack)[0]).Ack, backendISN+1)
			r.sends(ack.with(func(f *frame) { f.kind = "rst" }))
			same(t, "state", r.stateOf(ack), flow.Reset)
		}
	}
}

func TestAPeerLearnsTheShiftOfAFlowThatItKnewAsConnecting(t *testing.T) {
	s := proxyService(ipv4, NAT, ProxyAlways, ipv4.backend(0))
	r, from := replicated(t, s)
	peer, to := replicated(t, s)
	to.SetSyncedUntil(time.Now().Add(-time.Second))
	_, ack := r.cookieACK(ipv4.request(0, "syn"))
	synACK := accepts(r.sends(ack)[0], "")
	connecting := slices.Collect(from.Changes())
	to.Insert(connecting)
	r.sends(synACK)

	greeting := synACK.with(func(f *frame) { f.kind, f.seq, f.payload = "ack", f.seq+1, "a greeting" })
	same(t, "answers to the backend while the news is on its way", len(peer.sends(greeting)), 0)
	ack.payload = "a request"
	same(t, "answers while the news is on its way", len(peer.sends(ack)), 0)
	to.Insert(slices.Collect(from.Changes()))
	to.Insert(connecting)
	same(t, "the shifted ACK", tcpOf(peer.sends(ack)[0]).Ack, backendISN+1)
	peer.sends(synACK.with(func(f *frame) { f.kind, f.seq = "rst", f.seq+1 }))
	same(t, "state", peer.stateOf(ack), flow.Reset)
}

func TestLimitsRefuseASYNBeforeItsCookieAndAnACKAfter(t *testing.T) {
	r, s := proxyRig(t, ipv4, ProxyAlways), proxyService(ipv4, FullNAT, ProxyAlways, ipv4.backend(0))
	s.MaxConnections = 1
	r.serve(s)
	r.replica.SetSyncedUntil(time.Now().Add(-time.Second))
	_, second := r.cookieACK(ipv4.request(1, "syn"))
	r.proxied(ipv4.request(0, "syn"), "")
	for _, f := range []frame{second, ipv4.request(2, "syn")} {
		out, reason := r.verdict(0, f.bytes())
		same(t, "reason", reason, "connection_limit")
		same(t, "it is reset", tcpOf(out).RST, true)
	}
}

func TestRefusedClientsAreNoFlood(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(proxyService(ipv4, FullNAT, ProxyAuto, ipv4.backend(0)))
	opened, _ := r.connectUntilRefused(func(n int) frame { return ipv4.request(n, "syn") })
	for n := range 1000 {
		r.refuses(ipv4.request(opened+n, "syn"), counters.DropTableFull)
	}
}

// Linux sends the data of such a SYN again as its third packet, with no bare ACK, and even into a zero window.
func TestAFastOpenClientPassesTheProxy(t *testing.T) {
	for _, bareFirst := range []bool{false, true} {
		r := proxyRig(t, ipv4, ProxyAlways)
		const request = "GET / HTTP/1.0\r\n\r\n"
		_, ack := r.cookieACK(ipv4.request(0, "syn").with(func(f *frame) { f.payload = request }))
		if bareFirst {
			r.sends(ack)
		}
		ack.payload = request
		syn := r.sends(ack)[0]
		same(t, "the backend gets a SYN without data", tcpOf(syn).SYN && len(tcpOf(syn).Payload) == 0, true)
		r.sends(accepts(syn, ""))
		same(t, "and then the data", string(tcpOf(r.sends(ack)[0]).Payload), request)
	}
}

func TestABackendThatRefusesIsNoFlood(t *testing.T) {
	r := proxyRig(t, ipv4, ProxyAuto)
	for n := range 6000 {
		r.now += 5 * time.Millisecond
		out := r.sends(ipv4.request(n, "syn"))[0]
		if tcpOf(out).ACK {
			t.Fatalf("a flood is declared after %d refused connections, with none half open", n)
		}
		r.pass(accepts(out, "").with(func(f *frame) { f.kind, f.seq = "rst ack", 0 }))
	}
}
