package guides

import (
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestOneMachine(t *testing.T) {
	t.Parallel()
	const vip = "192.0.2.100:80"
	guide := follow(t, "one-machine.md")
	l := lab.New(t, lab.Options{})
	addWebServers(t, l, 8080)
	lb := newTerminal(t, l.Balancer.Host)

	lb.save(guide.config())
	lb.run(guide.commands("weir doctor"))
	lb.start(guide.commands("weir run"))
	lb.expect(guide.example("weir backends"))
	newTerminal(t, l.Client.Host).expect(guide.example("curl"))
	open := expectServers(t, l.Client, vip, "web-1 web-2")

	lb.run(guide.commands("weir drain"))
	expectServers(t, l.Client, vip, "web-2")
	expectOpen(t, open)
	lb.run(guide.commands("weir undrain"))
	expectServers(t, l.Client, vip, "web-1 web-2")

	lb.run(guide.commands("weir reload"))
	lb.expect("$ weir backends\n... 192.0.2.12:8080 3 healthy ...")
	expectOpen(t, open)
}
