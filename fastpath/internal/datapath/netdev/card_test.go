package netdev

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
)

func TestARefusalComesWithTheCommandThatCuresIt(t *testing.T) {
	const native = Basic | Redirects
	combined := func(n, most uint32) ethtool.Channels { return ethtool.Channels{CombinedCount: n, MaxCombined: most} }
	split := func(rx, tx, most uint32) ethtool.Channels {
		return ethtool.Channels{RxCount: rx, TxCount: tx, MaxRx: most, MaxTx: most, MaxCombined: most}
	}
	for _, c := range []struct {
		card     Card
		errno    unix.Errno
		command  string
		foreseen bool
	}{
		{Card{Driver: "ena", MTU: 1500, channels: combined(8, 8)}, unix.EINVAL, "ethtool -L eth0 combined 4", true},
		{Card{Driver: "ena", MTU: 9001, channels: combined(4, 8)}, unix.EINVAL, "ip link set eth0 mtu 3498", true},
		{Card{Driver: "ena", MTU: 9001, channels: combined(5, 8)}, unix.EINVAL, "ip link set eth0 mtu 3498 && ethtool -L eth0 combined 4", true},
		{Card{Driver: "gve", MTU: 1460, channels: split(16, 16, 16)}, unix.EINVAL, "ethtool -L eth0 rx 8 tx 8", true},
		{Card{Driver: "gve", MTU: 1460, channels: split(8, 4, 16)}, unix.EINVAL, "ethtool -L eth0 rx 8 tx 8", true},
		{Card{Driver: "gve", MTU: 8896, channels: split(8, 8, 16)}, unix.EOPNOTSUPP, "ip link set eth0 mtu 2032", true},
		{Card{Driver: "gve", MTU: 1460, LRO: true}, unix.EOPNOTSUPP, "ethtool -K eth0 lro off", true},
		{Card{Driver: "mlx5_core", MTU: 9000, hwGRO: true}, unix.EINVAL, "ethtool -K eth0 rx-gro-hw off", true},
		{Card{Driver: "igc", MTU: 9000}, unix.EOPNOTSUPP, "ip link set eth0 mtu 1500", true},
		{Card{Driver: "vmxnet3", MTU: 9000, LRO: true}, unix.EOPNOTSUPP, "ip link set eth0 mtu 3050", true},
		{Card{Driver: "bnxt_en", MTU: 1500, channels: split(4, 4, 16)}, unix.EOPNOTSUPP, "ethtool -L eth0 rx 0 tx 0 combined 4", true},
		{Card{Driver: "veth", MTU: 1500, channels: split(1, 1, 2)}, unix.ENOSPC, "ethtool -L PEER tx 1", false},
		{Card{Driver: "other", MTU: 1500, channels: combined(16, 16)}, unix.ENOMEM, "ethtool -L eth0 combined 8", false},
		{Card{Driver: "other", MTU: 1500, LRO: true, Features: native}, unix.EOPNOTSUPP, "ethtool -K eth0 lro off", false},
		{Card{Driver: "other", MTU: 9000, Features: native}, unix.EOPNOTSUPP, "ip link set eth0 mtu 1500", false},
		{Card{Driver: "other", MTU: 1500, Features: native}, unix.EOPNOTSUPP, "dmesg | tail", false},
		{Card{Driver: "e1000e", MTU: 9000}, unix.EOPNOTSUPP, "use an interface whose driver does, or set xdpMode: generic", false},
	} {
		c.card.Name = "eth0"
		same(t, c.card.Driver, c.card.Diagnose(c.errno).Command, c.command)
		_, foreseen := c.card.Obstacles()
		same(t, c.command+" is foreseen", foreseen, c.foreseen)
	}
}

func TestADriverThatCannotRedirectIsNeverNative(t *testing.T) {
	for _, c := range []struct {
		card  Card
		never bool
	}{
		{Card{Driver: "ixgbevf"}, true},
		{Card{Driver: "other", FeaturesKnown: true, Features: Basic}, true},
		{Card{Driver: "ixgbevf", FeaturesKnown: true, Features: Basic | Redirects}, false},
		{Card{Driver: "ena", FeaturesKnown: true}, false},
		{Card{Driver: "igb"}, false},
	} {
		same(t, c.card.Driver, c.card.NeverNative() != "", c.never)
	}
}

func same[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
