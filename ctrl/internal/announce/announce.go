// Package announce makes addresses reachable on a link without giving them to
// the kernel: it answers ARP requests and neighbour solicitations for them, and
// tells the link when they arrive. It does not know what they are for.
package announce

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// An arrival is told several times, because nothing acknowledges it, and for longer than a dead master's kernel goes on answering.
const (
	repeats        = 5
	repeatInterval = time.Second
)

// A timer that fires this late shows that the process was frozen, and another may have the addresses
// by now. To speak before the state has caught up would draw that one's traffic here.
const (
	frozen  = 500 * time.Millisecond
	catchUp = 200 * time.Millisecond
)

// State is what to answer for on one link.
type State struct {
	MAC [6]byte
	// Addrs gives each a number above zero. The link is told of it again when that changes.
	Addrs map[netip.Addr]int
	// Bound says that the kernel has the addresses, and answers for them. Router is whether it forwards IPv6.
	Bound, Router bool
}

// A message is the payload of a frame, and where to send it.
type message struct {
	to      net.HardwareAddr
	payload []byte
}

// An Announcer speaks on one link.
type Announcer struct {
	arp, ndp *packet.Conn
	groups   groups
	state    atomic.Pointer[State]
	changed  chan struct{}
	log      *slog.Logger
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Open starts an Announcer that has no addresses.
func Open(ifindex int, log *slog.Logger) (*Announcer, error) {
	link, err := net.InterfaceByIndex(ifindex)
	if err != nil {
		return nil, fmt.Errorf("interface %d: %w", ifindex, err)
	}
	a := &Announcer{groups: groups{ifindex: ifindex}, changed: make(chan struct{}, 1), log: log.With("interface", link.Name)}
	a.state.Store(new(State))

	if a.arp, err = packet.Listen(link, packet.Datagram, unix.ETH_P_ARP, nil); err != nil {
		return nil, fmt.Errorf("%s: listen for ARP: %w", link.Name, err)
	}
	filter, err := bpf.Assemble(solicitationFilter)
	if err == nil {
		a.ndp, err = packet.Listen(link, packet.Datagram, unix.ETH_P_IPV6, &packet.Config{Filter: filter})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: listen for NDP: %w", link.Name, err), a.arp.Close())
	}

	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	a.running.Go(func() { a.answer(ctx, a.arp, answerARP) })
	a.running.Go(func() { a.answer(ctx, a.ndp, answerNDP) })
	a.running.Go(func() { a.tell(ctx) })
	return a, nil
}

// Set replaces the state, and keeps s.Addrs. It does not block.
func (a *Announcer) Set(s State) {
	a.state.Store(&s)
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// Close stops answering.
func (a *Announcer) Close() error {
	a.stop()
	err := errors.Join(a.arp.Close(), a.ndp.Close())
	a.running.Wait()
	return errors.Join(err, a.groups.close())
}

func (a *Announcer) answer(ctx context.Context, conn *packet.Conn, reply func([]byte, net.HardwareAddr, *State) (message, bool)) {
	buffer := make([]byte, 1500)
	var thawed time.Time
	for due := time.Now(); ctx.Err() == nil; {
		_ = conn.SetReadDeadline(due) // fails only once it is closed
		n, from, err := conn.ReadFrom(buffer)
		now := time.Now()
		if now.Sub(due) > frozen {
			thawed = now
		}
		due = now.Add(frozen)
		sender, ok := from.(*packet.Addr)
		if err != nil || !ok || now.Sub(thawed) < catchUp { // a link that goes down is an error once
			continue
		}
		s := a.state.Load()
		if m, ok := reply(buffer[:n], sender.HardwareAddr, s); ok && !s.Bound {
			send(conn, m)
		}
	}
}

// Like the link itself, this promises nothing: the other side asks again.
func send(conn *packet.Conn, m message) {
	_, _ = conn.WriteTo(m.payload, &packet.Addr{HardwareAddr: m.to})
}

// tell follows the state, and announces each address that arrives or changes its MAC.
func (a *Announcer) tell(ctx context.Context) {
	var (
		told  = new(State)
		owed  = make(map[netip.Addr]int)
		again <-chan time.Time
		due   time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.changed:
			s := a.state.Load()
			for addr := range s.Addrs {
				if told.Addrs[addr] != s.Addrs[addr] || told.MAC != s.MAC {
					a.announce(addr, s)
					owed[addr] = repeats - 1
				}
			}
			if err := a.groups.set(s.Addrs); err != nil {
				a.log.Error("cannot join a solicited-node group, so neighbours may not find an IPv6 address", "error", err)
			}
			told = s
		case <-again:
			if again = nil; time.Since(due) > frozen {
				break
			}
			s := a.state.Load()
			for addr := range owed {
				if s.Addrs[addr] != 0 {
					a.announce(addr, s)
				}
				if owed[addr]--; owed[addr] == 0 {
					delete(owed, addr)
				}
			}
		}
		if again == nil && len(owed) > 0 {
			again, due = time.After(repeatInterval), time.Now().Add(repeatInterval)
		}
	}
}

func (a *Announcer) announce(addr netip.Addr, s *State) {
	conn, build := a.arp, gratuitousARP
	if addr.Is6() {
		conn, build = a.ndp, unsolicitedAdvertisement
	}
	if m, ok := build(addr, s); ok {
		send(conn, m)
	}
}
