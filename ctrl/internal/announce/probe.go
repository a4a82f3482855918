package announce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// RFC 5227 spreads its three probes over up to seven seconds, for links that have just come up. This one has been up.
const (
	probes        = 3
	probeInterval = 200 * time.Millisecond
)

// A Query asks a link who has Target. Without From, it is a probe of RFC 5227, or duplicate address detection of
// RFC 4862, which leaves no trace in any neighbour table. But a machine that is just taking the address would yield
// to that, so a query that is repeated for long should come From an address.
type Query struct {
	Target, From netip.Addr
}

// Probe returns the MAC of each target that somebody on a link answers for. It takes up to 600 ms.
// Another machine's probe is no answer, since all appliances ask at once.
func Probe(ctx context.Context, ifindex int, queries []Query) (map[netip.Addr]net.HardwareAddr, error) {
	link, err := net.InterfaceByIndex(ifindex)
	if err != nil {
		return nil, fmt.Errorf("interface %d: %w", ifindex, err)
	}
	var (
		families = [...]prober{
			{protocol: unix.ETH_P_ARP, ask: askByARP, claim: claimByARP},
			{protocol: unix.ETH_P_IPV6, filter: advertisementFilter, ask: askByNDP, claim: claimByNDP},
		}
		errs    [len(families)]error
		running sync.WaitGroup
	)
	owners := make(map[netip.Addr]net.HardwareAddr)
	for i := range families {
		p := &families[i]
		p.pending = make(map[netip.Addr]Query)
		p.owners = make(map[netip.Addr]net.HardwareAddr)
		for _, q := range queries {
			if q.Target.Is4() == (p.protocol == unix.ETH_P_ARP) {
				p.pending[q.Target] = q
			}
		}
		if len(p.pending) > 0 {
			running.Go(func() { errs[i] = p.run(ctx, link) })
		}
	}
	running.Wait()
	for _, p := range families {
		maps.Copy(owners, p.owners)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("%s: probe for addresses: %w", link.Name, err)
	}
	return owners, nil
}

// A prober asks in one family.
type prober struct {
	protocol int
	filter   []bpf.Instruction
	ask      func(q Query, mac [6]byte) (message, bool)
	claim    func(payload []byte) netip.Addr // that a packet's sender says it has

	pending map[netip.Addr]Query
	owners  map[netip.Addr]net.HardwareAddr
}

func (p *prober) run(ctx context.Context, link *net.Interface) (err error) {
	var config packet.Config
	if p.filter != nil {
		config.Filter, err = bpf.Assemble(p.filter)
		if err != nil {
			return err
		}
	}
	conn, err := packet.Listen(link, packet.Datagram, p.protocol, &config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // nothing waits to be written

	var mac [6]byte
	copy(mac[:], link.HardwareAddr)
	for range probes {
		for _, q := range p.pending {
			m, ok := p.ask(q, mac)
			if !ok {
				return fmt.Errorf("cannot ask for %s", q.Target)
			}
			if _, err := conn.WriteTo(m.payload, &packet.Addr{HardwareAddr: m.to}); err != nil {
				return err
			}
		}
		if err := errors.Join(p.listen(conn), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// listen takes answers for one interval, or until every query is answered.
func (p *prober) listen(conn *packet.Conn) error {
	if err := conn.SetReadDeadline(time.Now().Add(probeInterval)); err != nil {
		return err
	}
	buffer := make([]byte, 1500)
	for len(p.pending) > 0 {
		n, from, err := conn.ReadFrom(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if err != nil {
			return err
		}
		addr := p.claim(buffer[:n])
		sender, ok := from.(*packet.Addr)
		if _, asked := p.pending[addr]; asked && ok {
			p.owners[addr] = sender.HardwareAddr
			delete(p.pending, addr)
		}
	}
	return nil
}

func askByARP(q Query, mac [6]byte) (message, bool) {
	from := cmp.Or(q.From, netip.IPv4Unspecified())
	return arpMessage(arp.OperationRequest, from, mac, q.Target, make(net.HardwareAddr, len(mac)), broadcast)
}

// claimByARP takes requests as well as replies, as RFC 5227, 2.1.1 has it.
func claimByARP(payload []byte) netip.Addr {
	var p arp.Packet
	if err := p.UnmarshalBinary(payload); err != nil {
		return netip.Addr{}
	}
	return p.SenderIP
}

func askByNDP(q Query, mac [6]byte) (message, bool) {
	group, err := ndp.SolicitedNodeMulticast(q.Target)
	if err != nil {
		return message{}, false
	}
	solicitation := &ndp.NeighborSolicitation{TargetAddress: q.Target}
	if q.From.IsValid() {
		solicitation.Options = []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: mac[:]}}
	}
	groupMAC := append(net.HardwareAddr{0x33, 0x33}, group.AsSlice()[12:]...)
	return ndpMessage(solicitation, cmp.Or(q.From, netip.IPv6Unspecified()), group, groupMAC)
}

var advertisementFilter = ndpFilter(ipv6.ICMPTypeNeighborAdvertisement)

func claimByNDP(payload []byte) netip.Addr {
	_, parsed := parseNDP(payload)
	if advertisement, ok := parsed.(*ndp.NeighborAdvertisement); ok {
		return advertisement.TargetAddress
	}
	return netip.Addr{}
}
