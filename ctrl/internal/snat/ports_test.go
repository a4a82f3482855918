package snat

import (
	"log/slog"
	"maps"
	"slices"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/reserve"
	"github.com/weir-lb/weir/ctrl/model"
)

type reserver struct{ wanted, held reserve.Ports }

func (r *reserver) Set(wanted reserve.Ports) { r.wanted = wanted }
func (r *reserver) Held() reserve.Ports      { return maps.Clone(r.held) }

func TestAProtocolGetsNoPortThatIsReservedOnlyForTheOther(t *testing.T) {
	r := &reserver{held: make(reserve.Ports)}
	p := NewPorts(r, catalog.New(slog.New(slog.DiscardHandler)))
	expect := func(tcp, udp decide.PortSupply, usable []uint16) {
		t.Helper()
		if p.Supply(model.TCP) != tcp || p.Supply(model.UDP) != udp || !slices.Equal(p.Usable(), usable) {
			t.Errorf("TCP has supply %d and UDP %d, of %v; want %d and %d, of %v",
				p.Supply(model.TCP), p.Supply(model.UDP), p.Usable(), tcp, udp, usable)
		}
	}
	p.SetHost(nexthop.Ports{Ephemeral: []uint16{2000, 2001, 2002, 2003, 2004, 2005}, Low: 2000})
	p.Reserve(nil)
	if len(r.wanted) > 0 {
		t.Errorf("%v are reserved for nobody", r.wanted)
	}

	p.SetUser(model.Key{Protocol: model.TCP}, true)
	p.Reserve(nil)
	expect(decide.PortsAwaited, decide.PortsLacking, nil)
	all := r.wanted[model.TCP]
	r.held[model.TCP] = all
	p.Refresh()
	expect(decide.PortsReady, decide.PortsUnsafe, all)

	p.Reserve(map[model.Protocol]bool{model.UDP: true})
	r.held[model.UDP] = all[1:]
	if news := p.Refresh(); !news.Usable || !p.Few() {
		t.Errorf("with one port lost: %+v, and Few is %t", news, p.Few())
	}
	expect(decide.PortsReady, decide.PortsReady, all[1:])
}
