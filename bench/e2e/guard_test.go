package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestAFirewallEditEndsTheFlowsThatItForbids(t *testing.T) {
	for _, mode := range []model.Mode{model.FullNAT, model.DSR} {
		t.Run(string(mode), func(t *testing.T) {
			besideTheLane(t, func(t *testing.T, start starter) {
				l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
				config := func(rules string) string {
					return file("", tcpAndUDP(l.VIP, fmt.Sprintf("mode: %s, firewall: [%s]", mode, rules), l.Backends...))
				}
				w := start(t, l, config("{action: allow, ports: [1-7000]}"))
				var banned, welcome []*lab.Conn
				each(t, l.VIP, func(_ *testing.T, network string, to netip.AddrPort) {
					banned, welcome = append(banned, l.Client.Dial(t, network, to)), append(welcome, l.Router.Dial(t, network, to))
					banned[len(banned)-1].Echo(t, 100)
				})
				lab.Check(t, reload(t, w, config(fmt.Sprintf("{action: drop, sources: ['%s', '%s']}, {action: allow}", l.Client.V4, l.Client.V6))))
				for i := range banned {
					ends(t, banned[i])
					welcome[i].Echo(t, 100)
				}
				unanswered(t, l.Client, "tcp", echo(l.VIP.V4))
				lab.Check(t, errors.Join(lab.Equal("ended", w.Status(t).FlowsEnded["forbidden"], 4), lab.Equal("drops", drops(t, w, "firewall") > 4, true)))
			})
		})
	}
}

func TestAFirewallFollowsANameAndOutlastsItsServer(t *testing.T) {
	g := newGateway(t)
	var (
		answer atomic.Pointer[lab.Addrs]
		socket net.PacketConn
	)
	answer.Store(&g.Client.Addrs)
	lab.Check(t, g.Router.Do(func() (err error) { socket, err = net.ListenPacket("udp", "192.0.2.1:53"); return err }))
	t.Cleanup(func() { _ = socket.Close() })
	go dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) { //nolint:errcheck // it ends with its socket
		reply, q := new(dns.Msg).SetRcode(question, dns.RcodeServerFailure), question.Question[0]
		if a := answer.Load(); a != nil && q.Name == "api.example.org." {
			record, _ := dns.NewRR(fmt.Sprintln(q.Name, "1 IN", dns.TypeToString[q.Qtype], map[uint16]netip.Addr{dns.TypeA: a.V4, dns.TypeAAAA: a.V6}[q.Qtype]))
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{record}
		}
		_ = w.WriteMsg(reply)
	}))
	w := start(t, g.Lab, elastics("dns: {servers: [192.0.2.1]}",
		elastic(g.VIP, "egress: {sourceCIDRs: [INSIDE]}, firewall: [{action: allow, direction: egress, protocol: tcp, names: [API.example.org.]}]")))
	resolves := func(parts ...string) {
		t.Helper()
		lab.Eventually(t, func() error { return lab.Contains(fmt.Sprint(w.Status(t).Names), parts...) })
	}
	host, neighbour := g.inside[0].Machine, g.Backends[0]

	resolves("198.51.100.2 2001:db8:2::2")
	open := host.Dial(t, "tcp", echo(g.Client.V6))
	unanswered(t, host, "udp", echo(g.Client.V4))
	unanswered(t, host, "tcp", echo(neighbour.V4))

	answer.Store(&neighbour.Addrs)
	resolves("192.0.2.11")
	host.Dial(t, "tcp", echo(neighbour.V4))
	unanswered(t, host, "tcp", echo(g.Client.V4))

	answer.Store(nil)
	resolves("192.0.2.11", "SERVFAIL")
	host.Dial(t, "tcp", echo(neighbour.V6))
	open.Echo(t, 100)
}

// Only an upper bound is checked here. How near TCP comes to it is for the benchmark.
func TestBandwidthIsPoliced(t *testing.T) {
	besideTheLane(t, func(t *testing.T, start starter) {
		l := lab.New(t, lab.Options{Backends: 1})
		w := start(t, l, file("", vip(l.VIP, "protocol: udp, bandwidth: {ingress: 80k, burst: 80k}", l.Backends...)))
		for _, addr := range l.VIP.Both() {
			began, c := time.Now(), l.Client.Dial(t, "udp", echo(addr))
			for range 100 {
				_, _ = c.Write(make([]byte, 1000))
			}
			var passed uint64
			lab.Eventually(t, func() error {
				for _, v := range w.VIPs(t) {
					if passed = v.BytesIn; v.Address == addr {
						return lab.Equal("packets", v.PacketsIn+v.Drops["bandwidth"], 101)
					}
				}
				return errors.New("no such VIP")
			})
			most := 10_000 * (1 + time.Since(began).Seconds())
			lab.Check(t, lab.Equal(fmt.Sprint(passed, " bytes are within the limit"), passed > 9000 && float64(passed) <= most, true))
		}
	})
}

func TestTheFlowLogTellsOfBothEnds(t *testing.T) {
	g := newGateway(t)
	path := filepath.Join(lab.TempDir(t), "flows.jsonl")
	config := elastics("name: edge\nflowLogFile: "+path, elastic(g.VIP, "egress: {sourceCIDRs: [INSIDE]}, flowLog: {exclude: [{protocol: udp}]}"))
	w := start(t, g.Lab, config)
	g.inside[0].Dial(t, "udp", echo(g.Client.V4))
	for _, outside := range g.Client.Both() {
		c := g.inside[0].Dial(t, "tcp", echo(outside))
		c.Echo(t, 50_000)
		lab.Check(t, c.Close())
		var lines []string
		lab.Eventually(t, func() error {
			text, _ := os.ReadFile(path)
			lines = strings.Split(string(text), "\n")
			return lab.Equal("lines", len(lines)-1, 2)
		})
		tuple := func(from string) string {
			source := netip.MustParseAddrPort(from)
			return fmt.Sprintf(`{"source":"%s","sourcePort":%d,"destination":"%s","destinationPort":7000}`, source.Addr(), source.Port(), outside)
		}
		for i, event := range []string{"start", "end"} {
			contains(t, lines[i], `{"version":1,`, fmt.Sprintf(`"event":"%s","appliance":"edge","owner":"%s","direction":"egress","protocol":"tcp","original":%s,"translated":%s`,
				event, c.Seen.Addr(), tuple(c.LocalAddr().String()), tuple(c.Seen.String())))
		}
		var end struct {
			Reason            string
			Bytes, ReplyBytes int
		}
		lab.Check(t, json.Unmarshal([]byte(lines[1]), &end))
		lab.Check(t, lab.Equal(lines[1], end.Reason == "closed" && min(end.Bytes, end.ReplyBytes) > 50_000, true))

		lab.Check(t, errors.Join(os.Rename(path, path+".1"), w.Reload(t, config)))
	}
}

func TestABlockedReaderOfTheFlowLogHoldsNothingUp(t *testing.T) {
	l, pipe := lab.New(t, lab.Options{Backends: 1}), filepath.Join(lab.TempDir(t), "pipe")
	lab.Check(t, syscall.Mkfifo(pipe, 0o600))
	w := start(t, l, file("flowLogFile: "+pipe, vip(l.VIP, "protocol: udp, flowLog: {rateLimit: {burst: 4500}}", l.Backends...)))
	l.Client.Shares(t, "udp", echo(l.VIP.V4), 4300)
	_, page := get(t, l.Balancer, "http://127.0.0.1:9871/metrics")
	contains(t, page, `weir_flow_log_lost_total{reason="slow_reader"} 203`+"\n")
	w.Stop(t)
}
