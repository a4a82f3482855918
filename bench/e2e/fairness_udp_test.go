package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

const resolverPort = 53

// serveSlowly echoes datagrams, and holds back those that begin with "late".
func serveSlowly(t *testing.T, m lab.Machine, delay time.Duration) {
	t.Helper()
	conn := m.ListenPacket(t, "udp", fmt.Sprint(":", resolverPort))
	go func() {
		for {
			question := make([]byte, 64)
			n, from, err := conn.ReadFrom(question)
			if err != nil {
				return
			}
			answer := func() { _, _ = conn.WriteTo(question[:n], from) } // the client misses one that fails
			if strings.HasPrefix(string(question), "late") {
				time.AfterFunc(delay, answer)
			} else {
				answer()
			}
		}
	}()
}

// A lookup is two questions on one socket, as a resolver's A and AAAA.
type lookup struct {
	net.Conn
	questions [2]string
}

// run fails unless the socket gets the two answers that are its own.
func (q lookup) run(together bool) error {
	defer q.Close()
	if together {
		return q.exchange(q.questions[:]...)
	}
	if err := q.exchange(q.questions[0]); err != nil {
		return err
	}
	return q.exchange(q.questions[1])
}

func (q lookup) exchange(questions ...string) error {
	due := make(map[string]bool)
	for _, question := range questions {
		due[question] = true
		if _, err := q.Write([]byte(question)); err != nil {
			return err
		}
	}
	if err := q.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		return err
	}
	for buffer := make([]byte, 64); len(due) > 0; {
		n, err := q.Read(buffer)
		if err != nil {
			return fmt.Errorf("awaiting %v: %w", due, err)
		}
		answer := string(buffer[:n])
		if !due[answer] {
			return fmt.Errorf("the socket that asked %q got %q", questions, answer)
		}
		delete(due, answer)
	}
	return nil
}

// lookUp makes n lookups, each from a port of its own. Every 50th has a late answer, and runs beside the rest.
// Those take turns, so that no burst follows when the machine has stalled.
func lookUp(t *testing.T, from lab.Machine, to netip.AddrPort, n, perSecond int, together bool) {
	t.Helper()
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	var late sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		<-ticker.C
		q := lookup{questions: [2]string{fmt.Sprint("A ", i), fmt.Sprint("AAAA ", i)}}
		q.Conn = lab.Inside(t, from.Host, func() (net.Conn, error) {
			return net.DialUDP("udp", &net.UDPAddr{Port: 1024 + i}, net.UDPAddrFromAddrPort(to))
		})
		if i%50 != 0 {
			lab.Check(t, q.run(together))
			continue
		}
		which := i / 50 % 2
		q.questions[which] = "late " + q.questions[which]
		late.Go(func() { errs[i] = q.run(together) })
	}
	late.Wait()
	lab.Check(t, errors.Join(errs...))
}

func TestLookupsThatOutrunThePortsLoseNoAnswer(t *testing.T) {
	t.Parallel()
	// The ports last for two seconds, and a late answer takes longer.
	const ports, perSecond, lookups, delay = 400, 200, 1200, 2500 * time.Millisecond
	for name, together := range map[string]bool{"one after the other": false, "together": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.Options{Backends: 1, Queues: 2})
			backend := l.Backends[0]
			serveSlowly(t, backend.Machine, delay)
			leavePorts(t, l, ports)
			addr := l.VIP.V4
			if together {
				addr = l.VIP.V6
			}
			w := start(t, l, file("", fmt.Sprintf("- {address: '%s', port: %d, protocol: udp, backends: [{address: '%s'}]}\n",
				addr, resolverPort, backend.Like(addr))))

			lookUp(t, l.Client, netip.AddrPortFrom(addr, resolverPort), lookups, perSecond, together)
			lab.Check(t, lab.Equal("flows gave up their ports", w.Status(t).FlowsEnded["evicted"] > 0, true))
		})
	}
}
