package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

// A span is one port or, if last is not zero, a range.
type span struct {
	first, last uint16
}

func (s span) String() string {
	if s.last == 0 {
		return fmt.Sprint(s.first)
	}
	return fmt.Sprintf("%d-%d", s.first, s.last)
}

func (s span) key(addr netip.Addr, protocol model.Protocol) model.Key {
	key := model.Key{Addr: netip.AddrPortFrom(addr, s.first), Protocol: protocol}
	if s.last != s.first {
		key.LastPort = s.last
	}
	return key
}

var portSpan = keys.Scalar(keys.Quantity, func(s string) (span, error) {
	if strings.ContainsAny(s, ":–") || strings.Contains(s, "..") {
		return span{}, errors.New("is not a port; write a range with a hyphen, as in 30000-30100")
	}
	if strings.Index(s, "-") < 1 { // a hyphen at the start is a sign
		first, err := parsePort(s)
		return span{first: first}, err
	}
	r, err := model.ParsePortRange(s)
	return span{r.First, r.Last}, err
})

// servicePorts holds what a service's four keys for ports say.
type servicePorts struct {
	one  span // from port or portRange
	end  uint16
	list []span
	key  string // the one that is used
}

// finish puts the ports in p.list, however they are written. The list has at least one even if the keys are wrong, so
// that the rest of the VIP is still validated.
func (p *servicePorts) finish(m keys.Fields) {
	for _, key := range []string{"port", "ports", "portRange"} {
		if m.Has(key) && p.key != "" {
			m.Report(key, fmt.Sprintf("cannot stand beside %s; list them all under ports", p.key))
		} else if m.Has(key) {
			p.key = key
		}
	}
	switch {
	case m.Has("portEnd") && (p.key != "port" || p.one.last != 0):
		m.Report("portEnd",
			"needs port, with only the number at which the range begins, and neither ports nor portRange")
	case p.key == "":
		m.Report("port", "is required, or else ports or portRange")
	case p.key != "ports":
		p.list = []span{{p.one.first, max(p.one.last, p.end)}}
		return
	case len(p.list) == 0:
		m.Report("ports", "is empty; list at least one")
	default:
		return
	}
	m.Suppress("port")
	*p = servicePorts{list: []span{{}}, key: "port"}
}

// keyOf returns where the i-th item of p.list is written.
func (p *servicePorts) keyOf(i int) string {
	if p.key == "ports" {
		return fmt.Sprintf("ports[%d]", i)
	}
	return p.key
}

func (p *servicePorts) lowest() span {
	return slices.MinFunc(p.list, func(a, b span) int { return cmp.Compare(a.first, b.first) })
}
