package failover

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// Each is one group, in Weir's words and in keepalived's.
var groups = []struct{ addr, weir, keepalived string }{
	{
		"192.0.2.51",
		"version: 2, password: longer-than-eight",
		"version 2\nauthentication {\nauth_type PASS\nauth_pass longer-than-eight\n}",
	},
	{"192.0.2.52", "version: 2, unicastPeers: [192.0.2.2, 192.0.2.3]", "version 2\nunicast_peer {\n192.0.2.2\n}"},
	{"192.0.2.53", "advertInterval: 0.5", "version 3\nadvert_int 0.5"},
	{
		"192.0.2.54",
		"advertInterval: 500ms, unicastPeers: [192.0.2.3]",
		"version 3\nadvert_int 0.5\nunicast_peer {\n192.0.2.2\n}",
	},
	{"2001:db8:1::55", "advertInterval: 500ms", "version 3\nadvert_int 0.5"},
	{
		"2001:db8:1::56",
		"advertInterval: 500ms, unicastPeers: ['2001:db8:1::3']",
		"version 3\nadvert_int 0.5\nunicast_src_ip 2001:db8:1::3\nunicast_peer {\n2001:db8:1::2\n}",
	},
}

func TestWeirAndKeepalivedElectEachOther(t *testing.T) {
	p := newPair(t, 0)
	ours := func(priority int) string {
		text := "vrrpInstances:\n"
		for i, d := range groups {
			text += fmt.Sprintf("- {id: %d, priority: %d, virtualIPAddresses: ['%s'], %s}\n",
				i+1, priority, d.addr, d.weir)
		}
		return text
	}
	var theirs string
	for i, d := range groups {
		theirs += fmt.Sprintf("vrrp_instance group%d {\ninterface eth0\nvirtual_router_id %[1]d\npriority 100\n%s\n"+
			"virtual_ipaddress {\n%s\n}\n}\n", i+1, d.keepalived, d.addr)
	}
	// The one has the addresses, the other has not, and the router has been told.
	holds := func(master, backup lab.Machine) {
		t.Helper()
		lab.Eventually(t, func() (err error) {
			for _, d := range groups {
				addr := netip.MustParseAddr(d.addr)
				err = errors.Join(
					err,
					lab.Equal(d.addr+" on "+master.Name, eth0(master).Has(t, addr), true),
					lab.Equal(d.addr+" on "+backup.Name, eth0(backup).Has(t, addr), false))
				if cached := p.Router.NeighbourMAC(t, addr); cached != "" {
					err = errors.Join(err, lab.Equal("the router's entry for "+d.addr, cached, mac(t, master.Host)))
				}
			}
			return err
		})
		for _, d := range groups {
			lab.Eventually(t, func() error { return p.Client.Ping(t, netip.MustParseAddr(d.addr)) })
		}
	}

	p.b.Sysctl(t, "ipv6/conf/eth0/hop_limit=255") // keepalived leaves that of its unicast adverts to the kernel
	keepalived := p.b.Keepalived(t, theirs)
	holds(p.b, p.a)
	w := p.start(p.a, ours(50))
	lab.Eventually(t, func() (err error) {
		for _, g := range w.Status(t).Groups {
			err = errors.Join(
				err,
				lab.Equal(fmt.Sprint("group ", g.ID, " has heard its master"), g.Master.IsValid(), true))
		}
		return err
	})

	lab.Check(t, w.Reload(t, file(ours(150))))
	holds(p.a, p.b)
	lab.Check(t, w.Reload(t, file(ours(50))))
	holds(p.b, p.a)
	awaitRole(t, w, ctrl.Backup)

	keepalived.Stop(t)
	holds(p.a, p.b)
	for _, g := range w.Status(t).Groups {
		lab.Check(t, lab.Equal(fmt.Sprint("group ", g.ID), fmt.Sprint(g.Takeovers, g.Ignored, g.Warnings), "2 0 []"))
	}
	for _, problem := range []string{"invalid", "mismatch", "unexpected", "not present"} {
		lab.Check(t, lab.Equal("keepalived says "+problem,
			strings.Contains(strings.ToLower(keepalived.Output()), problem), false))
	}
}
