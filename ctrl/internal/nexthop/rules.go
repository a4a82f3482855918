package nexthop

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath"
)

// These selectors are newer than package unix.
const fraDSCP, fraFlowLabel = 25, 26

// A rule is one of the kernel's, as it treats a packet that root sends with no mark and from no bound device.
type rule struct {
	fastpath.RouteRule
	priority uint32
	target   uint32 // the priority to which a Jump goes
	inert    bool   // it has no effect on such a packet
}

// listRules parses the messages itself, because the netlink package leaves out what a rule does.
func listRules() ([]rule, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETRULE, unix.NLM_F_DUMP)
	request.AddData(new(nl.RtMsg))
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWRULE)
	if err != nil {
		return nil, fmt.Errorf("list routing rules: %w", err)
	}
	var rules []rule
	for _, message := range messages {
		// A rule's header has the layout of a route's.
		header := nl.DeserializeRtMsg(message)
		if header.Family == unix.AF_INET || header.Family == unix.AF_INET6 {
			rules = append(rules, parseRule(header, parseAttributes(message[header.Len():])))
		}
	}
	return rules, nil
}

type attributes map[uint16][]byte

func parseAttributes(b []byte) attributes {
	list, _ := nl.ParseRouteAttr(b) // the kernel's are well formed
	all := make(attributes, len(list))
	for _, a := range list {
		all[a.Attr.Type] = a.Value
	}
	return all
}

// number reads the first 32 bits, or zero.
func (a attributes) number(kind uint16) uint32 {
	var b [4]byte
	copy(b[:], a[kind])
	return binary.NativeEndian.Uint32(b[:])
}

func (a attributes) ports(kind uint16) fastpath.PortRange {
	var b [4]byte
	copy(b[:], a[kind])
	return fastpath.PortRange{First: binary.NativeEndian.Uint16(b[:]), Last: binary.NativeEndian.Uint16(b[2:])}
}

func (a attributes) prefix(kind uint16, bits uint8, all netip.Prefix) netip.Prefix {
	if addr, ok := netip.AddrFromSlice(a[kind]); ok {
		return netip.PrefixFrom(addr, int(bits)).Masked()
	}
	return all
}

var (
	allIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	allIPv6 = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
)

func parseRule(header *nl.RtMsg, a attributes) rule {
	all := allIPv4
	if header.Family == unix.AF_INET6 {
		all = allIPv6
	}
	r := rule{priority: a.number(unix.FRA_PRIORITY), target: a.number(unix.FRA_GOTO)}
	r.From, r.To = all, all
	inverted := header.Flags&unix.FIB_RULE_INVERT != 0
	if header.Tos != 0 || a.selectOthers() {
		r.inert = !inverted
	} else {
		r.From = a.prefix(unix.FRA_SRC, header.Src_len, all)
		r.To = a.prefix(unix.FRA_DST, header.Dst_len, all)
		r.FromPorts = a.ports(unix.FRA_SPORT_RANGE)
		r.ToPorts = a.ports(unix.FRA_DPORT_RANGE)
		r.Protocol = uint8(a.number(unix.FRA_IP_PROTO))
		r.Invert = inverted
	}

	switch header.Type {
	case unix.FR_ACT_TO_TBL:
		r.Action = fastpath.Lookup
		r.Table = int(a.number(unix.FRA_TABLE))
		if a[unix.FRA_SUPPRESS_PREFIXLEN] != nil {
			r.MinBits = int(int32(a.number(unix.FRA_SUPPRESS_PREFIXLEN))) + 1 // -1 stands for none
		}
	case unix.FR_ACT_GOTO:
		r.Action = fastpath.Jump
		r.inert = r.inert || header.Flags&unix.FIB_RULE_UNRESOLVED != 0
	case unix.FR_ACT_NOP:
		r.inert = true
	default:
		r.Action = fastpath.Reject
	}
	return r
}

// selectOthers reports whether a rule asks for something that no packet of Weir's has.
func (a attributes) selectOthers() bool {
	arrival := a[unix.FRA_IIFNAME]
	return arrival != nil && unix.ByteSliceToString(arrival) != "lo" ||
		a[unix.FRA_OIFNAME] != nil || a[unix.FRA_L3MDEV] != nil || a[unix.FRA_TUN_ID] != nil ||
		a.number(unix.FRA_FWMARK)&a.number(unix.FRA_FWMASK) != 0 ||
		a.number(unix.FRA_UID_RANGE) != 0 || a.number(fraDSCP) != 0 || a.number(fraFlowLabel) != 0
}

// effectiveRules leaves out the rules that cannot decide anything. It returns none if the main table decides all.
func effectiveRules(rules []rule, hasRoutes func(table int) bool) (effective []fastpath.RouteRule) {
	plain := true
	for _, all := range []netip.Prefix{allIPv4, allIPv6} {
		toMain := fastpath.RouteRule{From: all, To: all, Table: fastpath.MainTable}
		family := slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return !all.Overlaps(r.From) })
		if len(family) == 0 { // the kernel has no policy routing
			family = []rule{{RouteRule: toMain}}
		}
		family = slices.DeleteFunc(family, func(r rule) bool {
			return r.inert || r.Action == fastpath.Lookup && r.Table != fastpath.MainTable && !hasRoutes(r.Table)
		})
		for i, r := range family {
			for _, later := range family[i+1:] {
				if r.Action != fastpath.Jump || later.priority >= r.target {
					break
				}
				r.Skip++
			}
			effective = append(effective, r.RouteRule)
		}
		plain = plain && len(family) == 1 && family[0].RouteRule == toMain
	}
	if plain {
		return nil
	}
	return effective
}
