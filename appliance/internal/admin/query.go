package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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

// param returns the zero value for a parameter that is missing.
func param[V any](q *query, name string, parse func(string) (V, error)) (v V) {
	text := strings.TrimSpace(q.values.Get(name))
	if text == "" {
		return v
	}
	v, err := parse(text)
	if err != nil {
		q.errs = append(q.errs, fmt.Errorf("%s: %.60q %w", name, text, err))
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
	if addr, err := model.ParseAddr(s); err == nil {
		return netip.AddrPortFrom(addr.WithZone(""), 0), nil
	}
	both, err := netip.ParseAddrPort(s)
	if err != nil || both.Port() == 0 {
		return netip.AddrPort{}, errors.New("is not an address such as 192.0.2.11, 192.0.2.11:8443 or [2001:db8::11]:8443")
	}
	return netip.AddrPortFrom(both.Addr().Unmap().WithZone(""), both.Port()), nil
}

// parseKey takes an endpoint, with or without a protocol after a slash.
func parseKey(s string) (model.Key, error) {
	endpoint, suffix, _ := strings.Cut(strings.ToLower(s), "/")
	protocol := model.Protocol(strings.TrimSpace(suffix))
	if protocol != "" && protocol != model.TCP && protocol != model.UDP {
		return model.Key{}, errors.New("must end in /tcp, /udp or neither")
	}
	addr, err := parseEndpoint(strings.TrimSpace(endpoint))
	return model.Key{Addr: addr, Protocol: protocol}, err
}

// ParseFlow reads the parameters client and vip.
func ParseFlow(values url.Values) (client netip.AddrPort, vip model.Key, err error) {
	q := query{values: values}
	client = param(&q, "client", parseEndpoint)
	vip = param(&q, "vip", parseKey)
	vip.Protocol = cmp.Or(vip.Protocol, model.TCP)
	switch {
	case q.err() != nil:
		err = q.err()
	case client.Port() == 0 || vip.Addr.Port() == 0:
		err = errors.New("the client and the VIP each need an address and a port, " +
			"such as 198.51.100.7:40000 and 192.0.2.100:443")
	case client.Addr().Is4() != vip.Addr.Addr().Is4():
		err = fmt.Errorf("%s and %s are not in one family", client, vip.Addr)
	}
	return client, vip, err
}

// filter reads the parameters vip, host, port and protocol.
func (q *query) filter() fastpath.Filter {
	vip := param(q, "vip", parseKey)
	host := param(q, "host", model.ParseAddr)
	port := q.number("port", math.MaxUint16)
	vipProtocol, _ := model.ParseIPProtocol(string(vip.Protocol)) // zero if the VIP names none
	protocol := cmp.Or(param(q, "protocol", model.ParseIPProtocol), vipProtocol)
	if vipProtocol != 0 && protocol != vipProtocol {
		q.errs = append(q.errs, errors.New("protocol: is not that of the vip; give only one"))
	}
	return fastpath.Filter{VIP: vip.Addr, Host: host, Port: uint16(port), Protocol: uint8(protocol)}
}
