package fastpath

import (
	"fmt"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// A flaw is an error that a command mends.
type flaw struct{ device, problem, command string }

func (f flaw) Error() string { return f.device + ": " + f.problem + ": " + f.command }

func tooFewQueues(tool *ethtool.Client, name string, queues, workers int) flaw {
	command := fmt.Sprintf("ethtool -L %s combined %d", name, workers)
	if channels, err := tool.Channels(name); err == nil && channels.MaxCombined == 0 {
		command = fmt.Sprintf("ethtool -L %s rx %d tx %[2]d", name, workers)
	}
	return flaw{name, fmt.Sprintf("has %d queues, and each of the %d workers needs one; add more", queues, workers), command}
}

func checkMTU(name string, mtu int) error {
	if mtu > MaxMTU {
		return flaw{name, fmt.Sprintf("MTU %d is above the limit of %d; lower it", mtu, MaxMTU), "ip link set " + name + " mtu 9000"}
	}
	if most := xsk.MaxFrameLen - frameOverhead; mtu > most && !xsk.HasChains() {
		problem := fmt.Sprintf("MTU %d needs multi-buffer AF_XDP, which came with Linux 6.6; upgrade, or lower it to %d or less", mtu, most)
		return flaw{name, problem, "ip link set " + name + " mtu 1500"}
	}
	return nil
}
