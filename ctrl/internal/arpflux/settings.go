package arpflux

import (
	"fmt"
	"os"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// settings are an interface's arp_ignore and arp_announce.
type settings struct{ ignore, announce uint32 }

// restricted returns settings with which an interface names only its own addresses, in replies and in requests.
func (s settings) restricted() settings {
	const ownOnly, allButHostScope = 1, 3 // values of arp_ignore
	const bestSource = 2                  // of arp_announce
	if s.ignore == 0 || s.ignore == allButHostScope {
		s.ignore = ownOnly
	}
	s.announce = bestSource
	return s
}

func readSettings(name string) (s settings, err error) {
	for file, value := range map[string]*uint32{"arp_ignore": &s.ignore, "arp_announce": &s.announce} {
		text, err := os.ReadFile("/proc/sys/net/ipv4/conf/" + name + "/" + file)
		if err == nil {
			_, err = fmt.Sscan(string(text), value)
		}
		if err != nil {
			return s, err
		}
	}
	return s, nil
}

// apply uses netlink, since /proc/sys is read-only in a pod and under the systemd unit.
func (s settings) apply(ifindex int) error {
	const arpAnnounce, arpIgnore = 18, 19 // IPV4_DEVCONF_*
	spec := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	conf := spec.AddRtAttr(unix.AF_INET, nil).AddRtAttr(unix.IFLA_INET_CONF, nil)
	conf.AddRtAttr(arpIgnore, nl.Uint32Attr(s.ignore))
	conf.AddRtAttr(arpAnnounce, nl.Uint32Attr(s.announce))

	link := nl.NewIfInfomsg(unix.AF_UNSPEC)
	link.Index = int32(ifindex)
	request := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK)
	request.AddData(link)
	request.AddData(spec)
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}
