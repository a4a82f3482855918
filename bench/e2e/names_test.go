package e2e

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-lb/weir/bench/lab"
)

// A nameServer knows one name, banned.example.org, and is silent in the families that are not answering.
type nameServer struct {
	banned                lab.Addrs
	answering, answering6 atomic.Bool
}

func serveNames(t *testing.T, l *lab.Lab, banned lab.Addrs) *nameServer {
	socket := l.Router.ListenPacket(t, "udp", "192.0.2.1:53")
	s := &nameServer{banned: banned}
	go func() { _ = dns.ActivateAndServe(nil, socket, s) }() // it ends with its socket
	return s
}

func (s *nameServer) ServeDNS(w dns.ResponseWriter, question *dns.Msg) {
	q := question.Question[0]
	addr, answering := s.banned.V4, &s.answering
	if q.Qtype == dns.TypeAAAA {
		addr, answering = s.banned.V6, &s.answering6
	}
	reply := new(dns.Msg).SetRcode(question, dns.RcodeNameError)
	if !answering.Load() {
		return
	}
	if q.Name == "banned.example.org." {
		record, _ := dns.NewRR(fmt.Sprintln(q.Name, "60 IN", dns.TypeToString[q.Qtype], addr))
		reply.Rcode = dns.RcodeSuccess
		reply.Answer = []dns.RR{record}
	}
	_ = w.WriteMsg(reply)
}

func (s *nameServer) answer(ipv4, ipv6 bool) {
	s.answering.Store(ipv4)
	s.answering6.Store(ipv6)
}

func dropping(l *lab.Lab, name string) string {
	rules := "firewall: [{action: drop, names: [" + name + "]}, {action: allow}]"
	return file("dns: {servers: [192.0.2.1]}", vip(l.VIP, rules, l.Backends...))
}

func awaitAdmission(t *testing.T, from lab.Machine, to netip.AddrPort) {
	t.Helper()
	lab.Eventually(t, func() error {
		conn, err := from.TryDial("tcp", to, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func TestADropRuleIsClosedAfterARestartUntilDNSAnswers(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	l.Balancer.MountBPF(t)
	server := serveNames(t, l, l.Client.Addrs)
	server.answer(true, true)
	w := start(t, l, "persist: true\n"+dropping(l, "banned.example.org"))
	open := l.Router.Dial(t, "tcp", echo(l.VIP.V4))

	server.answer(false, false)
	w.Stop(t)
	w.Start(t).AwaitBackend(t, l.Backends[0].Machine, "healthy")
	expectSilence(t, l.Client, "tcp", echo(l.VIP.V4))
	expectSilence(t, l.Client, "tcp", echo(l.VIP.V6))
	logs(t, w, "DNS has not answered") // by now the open flows have been judged again
	open.Echo(t, 100)
	contains(t, w.Run(t, "status"), "does not answer", "match every new IPv4 and IPv6 flow")
	contains(t, w.Run(t, "explain", "198.51.100.7:40000", echo(l.VIP.V4).String()),
		"until DNS answers for banned.example.org")

	server.answer(true, false)
	awaitAdmission(t, l.Router, echo(l.VIP.V4))
	expectSilence(t, l.Client, "tcp", echo(l.VIP.V4))
	expectSilence(t, l.Client, "tcp", echo(l.VIP.V6))
	open.Echo(t, 100)
}

func TestADropRuleFromAReloadOpensOnceDNSSaysThatThereIsNoSuchName(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	server := serveNames(t, l, l.Client.Addrs)
	w := start(t, l, file("", vip(l.VIP, "", l.Backends...)))
	open := l.Client.Dial(t, "tcp", echo(l.VIP.V4))

	lab.Check(t, w.Reload(t, dropping(l, "missing.example.org")))
	expectSilence(t, l.Client, "tcp", echo(l.VIP.V4))

	server.answer(true, true)
	awaitAdmission(t, l.Client, echo(l.VIP.V4))
	awaitAdmission(t, l.Client, echo(l.VIP.V6))
	open.Echo(t, 100)
	contains(t, w.Run(t, "status"), "there is no such name")
}
