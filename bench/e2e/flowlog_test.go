package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestTheFlowLogRecordsStartAndEnd(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	path := filepath.Join(lab.TempDir(t), "flows.jsonl")
	config := elastics("name: edge\nflowLogFile: "+path,
		elastic(g.VIP, "egress: {sourceCIDRs: [INSIDE]}, flowLog: {exclude: [{protocol: udp}]}"))
	w := start(t, g.Lab, config)
	g.inside[0].Dial(t, "udp", echo(g.Client.V4))
	for _, outside := range g.Client.Both() {
		c := g.inside[0].Dial(t, "tcp", echo(outside))
		c.Echo(t, 50_000)
		lab.Check(t, c.Close())
		var lines []string
		lab.Eventually(t, func() error {
			text, _ := os.ReadFile(path)
			lines = strings.Split(string(text), "\n")
			return lab.Equal("lines", len(lines)-1, 2)
		})
		tuple := func(from string) string {
			source := netip.MustParseAddrPort(from)
			return fmt.Sprintf(`{"source":"%s","sourcePort":%d,"destination":"%s","destinationPort":7000}`,
				source.Addr(), source.Port(), outside)
		}
		for i, event := range []string{"start", "end"} {
			contains(t, lines[i], `{"version":1,`,
				fmt.Sprintf(`"event":"%s","appliance":"edge","owner":"%s","direction":"egress","protocol":"tcp","original":%s,"translated":%s`,
					event, c.Seen.Addr(), tuple(c.LocalAddr().String()), tuple(c.Seen.String())))
		}
		var end struct {
			Reason            string
			Bytes, ReplyBytes int
		}
		lab.Check(t, json.Unmarshal([]byte(lines[1]), &end))
		lab.Check(t, lab.Equal(lines[1], end.Reason == "closed" && min(end.Bytes, end.ReplyBytes) > 50_000, true))

		lab.Check(t, errors.Join(os.Rename(path, path+".1"), w.Reload(t, config)))
	}
}

func TestABlockedReaderOfTheFlowLogHoldsNothingUp(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	pipe := filepath.Join(lab.TempDir(t), "pipe")
	lab.Check(t, syscall.Mkfifo(pipe, 0o600))
	// The end of a flow would add a record.
	const keys = "protocol: udp, timeouts: {idle: 1h}, flowLog: {rateLimit: {burst: 4500}}"
	w := start(t, l, file("flowLogFile: "+pipe, vip(l.VIP, keys, l.Backends...)))
	l.Client.Shares(t, "udp", echo(l.VIP.V4), 4300)
	lab.Eventually(t, func() error {
		_, page := get(t, l.Balancer, "http://127.0.0.1:9871/metrics")
		return lab.Contains(page, `weir_flow_log_lost_total{reason="slow_reader"} 203`+"\n")
	})
	w.Stop(t)
}
