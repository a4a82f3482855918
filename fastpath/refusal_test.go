package fastpath

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
)

func TestARefusalComesWithTheCommandThatCuresIt(t *testing.T) {
	const native = xdpBasic | xdpRedirects
	combined := func(n, most uint32) ethtool.Channels { return ethtool.Channels{CombinedCount: n, MaxCombined: most} }
	split := func(rx, tx, most uint32) ethtool.Channels {
		return ethtool.Channels{RxCount: rx, TxCount: tx, MaxRx: most, MaxTx: most, MaxCombined: most}
	}
	for _, c := range []struct {
		card     card
		errno    unix.Errno
		command  string
		foreseen bool
	}{
		{card{driver: "ena", mtu: 1500, channels: combined(8, 8)}, unix.EINVAL, "ethtool -L eth0 combined 4", true},
		{card{driver: "ena", mtu: 9001, channels: combined(4, 8)}, unix.EINVAL, "ip link set eth0 mtu 3498", true},
		{card{driver: "ena", mtu: 9001, channels: combined(5, 8)}, unix.EINVAL, "ip link set eth0 mtu 3498 && ethtool -L eth0 combined 4", true},
		{card{driver: "gve", mtu: 1460, channels: split(16, 16, 16)}, unix.EINVAL, "ethtool -L eth0 rx 8 tx 8", true},
		{card{driver: "gve", mtu: 1460, channels: split(8, 4, 16)}, unix.EINVAL, "ethtool -L eth0 rx 8 tx 8", true},
		{card{driver: "gve", mtu: 8896, channels: split(8, 8, 16)}, unix.EOPNOTSUPP, "ip link set eth0 mtu 2032", true},
		{card{driver: "gve", mtu: 1460, lro: true}, unix.EOPNOTSUPP, "ethtool -K eth0 lro off", true},
		{card{driver: "mlx5_core", mtu: 9000, hwGRO: true}, unix.EINVAL, "ethtool -K eth0 rx-gro-hw off", true},
		{card{driver: "igc", mtu: 9000}, unix.EOPNOTSUPP, "ip link set eth0 mtu 1500", true},
		{card{driver: "vmxnet3", mtu: 9000, lro: true}, unix.EOPNOTSUPP, "ip link set eth0 mtu 3050", true},
		{card{driver: "bnxt_en", mtu: 1500, channels: split(4, 4, 16)}, unix.EOPNOTSUPP, "ethtool -L eth0 rx 0 tx 0 combined 4", true},
		{card{driver: "veth", mtu: 1500, channels: split(1, 1, 2)}, unix.ENOSPC, "ethtool -L PEER tx 1", false},
		{card{driver: "other", mtu: 1500, channels: combined(16, 16)}, unix.ENOMEM, "ethtool -L eth0 combined 8", false},
		{card{driver: "other", mtu: 1500, lro: true, features: native}, unix.EOPNOTSUPP, "ethtool -K eth0 lro off", false},
		{card{driver: "other", mtu: 9000, features: native}, unix.EOPNOTSUPP, "ip link set eth0 mtu 1500", false},
		{card{driver: "other", mtu: 1500, features: native}, unix.EOPNOTSUPP, "dmesg | tail", false},
		{card{driver: "e1000e", mtu: 9000}, unix.EOPNOTSUPP, "use an interface whose driver does, or set xdpMode: generic", false},
	} {
		c.card.name = "eth0"
		same(t, c.card.driver, c.card.diagnose(c.errno).command, c.command)
		_, foreseen := c.card.obstacles()
		same(t, c.command+" is foreseen", foreseen, c.foreseen)
	}
}

func TestADriverThatCannotRedirectIsNeverNative(t *testing.T) {
	for _, c := range []struct {
		card  card
		never bool
	}{
		{card{driver: "ixgbevf"}, true},
		{card{driver: "other", featuresKnown: true, features: xdpBasic}, true},
		{card{driver: "ixgbevf", featuresKnown: true, features: xdpBasic | xdpRedirects}, false},
		{card{driver: "ena", featuresKnown: true}, false},
		{card{driver: "igb"}, false},
	} {
		same(t, c.card.driver, c.card.neverNative() != "", c.never)
	}
}
