package e2e

import (
	"errors"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/weir-lb/weir/bench/lab"
)

func TestOneFlushSendsABurstAndFramesOutlastADeadLink(t *testing.T) {
	near, far := lab.Port{Host: lab.NewHost(t, "near"), Link: "eth0"}, lab.Port{Host: lab.NewHost(t, "far"), Link: "eth0"}
	near.Sysctl(t, "ipv6/conf/default/disable_ipv6=1")
	lab.Connect(t, near, far, 1)
	umem := near.OpenQueue(t, 0)
	frame := slices.Concat(far.Interface(t, "eth0").HardwareAddr, near.Interface(t, "eth0").HardwareAddr, []byte{0x88, 0xb5}, make([]byte, 50))
	queue := func(most int) (n int) {
		for ; n < most; n++ {
			f, ok := umem.Alloc()
			if !ok {
				break
			}
			f.Len = uint32(len(frame))
			copy(umem.Bytes(f), frame)
			lab.Check(t, lab.Equal("queued", umem.Sockets[0].Send(f), true))
		}
		umem.Flush()
		return n
	}
	sent := func() (n uint64) {
		lab.Check(t, near.Do(func() error {
			link, err := netlink.LinkByName("eth0")
			if err == nil {
				n = link.Attrs().Statistics.TxPackets
			}
			return err
		}))
		return n
	}

	queue(200)
	lab.Check(t, lab.Equal("frames sent by one Flush", sent(), 200))

	near.Sh(t, "ip link set eth0 down")
	lab.Check(t, lab.Equal("frames that wait for the link", queue(10000), 2048))
	stats, err := umem.Sockets[0].Stats()
	lab.Check(t, errors.Join(err, lab.Equal("failures were counted", stats.TxErrors > 0, true)))

	near.Sh(t, "ip link set eth0 up")
	lab.Eventually(t, func() error {
		umem.Flush()
		f := umem.Frames()
		return lab.Equal("frames at rest", f.Free+f.Receiving, f.Total)
	})
}
