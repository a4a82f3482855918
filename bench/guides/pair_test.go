package guides

import (
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestPair(t *testing.T) {
	t.Parallel()
	guide := follow(t, "pair.md")
	l := lab.New(t, lab.Options{})
	addWebServers(t, l, 8080)
	lb1 := newTerminal(t, l.Balancer.Host)
	lb2 := newTerminal(t, l.Join(t, "lb-2", lab.OnLAN(3), 1).Host)
	const isMaster = "$ weir status\n7 ... master ..."

	lb1.run(guide.commands("openssl"))
	lb1.copyTo(lb2, "sync.pem")
	lb1.save(guide.config())
	lb2.save(guide.config())
	lb2.run(guide.commands("priority"))
	lb1.start(guide.commands("weir run"))
	lb2.start(guide.commands("weir run"))
	lb2.expect(guide.example("weir status"))
	newTerminal(t, l.Client.Host).expect(guide.example("curl"))
	open := expectServers(t, l.Client, "192.0.2.100:80", "web-1 web-2")

	// Weir refuses the drain if lb-2 is slow to take over, as it may be on a busy machine.
	lb1.retry(guide.commands("weir drain"))
	lb2.expect(isMaster)
	expectOpen(t, open)
	lb1.run(guide.commands("weir undrain"))
	lb2.expect(guide.example("weir status"))
	expectOpen(t, open)

	lb1.run(guide.commands("ip link"))
	lb2.expect(isMaster)
	expectOpen(t, open)
}
