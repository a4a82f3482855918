package fastpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
)

func countQueues(tool *ethtool.Client, attrs *netlink.LinkAttrs) (receive, send int, err error) {
	channels, err := tool.Channels(attrs.Name)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return max(queuesInUse(attrs, "rx", attrs.NumRxQueues), 1), max(queuesInUse(attrs, "tx", attrs.NumTxQueues), 1), nil
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%s: count queues: %w", attrs.Name, err)
	}
	return max(int(channels.RxCount+channels.CombinedCount), 1), max(int(channels.TxCount+channels.CombinedCount), 1), nil
}

// queuesInUse asks sysfs, unless that shows another network namespace. Netlink counts the queues that are merely allocated.
func queuesInUse(attrs *netlink.LinkAttrs, way string, allocated int) int {
	device := os.DirFS(filepath.Join("/sys/class/net", attrs.Name))
	if address, _ := fs.ReadFile(device, "address"); strings.TrimSpace(string(address)) != attrs.HardwareAddr.String() {
		return allocated
	}
	queues, _ := fs.Glob(device, "queues/"+way+"-*") // fails only for a bad pattern
	return len(queues)
}
