package fastpath

import (
	"fmt"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
)

// An inspector asks the kernel what devices can do, and how they are set up.
type inspector struct {
	tool   *ethtool.Client
	netdev netdev
}

func newInspector() (*inspector, error) {
	tool, err := ethtool.Open()
	if err != nil {
		return nil, fmt.Errorf("ask about the interfaces: %w", err)
	}
	return &inspector{tool: tool, netdev: findNetdev()}, nil
}

func (in *inspector) close() error { return in.tool.Close() }

// offload returns the state of one of a device's features.
func (in *inspector) offload(device, feature string) ethtool.Feature {
	state, _ := in.tool.Feature(device, feature) // a device that is gone has none
	return state
}
