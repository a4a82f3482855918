package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// A query reads the parameters of a request as people type them, and collects what is wrong with them.
type query struct {
	values url.Values
	errs   []error
}

// param returns the zero value for one that is missing or wrong.
func param[V comparable](q *query, name string, parse func(string) (V, error)) (v V) {
	if text := strings.TrimSpace(q.values.Get(name)); text != "" {
		var err error
		if v, err = parse(text); err != nil {
			q.errs = append(q.errs, fmt.Errorf("%s: %.60q %w", name, text, err))
		}
	}
	return v
}

func (q *query) err() error { return errors.Join(q.errs...) }

func (q *query) number(name string, most int) int {
	return param(q, name, func(s string) (int, error) {
		if n, err := strconv.Atoi(s); err == nil && n >= 1 && n <= most {
			return n, nil
		}
		return 0, fmt.Errorf("is not a number from 1 to %d", most)
	})
}

// parseEndpoint takes an address, with or without a port.
func parseEndpoint(s string) (netip.AddrPort, error) {
	both, err := netip.ParseAddrPort(s)
	if addr, notAddr := netip.ParseAddr(strings.Trim(s, "[]")); notAddr == nil {
		both = netip.AddrPortFrom(addr, 0)
	} else if err != nil || both.Port() == 0 {
		return netip.AddrPort{}, errors.New("is not an address such as 192.0.2.11, 192.0.2.11:8443 or [2001:db8::11]:8443")
	}
	return netip.AddrPortFrom(both.Addr().Unmap().WithZone(""), both.Port()), nil
}

// parseKey also takes a protocol after a slash.
func parseKey(s string) (k model.Key, err error) {
	endpoint, protocol, _ := strings.Cut(strings.ToLower(s), "/")
	if k.Protocol = model.Protocol(strings.TrimSpace(protocol)); k.Protocol != "" && k.Protocol != model.TCP && k.Protocol != model.UDP {
		return k, errors.New("must end in /tcp, /udp or neither")
	}
	k.Addr, err = parseEndpoint(strings.TrimSpace(endpoint))
	return k, err
}

// ParseFlow reads the parameters client and vip.
func ParseFlow(values url.Values) (client netip.AddrPort, vip model.Key, err error) {
	q := query{values: values}
	client, vip = param(&q, "client", parseEndpoint), param(&q, "vip", parseKey)
	if vip.Protocol = cmp.Or(vip.Protocol, model.TCP); q.err() == nil && (client.Port() == 0 || vip.Addr.Port() == 0) {
		return client, vip, errors.New("the client and the VIP each need an address and a port, such as 198.51.100.7:40000 and 192.0.2.100:443")
	} else if q.err() == nil && client.Addr().Is4() != vip.Addr.Addr().Is4() {
		return client, vip, fmt.Errorf("%s and %s are not in one family", client, vip.Addr)
	}
	return client, vip, q.err()
}

func (q *query) filter() fastpath.Filter {
	vip := param(q, "vip", parseKey)
	named, _ := model.ParseIPProtocol(string(vip.Protocol)) // zero for none
	f := fastpath.Filter{
		VIP: vip.Addr, Host: param(q, "host", model.ParseAddr), Port: uint16(q.number("port", 1<<16-1)), Protocol: uint8(cmp.Or(param(q, "protocol", model.ParseIPProtocol), named)),
	}
	if named != 0 && f.Protocol != uint8(named) {
		q.errs = append(q.errs, errors.New("protocol: is not that of the vip; give only one"))
	}
	return f
}
