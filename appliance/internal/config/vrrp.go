package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir-lb/weir/ctrl/model"
)

func readGroup(v value, f *File) {
	g := model.VRRPGroup{Priority: model.DefaultPriority, Preempt: true, Version: model.DefaultVRRPVersion, AdvertInterval: model.DefaultAdvertInterval}
	pseudoHeader, passwordFile := true, ""
	given := v.fields(keys{
		"id":                 into(&g.ID, integer),
		"interface":          func(v value) { g.Interface = readInterface(v) },
		"virtualIPAddresses": func(v value) { v.items(func(v value) { g.Addrs = append(g.Addrs, readVirtualAddr(v)) }) },
		"snatAddresses":      listInto(&g.SNAT, address),
		"priority":           into(&g.Priority, between(1, 255)),
		"preempt":            into(&g.Preempt, boolean),
		"version":            into(&g.Version, func(s string) (int, error) { return integer(strings.TrimPrefix(strings.ToLower(s), "v")) }),
		"advertInterval":     into(&g.AdvertInterval, advertInterval),
		"unicastPeers":       listInto(&g.UnicastPeers, address),
		"allowedPeers":       listInto(&g.AllowedPeers, address),
		"password":           func(v value) { g.Password = readSecret(v) },
		"passwordFile":       into(&passwordFile, text),
		"nopreempt":          func(v value) { v.fail("is keepalived's word; write preempt: false") },
		"pseudoHeader":       into(&pseudoHeader, boolean),
	})
	v.require(given, "id")
	if checkPassword(v, given, g.Password, passwordFile); passwordFile != "" {
		g.Password = "unread" // so that the model judges it as one that has a password
	}
	for key, list := range map[string][]netip.Addr{"unicastPeers": g.UnicastPeers, "allowedPeers": g.AllowedPeers} {
		if given[key] && len(list) == 0 {
			v.report(v.key(key), ambiguous)
		}
	}
	g.PlainChecksum = !pseudoHeader
	f.Model.Groups, f.groupPasswords = append(f.Model.Groups, g), append(f.groupPasswords, passwordFile)
}

// groupID names the group that an address follows.
func groupID(s string) (int, error) {
	if strings.EqualFold(s, "none") {
		return model.NoVRRPGroup, nil
	}
	return between(1, 255)(s)
}

// advertInterval also takes bare seconds with a fraction, as keepalived writes it.
func advertInterval(s string) (time.Duration, error) {
	if d, err := time.ParseDuration(s + "s"); err == nil && strings.Trim(s, "0123456789.") == "" {
		return d, nil
	}
	return model.ParseDuration(s)
}

// readVirtualAddr also takes the address alone.
func readVirtualAddr(v value) (a model.VirtualAddr) {
	if v.node.Kind == yaml.ScalarNode {
		into(&a.Prefix, boundAddress)(v)
		return a
	}
	v.require(v.fields(keys{"address": into(&a.Prefix, boundAddress), "interface": func(v value) { a.Interface = readInterface(v) }}), "address")
	return a
}

// boundAddress is one address, with or without the length of its subnet.
func boundAddress(s string) (netip.Prefix, error) {
	if p, err := netip.ParsePrefix(s); err == nil && !p.Addr().Is4In6() {
		return p, nil
	}
	addr, err := address(s)
	if err == nil && addr.Zone() != "" {
		err = errors.New("names an interface; write that under the key interface")
	}
	return netip.PrefixFrom(addr, addr.BitLen()), err
}

func network(s string) (netip.Prefix, error) {
	p, err := boundAddress(s)
	if err == nil && !strings.Contains(s, "/") {
		err = errors.New("lacks the length of the subnet, as in 192.0.2.0/24")
	}
	return p, err
}

// readInterface also takes a name or DefaultRoute alone, and needs no strategy if the other keys show it.
func readInterface(v value) (i model.Interface) {
	if v.node.Kind == yaml.ScalarNode && strings.EqualFold(strings.TrimSpace(v.node.Value), "DefaultRoute") {
		return model.Interface{DefaultRoute: true}
	} else if v.node.Kind == yaml.ScalarNode {
		into(&i.Name, interfaceName)(v)
		return i
	}
	var strategy string
	given := v.fields(keys{
		"detectionStrategy": into(&strategy, oneOf("Name", "NetworkAddress", "DefaultRoute")),
		"name":              into(&i.Name, interfaceName),
		"networkAddress":    into(&i.Network, network),
	})
	if !given["detectionStrategy"] && given["name"] == given["networkAddress"] {
		v.require(given, "detectionStrategy")
	}
	for key, needs := range map[string]string{"name": "Name", "networkAddress": "NetworkAddress"} {
		if strategy == needs {
			v.require(given, key)
		} else if strategy != "" && given[key] {
			v.report(v.key(key), fmt.Sprintf("has no effect with detectionStrategy: %s; remove one", strategy))
		}
	}
	i.Network, i.DefaultRoute = i.Network.Masked(), strategy == "DefaultRoute"
	return i
}
