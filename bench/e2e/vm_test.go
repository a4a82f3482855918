//go:build vm

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

var guestTests = flag.String("guest", "TestGuest|TestFourCapabilities|TestTransfersFinish|TestDatagramsOf60000", "the `tests` that run in the VM")

// The express lane needs Linux 6.3 on a veth, and weir decap 6.6. The guest's own tests use virtio and tunnel devices for those.
const tooNewForTheGuest = "Test[TD].*/express|Test[TD].*/workers/dsr-"

// The guest's network cards are joined in pairs. The first pair has taps, and so queues and offloads.
const cables = 6

func cardMAC(cable, end int) string { return fmt.Sprintf("52:54:00:77:%02x:%02x", cable, end) }

// TestVM runs this program again under an older kernel, which has the devices that the lab may lack.
func TestVM(t *testing.T) {
	self, err := os.Executable()
	lab.Check(t, err)
	script := lab.WriteFile(t, filepath.Join(lab.TempDir(t), "guest"), fmt.Sprintf(`
		export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run WEIR_GUEST=1 WEIR_BIN='%s'
		uname -r
		exec '%s' -test.v -test.run '%s' -test.skip '%s' 2>&1`,
		binary, self, *guestTests, tooNewForTheGuest))

	host := lab.NewHost(t, "hypervisor")
	host.Sysctl(t, "ipv6/conf/default/disable_ipv6=1")
	host.Sh(t, "ip link add bridge0 up type bridge mcast_snooping 0")
	var args []string
	for card := range 2 * cables {
		wire, queues := fmt.Sprintf("hubport,id=card%d,hubid=%d", card, card/2), ""
		if card < 2 {
			host.Sh(t, fmt.Sprintf("ip tuntap add tap%d mode tap multi_queue; ip link set tap%[1]d up master bridge0", card))
			wire, queues = fmt.Sprintf("tap,id=card%d,ifname=tap%[1]d,queues=4,script=no,downscript=no", card), ",mq=on,vectors=10"
		}
		args = append(args, "-netdev", wire, "-device", fmt.Sprintf("virtio-net-pci,netdev=card%d,mac=%s,romfile=,speed=1000,duplex=full%s", card, cardMAC(card/2, card%2), queues))
	}

	output := boot(t, host, "SCRIPT="+script, args...)
	if !strings.Contains(output, "guest ended with status 0") || !strings.Contains(output, "--- PASS") {
		t.Fatal("the guest's tests failed")
	}
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "6.") {
			t.Log(strings.TrimSpace(line))
		}
	}
}

// boot returns all that the guest has printed, once it has powered off.
func boot(t *testing.T, host *lab.Host, commandLine string, args ...string) string {
	t.Helper()
	folder := os.Getenv("WEIR_VM")
	guest := host.Start(t, "qemu-system-x86_64", append(args,
		"-accel", "tcg", "-smp", "2", "-m", "2G", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", folder+"/kernel", "-initrd", folder+"/initramfs", "-append", "console=ttyS0 quiet panic=-1 "+commandLine,
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap")...)
	lab.Within(t, 12*time.Minute, func() error { return lab.Equal("ended", guest.Exited(), true) })
	return guest.Output()
}

func TestVMRunsThePackageUnderSystemd(t *testing.T) {
	root, err := filepath.Abs("../..")
	lab.Check(t, err)
	units := lab.TempDir(t)
	lab.WriteFile(t, filepath.Join(units, "check.service"), fmt.Sprintf(`[Unit]
DefaultDependencies=no
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
Wants=systemd-journald.service
After=systemd-journald.service
[Service]
Type=oneshot
StandardOutput=tty
ExecStart=sh %s/bench/e2e/testdata/package.sh %[1]s/dist
`, root))
	output := boot(t, lab.NewHost(t, "hypervisor"), "systemd.unit=check.service systemd.show_status=0 UNITS="+units)
	contains(t, output, "all is well")
	t.Log(regexp.MustCompile(`Overall exposure level.*?\d\.\d`).FindString(output))
}
