// Package netdev asks the kernel about network devices: what their drivers can do, and how VLANs and bonds lie
// on them. All that it changes is VLAN offloads. It attaches no program and opens no packet socket.
package netdev

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
)

// An Inspector is for one goroutine at a time.
type Inspector struct {
	ethtool *ethtool.Client
	family  int // of generic netlink, for XDP's features; zero before Linux 6.3
}

// NewInspector needs no privilege.
func NewInspector() (*Inspector, error) {
	client, err := ethtool.Open()
	if err != nil {
		return nil, fmt.Errorf("ask about the interfaces: %w", err)
	}
	return &Inspector{ethtool: client, family: findNetdevFamily()}, nil
}

// Close releases its socket.
func (in *Inspector) Close() error { return in.ethtool.Close() }

func (in *Inspector) offload(device, feature string) ethtool.Feature {
	state, _ := in.ethtool.Feature(device, feature) // a device that is gone has none
	return state
}

// A Problem is an error that a command fixes.
type Problem struct{ Device, Cause, Command string }

func (p Problem) Error() string { return p.Device + ": " + p.Cause + ": " + p.Command }

func isMissing(err error) bool {
	_, missing := errors.AsType[netlink.LinkNotFoundError](err)
	return missing
}

// listLinks tries again while devices come and go under it.
func listLinks() (all []netlink.Link, err error) {
	for range 5 {
		all, err = netlink.LinkList()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return all, err
}
