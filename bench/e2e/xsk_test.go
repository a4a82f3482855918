package e2e

import (
	"errors"
	"slices"
	"testing"

	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/xsk"
)

func TestOneFlushSendsABurstAndFramesOutlastADeadLink(t *testing.T) {
	t.Parallel()
	near, far := lab.Port{Host: lab.NewHost(t, "near"), Link: "eth0"}, lab.Port{Host: lab.NewHost(t, "far"), Link: "eth0"}
	near.Sysctl(t, "ipv6/conf/default/disable_ipv6=1")
	lab.Connect(t, near, far, 1)
	umem := near.OpenQueue(t, 0)
	frame := slices.Concat(far.Interface(t, "eth0").HardwareAddr,
		near.Interface(t, "eth0").HardwareAddr, []byte{0x88, 0xb5}, make([]byte, 50))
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

// No veth has zero-copy, but the program and the rings count alike in both modes.
func TestCreditKeepsAReserveOfFramesFromAWorkerThatLags(t *testing.T) {
	t.Parallel()
	const frames, reserve, burst = 512, 256, 400
	near, far := lab.Port{Host: lab.NewHost(t, "near"), Link: "eth0"}, lab.Port{Host: lab.NewHost(t, "far"), Link: "eth0"}
	lab.Connect(t, near, far, 1)
	device := far.Interface(t, "eth0")
	vip := lab.OnLAN(100).V4
	maps, err := bpf.NewMaps(64, 1)
	lab.Check(t, err)
	steering, err := bpf.NewSteering(maps)
	lab.Check(t, err)
	var (
		attached link.Link
		umem     *xsk.UMEM
	)
	lab.Check(t, far.Do(func() (err error) {
		attached, err = link.AttachXDP(link.XDPOptions{Program: steering.Program(), Interface: device.Index})
		if err == nil {
			umem, err = xsk.Open([]xsk.Queue{{Ifindex: device.Index, ReceiveOnly: true}},
				xsk.Config{ReceiveFrames: frames})
		}
		return err
	}))
	defer func() { lab.Check(t, errors.Join(umem.Close(), attached.Close(), steering.Close(), maps.Close())) }()
	socket := umem.Sockets[0]
	credit := steering.Credit(0)
	credit.Reset(true)
	lab.Check(t, errors.Join(maps.Claim(bpf.Claim{Addr: vip}), steering.SetSocket(0, socket.FD())))
	sender := near.OpenQueue(t, 0)
	wire := lab.Wire{From: near.Interface(t, "eth0").HardwareAddr, To: device.HardwareAddr}
	frame := wire.Frame(t, echo(lab.OnLAN(1).V4), echo(vip), "udp", "")

	for round := range uint64(2) {
		credit.Allow(credit.Offered() + uint64(socket.Room(reserve)))
		for sent := uint64(1); sent <= burst; sent++ {
			lab.Inject(t, sender, frame)
			if sent%100 == 0 { // before the veth's own ring is full
				lab.Eventually(t, func() error {
					return lab.Equal("seen", credit.Offered()+credit.Refused(), round*burst+sent)
				})
			}
		}
		lab.Check(t, lab.Equal("frames left to the kernel", socket.Room(0), reserve))

		received := make([]xsk.Frame, frames)
		received = received[:socket.Receive(received)]
		lab.Check(t, lab.Equal("received", len(received), frames-reserve))
		for _, f := range received {
			umem.Free(f)
		}
		umem.Flush()
	}
}

func TestTheSendBufferHoldsAWholeTransmitRing(t *testing.T) {
	t.Parallel()
	near, far := lab.Port{Host: lab.NewHost(t, "near"), Link: "eth0"}, lab.Port{Host: lab.NewHost(t, "far"), Link: "eth0"}
	lab.Connect(t, near, far, 1)
	size, err := unix.GetsockoptInt(near.OpenQueue(t, 0).Sockets[0].FD(), unix.SOL_SOCKET, unix.SO_SNDBUF)
	const frames, chargeForEach = 2048, 2304
	lab.Check(t, errors.Join(err, lab.Equal("it is large enough", size >= frames*chargeForEach, true)))
}
