package cluster_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestControllersTakeTurns(t *testing.T) {
	c := install(t, lab.Options{}, "")

	story(t, c, "a full pool is adopted before anything is given", func(t *testing.T, x tenant) {
		const size = 20
		first := c.StartController(t)
		x.apply(x.ownPool(fmt.Sprint("10.1.0.1-10.1.0.", size), ""),
			service("a-oldest", "rivora.zyvor.dev/address-pool: missing", ""))
		held := make(map[string]string)
		for i := range size {
			x.apply(service(fmt.Sprint("holder", i), "", ""))
		}
		for i := range size {
			name := fmt.Sprint("holder", i)
			held[x.address(name).V4.String()] = name
		}
		lab.Check(t, lab.Equal("distinct addresses", len(held), size))
		first.Signal(t, syscall.SIGTERM)
		lab.Check(t, first.Wait())

		x.apply(service("a-oldest", "", ""))
		second := c.StartController(t)
		x.shows("a-oldest", "", "PoolExhausted")
		for addr, name := range held {
			x.has(name, addr)
		}
		second.Signal(t, syscall.SIGTERM)
		lab.Check(t, second.Wait())
	})

	story(t, c, "a leader that thaws gives nothing beside its successor", func(t *testing.T, x tenant) {
		frozen := c.StartController(t)
		x.apply(x.ownPool("10.2.0.1-10.2.0.2", ""), service("before", "", ""))
		x.has("before", "10.2.0.1")
		successor := c.StartController(t)

		frozen.Signal(t, syscall.SIGSTOP)
		x.apply(service("during", "", ""))
		lab.Within(t, 2*lab.Patience, func() error {
			return lab.Equal("address", addresses(x.service("during")), "10.2.0.2")
		})
		x.apply(service("after", "", ""))
		frozen.Signal(t, syscall.SIGCONT)
		lab.Check(t, lab.Contains(fmt.Sprint(frozen.Wait(), frozen.Output()), "exit status 1", "leader election lost"))

		x.has("before", "10.2.0.1")
		x.has("during", "10.2.0.2")
		x.shows("after", "", "PoolExhausted")
		successor.Signal(t, syscall.SIGTERM)
		lab.Check(t, successor.Wait())
	})

	story(t, c, "a forbidden watch fails readiness by name", func(t *testing.T, x tenant) {
		x.forbid("weir-controller", "addresspools")
		c.StartController(t, "--health-listen=127.0.0.1:9873", "--leader-elect=false")
		fetch(t, x.Control, "http://127.0.0.1:9873/readyz", "503", "cannot list", "rivora.zyvor.dev")
		fetch(t, x.Control, "http://127.0.0.1:9873/healthz", "200")
		c.Helm(t, "upgrade", "--force-conflicts", "weir", chart)
	})

	story(t, c, "a controller that is not the default serves only its class", func(t *testing.T, x tenant) {
		c.Install(t, chart, "{loadBalancerClass: ako.vmware.com/avi-lb, defaultLBController: false}")
		x.apply(x.ownPool("10.3.0.1", ""), service("classless", "", ""),
			service("weirs", "", "loadBalancerClass: rivora.zyvor.dev/weir"))
		c.StartController(t)
		x.apply(service("avis", "", "loadBalancerClass: ako.vmware.com/avi-lb"))
		x.has("avis", "10.3.0.1")
		x.counts(x.namespace, 1, 0)
		x.untouched("classless")
		x.untouched("weirs")
	})
}
