//go:build vm

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

// TestVMOldKernel proves that Linux 6.1 verifies the programs without CAP_PERFMON.
func TestVMOldKernel(t *testing.T) {
	const (
		cables = 6
		tests  = "TestGuest|TestFourCapabilities|TestTransfersFinish|TestDatagramsOf60000"
		// The express lane needs Linux 6.3 on a veth, and weir decap 6.6.
		// The guest's own tests use virtio and tunnel devices for those.
		tooNew = "Test[TD].*/express|Test[TD].*/workers/dsr-"
	)
	vm := newVM(t, "WEIR_OLD_KERNEL")
	vm.addTap(t, 0, virtio+",mq=on,vectors=10", 4)
	vm.addTap(t, 1, virtio+",mq=on,vectors=10", 4)
	for cable := 1; cable < cables; cable++ {
		vm.addCable(cable, virtio)
	}
	vm.runTests(t, "virtio_net", tests, tooNew)
}

// TestVMDrivers boots a recent kernel once for each card.
func TestVMDrivers(t *testing.T) {
	for _, c := range cards {
		t.Run(c.driver, func(t *testing.T) { runOnCard(t, c, "TestCard", "") })
	}
}

// TestVMBriefly is the part of the two tests above that every change can afford.
func TestVMBriefly(t *testing.T) {
	t.Run("igb", func(t *testing.T) {
		runOnCard(t, cardOf(t, "igb"), "TestCardServesVIPsAndItsMachine", "TestCard/stopped")
	})
	t.Run("the old kernel's verifier", func(t *testing.T) {
		newVM(t, "WEIR_OLD_KERNEL").runTests(t, "virtio_net", "TestFourCapabilities", "")
	})
}

func runOnCard(t *testing.T, c card, tests, skip string) {
	vm := newVM(t, "WEIR_NEW_KERNEL")
	vm.addTap(t, 0, c.device, c.tapQueues)
	vm.addTap(t, 1, virtio, 1)
	vm.runTests(t, c.driver, tests, skip)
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
	output := newVM(t, "WEIR_OLD_KERNEL").boot(t, "systemd.unit=check.service systemd.show_status=0 UNITS="+units)
	contains(t, output, "all is well")
	t.Log(regexp.MustCompile(`Overall exposure level.*?\d\.\d`).FindString(output))
}
